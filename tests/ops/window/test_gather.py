import numpy as np
import pytest

import workbench as wb
from tests.ops.staging.support import assert_stays_in_registers, only_step, photograph, random_bytes, stand_in
from workbench.geometry.window import Cell

every_variant = pytest.mark.parametrize("variant", wb.ops.gather.variants)
SOURCE = np.arange(1, 31, dtype=np.float32).reshape(5, 6)
OVERHANG = wb.Window((-2, 1), (9, 7), SOURCE.shape, ("zero", "clamp"))


def test_the_direct_kernel_reads_what_the_model_says():
    reads = wb.ops.gather.profile(SOURCE, OVERHANG, variant="direct").touched("x", "read")
    assert sorted(reads["thread"]) == np.flatnonzero(OVERHANG.cells() != Cell.ZEROED).tolist()
    source = OVERHANG.to_source_pos(np.unravel_index(reads["thread"], OVERHANG.shape))
    np.testing.assert_array_equal(reads["element"], np.ravel_multi_index(source, SOURCE.shape))


def test_the_staged_kernel_reads_each_cell_once():
    reads = wb.ops.gather.profile(SOURCE, OVERHANG, variant="staged").touched("x", "read")
    assert sorted(reads["element"]) == [6 * row + column for row in range(5) for column in range(1, 6)]


@every_variant
@pytest.mark.parametrize(("rank", "dtype"), [(0, "u8"), (1, "u1"), (2, "u2"), (3, "V6"), (5, "V16")])
def test_matches_numpy_padding(variant, rank, dtype):
    rng = np.random.default_rng(rank)
    bound = tuple(rng.integers(2, (2, 300, 40, 9, 0, 4)[rank] + 1, rank))
    source, modes = random_bytes(bound, dtype, rng), rng.choice(["zero", "clamp"], rank)
    origin = rng.integers(-3, 2, rank)
    extent = np.add(bound, rng.integers(0, 3, rank))
    cells = np.arange(source.size).reshape(bound) + 1
    for axis, mode in enumerate(modes):
        pads = [(3, 3) if each == axis else (0, 0) for each in range(rank)]
        cells = np.pad(cells, pads, "edge" if mode == "clamp" else "constant")
    cells = cells[
        tuple(slice(3 + first, 3 + first + count) for first, count in zip(origin, extent, strict=True))
    ]
    patch = wb.ops.gather(source, wb.Window(origin, extent, bound, modes), variant=variant)
    assert patch.shape == tuple(extent)
    assert patch.tobytes() == np.concatenate([np.zeros(1, dtype), source.ravel()])[cells].tobytes()


@every_variant
def test_origins_far_outside(variant):
    window = wb.Window((-(2**70), 2**70), (2, 2), SOURCE.shape, "clamp")
    assert wb.ops.gather(SOURCE, window, variant=variant).tolist() == [[6, 6], [6, 6]]


@pytest.mark.parametrize(("boundary", "mode"), [("zero", "constant"), ("clamp", "edge")])
def test_a_corner_of_a_photograph(boundary, mode):
    image = photograph()
    patch = wb.ops.gather(image, wb.Window((-9, 400, 0), (99, 121, 3), image.shape, boundary), variant="wide")
    np.testing.assert_array_equal(patch, np.pad(image[:90, 400:], ((9, 0), (0, 9), (0, 0)), mode))


@every_variant
def test_moving_a_window_compiles_nothing(variant):
    windows = [wb.Window((row, 1), (9, 7), SOURCE.shape, "zero") for row in (-3, 0, 2)]
    assert len({only_step(wb.ops.gather.case(SOURCE, each), variant).source for each in windows}) == 1


def test_the_top_rung_spills_no_register():
    shape = (64, 3, 224, 224)
    window = wb.Window((0, 0, -3, -3), (64, 3, 230, 230), shape, "clamp")
    assert_stays_in_registers(wb.ops.gather.case(stand_in(shape, "u1"), window), "wide")


@pytest.mark.parametrize(
    ("window", "error", "message"),
    [
        (wb.Window((0, 3), (5, 6), (5, 6)), ValueError, "axis 1 is unchecked.*3 to 8"),
        (wb.Window((-1, 0), (5, 6), (5, 6), "zero", guard="proved"), ValueError, "checked guard"),
        (wb.Window((0, 0), (2, 2), (6, 5), "zero"), ValueError, r"\(5, 6\).*\(6, 5\)"),
        (wb.Window((-(2**32), 0), (2, 2), (5, 6), "clamp", signed=False), ValueError, "wraps back"),
        (((0, 0), (2, 2)), TypeError, "must be a Window"),
    ],
)
def test_bad_input(window, error, message):
    with pytest.raises(error, match=message):
        wb.ops.gather(SOURCE, window)
