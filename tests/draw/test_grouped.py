import itertools

import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from workbench.draw.grouped import GroupedDrawing, Rung, plan_picture
from workbench.draw.grouped.rung import NO_EXPERT, SEVERAL_EXPERTS
from workbench.geometry.grouped import RoutedPlan
from workbench.ops import Target
from workbench.ops.grouped import block_work

TENSORS = ("x", "dy", "w", "dx", "dw")


def rung_of(variant, counts=(19, 0, 5, 33), columns=33, inner=17):
    plan, routing = wb.BackwardTilePlan(len(counts), columns, inner), wb.Routing.from_counts(counts)
    work = block_work(variant, plan, routing, target=Target(sm_count=3))
    return Rung(variant, RoutedPlan(plan, routing), work)


def cells_of(mask):
    return {tuple(cell) for cell in np.argwhere(mask.reshape(-1, mask.shape[-1])).tolist()}


def touched_by_loops(rung, block):
    masks = {tensor: np.zeros(rung.routed.shape(tensor), bool) for tensor in TENSORS}
    launch = int(block >= rung.first_blocks[1])
    tiles = rung.kernels[launch].tiles
    for output, _, expert, *edges in tiles[tiles["block"] == block - rung.first_blocks[launch]].tolist():
        rows, columns, summed = (slice(*edges[at : at + 2]) for at in (0, 2, 4))
        if output == "dx":
            masks["dx"][rows, columns] = masks["dy"][rows, summed] = masks["w"][expert, summed, columns] = (
                True
            )
        else:
            masks["dw"][expert, rows, columns] = masks["dy"][summed, rows] = masks["x"][summed, columns] = (
                True
            )
    return masks


def test_pointing_at_a_block_of_the_plan_lights_what_the_model_says_it_touches():
    rung = rung_of("plan")
    reading, routed = Reading(GroupedDrawing(rung).picture()), rung.routed
    for grid in ("dinput", "dweight"):
        depth = routed.plan.grid(grid)[2]
        for x, y, z in np.ndindex(routed.plan.grid(grid)):
            assert reading.text(grid, y * depth + z, x).startswith(f"Block ({x}, {y}, {z})")
            assert reading.values(grid, "products")[y * depth + z, x] == routed.products(grid)[x, y, z]
            for tensor in TENSORS:
                assert reading.lit(grid, y * depth + z, x, tensor) == cells_of(
                    routed.touched(grid, (x, y, z), tensor)
                )
    for tensor in TENSORS:
        assert cells_of(rung.tails(rung.sample(tensor, 999, 999))) == cells_of(routed.tails(tensor))


@pytest.mark.parametrize("variant", wb.ops.grouped_backward.variants)
def test_every_rungs_outlines_are_its_tiles_operands(variant):
    sizes = {} if variant == "scalar" else {"counts": (70, 0, 1300, 5), "columns": 136, "inner": 264}
    rung = rung_of(variant, **sizes)
    whole = {tensor: rung.sample(tensor, 9999, 9999) for tensor in TENSORS}
    for block in range(0, rung.first_blocks[-1], 1 + rung.first_blocks[-1] // 8):
        for tensor, expected in touched_by_loops(rung, block).items():
            np.testing.assert_array_equal(rung.touched(block, whole[tensor]).ravel(), expected.ravel())
        experts = set(rung.tiles_of(block)["expert"].tolist()) or {NO_EXPERT}
        assert rung.experts[block] == (min(experts) if len(experts) == 1 else SEVERAL_EXPERTS)
    writers = rung.kernels[-1].writers("dw", rung.routed.shape("dw")) + rung.first_blocks[-2]
    np.testing.assert_array_equal(rung.writers(whole["dw"]).ravel(), writers.ravel())


def test_pointing_at_a_cell_lights_the_cells_that_it_sums_or_feeds():
    reading = Reading(GroupedDrawing(rung_of("plan")).picture())
    rows, weights, product = range(19, 24), range(66, 99), lambda *axes: set(itertools.product(*axes))
    assert reading.lit("dx", 20, 16, "dy") == product([20], range(33))
    assert reading.lit("dx", 20, 16, "w") == product(weights, [16])
    assert reading.lit("dx", 20, 16, "dinput") == {(2, 1)}
    assert reading.lit("dw", 66 + 32, 3, "dy") == product(rows, [32])
    assert reading.lit("dw", 66 + 32, 3, "x") == product(rows, [3])
    assert reading.lit("dy", 20, 32, "dw") == product([66 + 32], range(17))
    assert reading.lit("dy", 20, 32, "dweight") == {(8, 0), (8, 1)}
    assert reading.lit("dx", 3, 5, "shared dy") == product([3], range(16))
    assert reading.lit("w", 70, 3, "dx") == product(rows, [3])
    assert "w[2, 4, 3] is element (2·33 + 4)·17 + 3 = 1193" in reading.text("w", 70, 3)


@pytest.mark.parametrize(("grid", "block", "index"), [("dinput", 7, (1, 3, 0)), ("dweight", 31, (1, 3, 2))])
def test_the_shared_tiles_of_all_steps_cover_what_the_block_touches(grid, block, index):
    rung = rung_of("plan")
    held = {tensor: np.zeros(rung.routed.shape(tensor), bool) for tensor in TENSORS}
    for step in range(rung.routed.products(grid)[index]):
        for pane in GroupedDrawing(rung, block, step).picture().rows[-1]:
            tensor = pane.title.split()[-1]
            offsets = pane.hover.ids[tensor]
            np.testing.assert_array_equal(pane.hatched, offsets < 0)
            held[tensor].flat[offsets[offsets >= 0]] = True
    for tensor in TENSORS:
        np.testing.assert_array_equal(held[tensor], rung.routed.touched(grid, index, tensor))


def test_large_tensors_are_sampled_with_their_real_addresses_and_every_expert():
    rung = rung_of("wide", (9000, 1, 0, 700), 4096, 1000)
    reading = Reading(GroupedDrawing(rung).picture())
    e, i, j, offset = (reading.values("w", name) for name in ("e", "i", "j", "offset"))
    np.testing.assert_array_equal(offset, np.ravel_multi_index((e, i, j), (4, 4096, 1000)))
    assert set(reading.values("x", "e").flat) == {0, 1, 3}


@pytest.mark.parametrize(
    "sizes", [(1, 1, 1), (4, 33, 17), (65535, 1, 65537), (1, 1, 2**32 - 1), (2, 10**6, 99)]
)
def test_a_plan_of_any_size_has_a_small_picture(sizes):
    plan = wb.BackwardTilePlan(*sizes)
    picture = plan_picture(plan)
    dinput, dweight = picture.rows[0]
    assert str(plan.dweight_grid) in dweight.title and dinput.columns[-1] == f"x{plan.dinput_grid[0] - 1}"
    assert dweight.hatched[-1, -1] and max(picture.render().size) < 1000
