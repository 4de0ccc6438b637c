import doctest
from collections import Counter

import numpy as np
import pytest

from workbench.geometry import grouped
from workbench.geometry.grouped import BackwardTilePlan, RoutedPlan, Routing


def test_the_worked_example_holds():
    assert doctest.testmod(grouped).failed == 0


def test_grids_and_constants():
    plan = BackwardTilePlan(experts=4, columns=33, inner=17, limits=(100, 100, 100))
    assert (plan.dinput_grid, plan.dweight_grid) == ((2, 4, 1), (2, 4, 3))
    assert (plan.TILE, plan.SHARED_BYTES) == (16, 2048)
    assert BackwardTilePlan(1, 16, 32, (2, 1, 1)).dweight_grid == (2, 1, 1)
    assert BackwardTilePlan(4, 33, 17, [2, 4, 3]).limits == (2, 4, 3)
    assert BackwardTilePlan(1, 1, 2**32 - 1).dinput_grid == (2**28, 1, 1)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((0, 33, 17), "experts must be at least 1"),
        ((2**40, 0, 2**40, (0, 0, 0)), "columns must be at least 1"),
        ((4, 33, 0), "inner must be at least 1"),
        ((2**32 - 1, 2, 1), "32-bit index"),
        ((np.uint32(2**32 - 1), np.uint32(2), np.uint32(1)), "32-bit index"),
        ((4, 33, 17, (1, 4, 3)), "inner=17 needs 2 blocks along grid x"),
        ((4, 33, 17, (2, 3, 3)), "experts=4 needs 4 blocks along grid y"),
        ((4, 33, 17, (2, 4, 2)), "columns=33 needs 3 blocks along grid z"),
        ((4, 33, 17, (1, 1, 1)), "grid x"),
        ((65536, 1, 1), "limit of 65535"),
        ((4, 33, 17, (9, 9)), "x, y and z"),
    ],
)
def test_refusals_come_in_order(arguments, message):
    with pytest.raises(ValueError, match=message):
        BackwardTilePlan(*arguments)


@pytest.mark.parametrize(
    ("offsets", "error", "message"),
    [
        ([0], ValueError, "one entry per expert"),
        ([3, 5], ValueError, "start at 0"),
        (np.array([0, 5, 4, 9], np.uint8), ValueError, r"offsets\[2\] is 4"),
        ([0, 2**31], ValueError, "split the batch"),
        (np.array([0.0, 2.0]), TypeError, "integer"),
        ([[0, 2]], TypeError, "integer"),
    ],
)
def test_bad_offsets_are_refused(offsets, error, message):
    with pytest.raises(error, match=message):
        Routing(offsets)


def test_a_routing_must_fit_its_tensors():
    with pytest.raises(ValueError, match="3 experts need 4"):
        Routing((0, 2, 5)).require(experts=3, rows=5)
    with pytest.raises(ValueError, match="number of rows, 6, not at 5"):
        Routing((0, 2, 5)).require(experts=2, rows=6)


def test_typed_counts():
    assert Routing.from_counts(" [40, 0  5,] ").offsets == (0, 40, 40, 45)
    for text in ("", "4, many", "1.5", "4, -1"):
        with pytest.raises(ValueError, match="rows per expert"):
            Routing.from_counts(text)


@pytest.mark.parametrize(("experts", "rows"), [(1, 0), (1, 7), (4, 70), (7, 3), (64, 100_003)])
def test_routings_share_out_every_row(experts, rows):
    even, skewed, gaps = (make(experts, rows) for make in (Routing.even, Routing.skewed, Routing.some_empty))
    for routing in (even, skewed, gaps):
        routing.require(experts, rows)
    assert np.ptp(even.counts) <= 1
    assert 2 * skewed.counts[0] >= rows
    assert not gaps.counts[1::2].any()


def walk(tiles, grid, index):
    """One block of the plan as plain loops: (tensor, cell, lane) per turn; cell is None in a tail."""
    x, expert, z = index
    begin, end = tiles.routing.offsets[expert : expert + 2]

    def move(tensor, top, left):
        weights = tensor in ("w", "dw")
        bottom = tiles.plan.columns if weights else end
        for place in range(256):
            row, column = top + place // 16, left + place % 16
            inside = row < bottom and column < tiles.shape(tensor)[-1]
            cell = (expert, row, column) if weights else (row, column)
            yield tensor, cell if inside else None, place % 32

    for row in range(begin, end, 16):
        if grid == "dinput":
            for column in range(0, tiles.plan.columns, 16):
                yield from move("dy", row, column)
                yield from move("w", column, 16 * x)
            yield from move("dx", row, 16 * x)
        else:
            yield from move("dy", row, 16 * z)
            yield from move("x", row, 16 * x)
    if grid == "dweight":
        yield from move("dw", 16 * z, 16 * x)


@pytest.mark.parametrize("grid", ["dinput", "dweight"])
def test_blocks_match_plain_loops(grid):
    tiles = RoutedPlan(BackwardTilePlan(4, 33, 17), Routing.from_counts([19, 0, 5, 16]))
    tensors = ("x", "w", "dy", "dx", "dw")
    lanes = {tensor: tiles.lanes(tensor) for tensor in tensors}
    writers = {tensor: np.stack(tiles.writers(tensor), -1) for tensor in ("dx", "dw")}
    for index in np.ndindex(tiles.plan.grid(grid)):
        turns = list(walk(tiles, grid, index))
        touched = {tensor: np.zeros(tiles.shape(tensor), bool) for tensor in tensors}
        for tensor, cell, lane in turns:
            if cell is not None:
                touched[tensor][cell] = True
                assert lanes[tensor][cell] == lane
                assert tensor not in writers or tuple(writers[tensor][cell]) == index
        for tensor in tensors:
            np.testing.assert_array_equal(tiles.touched(grid, index, tensor), touched[tensor])
        assert tiles.moves(grid)[index] == len(turns)
        assert tiles.idle_moves(grid)[index] == sum(cell is None for _, cell, _ in turns)
        assert tiles.products(grid)[index] * 256 == Counter(tensor for tensor, _, _ in turns)["dy"]


def test_tails_start_afresh_with_each_expert():
    tiles = RoutedPlan(BackwardTilePlan(2, 16, 17), Routing.from_counts([3, 18]))
    assert np.flatnonzero(~tiles.tails("dy")[:, 0]).tolist() == list(range(3, 19))
    assert np.flatnonzero(tiles.tails("w")[1, 15]).tolist() == [16]


def test_no_rows():
    tiles = RoutedPlan(BackwardTilePlan(2, 5, 5), Routing.even(2, 0))
    assert (tiles.launches("dinput"), tiles.launches("dweight")) == (False, True)
    assert tiles.lanes("dx").shape == (0, 5)
    with pytest.raises(ValueError, match="outside the dinput grid"):
        tiles.block("dinput", (0, 0, 1))
