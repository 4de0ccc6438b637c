from itertools import product

import numpy as np
import pytest

from tests.geometry.layouts import random_layout
from workbench.geometry.tiling import TiledLayout, Tiling


def test_codes():
    assert Tiling([2, 2]).code == 0x11
    assert Tiling([2, 2]).is_tiled
    assert Tiling([1, 1, 1]) == Tiling.UNTILED == Tiling.from_code(0)
    assert not Tiling.UNTILED.is_tiled
    assert Tiling.from_code(Tiling([16, 4]).code).fragments(2) == (16, 4)
    assert Tiling.from_code(0x110) == Tiling([1, 2, 2])
    assert Tiling([1, 2, 2]).nibbles == (0, 1, 1, 0, 0, 0, 0, 0)
    assert Tiling([2]).fragments(3) == (2, 1, 1)
    assert Tiling(np.full(8, 16, np.uint8)).code == 0xFFFFFFFF


@pytest.mark.parametrize("fragments", [[1] * 9, [17], [0], [-1]])
def test_fragment_counts_outside_the_code_are_refused(fragments):
    with pytest.raises(ValueError, match=r"at most 8 dims|1 to 16 fragments"):
        Tiling(fragments)


@pytest.mark.parametrize("code", [-1, 2**32])
def test_a_code_is_a_u32(code):
    with pytest.raises(ValueError, match="code"):
        Tiling.from_code(code)


def test_logical_rank():
    assert Tiling([1, 2, 2]).logical_rank(5) == 3
    assert Tiling([1, 2, 2]).logical_rank(10) == 8
    assert Tiling.UNTILED.logical_rank(0) == 0
    for rank in (4, 2, 1, 11):
        with pytest.raises(ValueError, match=f"does not fit a buffer of rank {rank}"):
            Tiling([1, 2, 2]).logical_rank(rank)
    with pytest.raises(ValueError, match="logical rank of 3 to 8, not 2"):
        Tiling([1, 2, 2]).fragments(2)


@pytest.mark.parametrize(
    ("fragments", "code", "logical", "physical", "coord", "digits", "offset"),
    [
        ([(2, 32), (3, 32)], 0x11, (64, 96), (2, 3, 32, 32), (37, 70), (1, 2, 5, 6), 5286),
        ([(3,), (2, 4), (3, 2)], 0x110, (3, 8, 6), (3, 2, 3, 4, 2), (2, 5, 3), (2, 1, 1, 1, 1), 131),
        ([(2, 2, 4), (3, 2)], 0x12, (16, 6), (2, 3, 2, 2, 4), (13, 3), (1, 1, 1, 1, 1), 77),
        ([(2, 4), 3], 0x1, (8, 3), (2, 3, 4), (5, 2), (1, 2, 1), 21),
        ([(1, 4), (3, 1)], 0x11, (4, 3), (1, 3, 4, 1), (3, 2), (0, 2, 3, 0), 11),
    ],
)
def test_worked_layouts(fragments, code, logical, physical, coord, digits, offset):
    layout = TiledLayout(fragments)
    assert (layout.tiling.code, layout.logical_shape, layout.physical_shape) == (code, logical, physical)
    assert (layout.digits(coord), layout.offset(coord), layout.coord(offset)) == (digits, offset, coord)
    answers = (layout.offset(np.array(coord, np.uint8)), *layout.coord(np.int16(offset)))
    assert {type(answer) for answer in answers} == {int}


@pytest.mark.parametrize("seed", range(40))
def test_offsets_match_a_reshape_and_transpose(seed):
    layout = random_layout(np.random.default_rng(seed), 2000)
    cells = np.arange(layout.size).reshape(layout.padded_shape)
    split = [(level, dim) for dim, extents in enumerate(layout.fragments) for level in range(len(extents))]
    level_major = sorted(range(len(split)), key=split.__getitem__)
    stored = cells.reshape(sum(layout.fragments, ())).transpose(level_major).transpose(layout.order)
    assert stored.shape == layout.stored_shape
    np.testing.assert_array_equal(stored.ravel()[layout.offsets()], cells)
    np.testing.assert_array_equal(cells[layout.coord(np.arange(layout.size))], stored.ravel())


def test_padding_must_be_asked_for():
    with pytest.raises(ValueError, match=r"tiles of 4 do not divide dim 1's extent 10.*pad=True"):
        TiledLayout.for_shape((8, 10), (4, 4))
    layout = TiledLayout.for_shape((8, 10, 3), (4, (2, 2), ()), pad=True)
    assert layout.fragments == ((2, 4), (3, 2, 2), (3,))
    assert (layout.logical_shape, layout.padded_shape, layout.is_padded) == ((8, 10, 3), (8, 12, 3), True)
    assert layout.is_padding((7, 10, 0)) is True
    assert layout.is_padding(layout.coord(np.arange(layout.size))).sum() == 8 * 2 * 3


def test_tiles_of_each_level():
    layout = TiledLayout([(2, 2, 4), (3, 2)])
    assert [layout.tile_shape(level) for level in range(3)] == [(8, 2), (4, 1), (1, 1)]
    for coord in product(range(16), range(6)):
        assert layout.tile_index(coord) == layout.offset(coord) // 16
        assert layout.tile_index(coord, 1) == layout.offset(coord) // 4


def test_sectors_of_a_row_a_column_and_a_tile():
    def counts(layout):
        return [len(layout.sectors(layout.warp_coords((0, 0), along))) for along in (1, 0, None)]

    assert counts(TiledLayout([32, 32])) == [4, 32, 1]
    assert counts(TiledLayout([(8, 4), (8, 4)])) == [8, 16, 2]
    assert counts(TiledLayout([(4, 8), (4, 8)], order=(0, 1, 3, 2))) == [32, 4, 8]
    rows, columns = TiledLayout([(4, 8), (4, 8)]).warp_coords((13, 9))
    assert set(zip(rows, columns, strict=True)) == set(product(range(12, 16), range(8, 16)))


def test_huge_layouts_do_not_wrap():
    layout = TiledLayout(np.full((2, 2), 2**20, np.int32))
    assert layout.offset((2**40 - 1, 2**40 - 1)) == 2**80 - 1
    with pytest.raises(ValueError, match="too large for an array"):
        layout.offset((np.arange(2), 0))


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: TiledLayout([(2, 0)]), ValueError, "only the coarsest"),
        (lambda: TiledLayout([()]), ValueError, "1 to 16 fragments"),
        (lambda: TiledLayout([(2, 2.0)]), TypeError, r"fragments\[0\]\[1\]"),
        (lambda: TiledLayout("2x2"), TypeError, "each dim's extents"),
        (lambda: TiledLayout([(2, 2)], order=(0, 0)), ValueError, "once"),
        (lambda: TiledLayout([(2, 2)], logical_shape=(5,)), ValueError, "must fit"),
        (lambda: TiledLayout([(2, 2)]).offset((4,)), ValueError, "below 4, not 4"),
        (lambda: TiledLayout([(2, 2)]).offset((-1,)), ValueError, "at least 0"),
        (lambda: TiledLayout([(2, 2)]).offset((1, 1)), ValueError, "1 components"),
        (lambda: TiledLayout([(2, 2)]).coord(np.array([0, 4])), ValueError, "below 4"),
        (lambda: TiledLayout([(2, 2)]).coord(np.array([0.5])), TypeError, "integers"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call()
