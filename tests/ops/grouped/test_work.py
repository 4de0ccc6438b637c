"""The models that the grid view draws, held to the emulator's trace of the kernels."""

import doctest
import math

import numpy as np
import pytest

from workbench.geometry.grouped import BackwardTilePlan, RoutedPlan, Routing
from workbench.ops.grouped import block_work, grouped_backward, work
from workbench.ops.grouped.examples import random_arguments
from workbench.runtime import Emulator


def traced_kernels(variant, plan, routing, device, config=None):
    """The Runs of the launches that multiply, with every block traced."""
    arguments = random_arguments(routing, plan.columns, plan.inner, np.float16, np.random.default_rng(0))
    verdict = grouped_backward.verify(
        *arguments.args, variant=variant, device=device, config=config, blocks=range(1000)
    )
    assert verdict.ok
    assert not verdict.run.truncated
    return [part for part in verdict.run.parts if "dy" in part.arrays or "padded_dy" in part.arrays]


def test_the_plan_is_what_its_kernel_does():
    plan = BackwardTilePlan(4, 33, 17)
    model = RoutedPlan(plan, Routing.from_counts([19, 0, 5, 16]))
    runs = traced_kernels("plan", plan, model.routing, "emulator")
    for grid, run in zip(("dinput", "dweight"), runs, strict=True):
        assert (run.launch.grid, run.launch.block) == (plan.grid(grid), (32, 1, 1))
        assert run.launch.shared_bytes == plan.SHARED_BYTES
        assert run.counters.tensor_flops == 2 * 16**3 * model.products(grid).sum()
        cells = model.block(grid, (0, 0, 0))
        kinds = dict.fromkeys(cells.reads, "read") | dict.fromkeys(cells.writes, "write")
        busy = np.zeros(math.prod(plan.grid(grid)), int)
        for tensor, kind in kinds.items():
            touched = run.touched(tensor, kind)
            assert len(touched) == len(run.touched(tensor))
            np.testing.assert_array_equal(touched["thread"], model.lanes(tensor).ravel()[touched["element"]])
            for block in range(busy.size):
                index = np.unravel_index(block, plan.grid(grid), order="F")
                elements = touched["element"][touched["block"] == block]
                expected = np.flatnonzero(model.touched(grid, index, tensor))
                np.testing.assert_array_equal(np.unique(elements), expected)
                busy[block] += len(elements)
        np.testing.assert_array_equal(busy, (model.moves(grid) - model.idle_moves(grid)).ravel(order="F"))


@pytest.mark.parametrize("variant", grouped_backward.variants)
def test_each_rung_gives_its_blocks_the_work_that_is_drawn(variant):
    tiled = variant not in ("scalar", "plan")
    plan = BackwardTilePlan(3, 72, 136) if tiled else BackwardTilePlan(3, 17, 24)
    routing = Routing.from_counts([5, 0, 600 if tiled else 20])
    space = grouped_backward.variant(variant).space
    config = {name: min(space[name]) for name in ("TILE_ROWS", "TILE_COLUMNS", "SPLIT_COST") if name in space}
    device = Emulator(sm_count=3)
    kernels = block_work(variant, plan, routing, config=config, target=device.target)
    shapes = RoutedPlan(plan, routing)
    for kernel, run in zip(kernels, traced_kernels(variant, plan, routing, device, config), strict=True):
        launch = run.launch
        assert (kernel.grid, kernel.threads) == (launch.grid, launch.block[0])
        assert kernel.shared_bytes == launch.shared_bytes
        assert run.counters.tensor_flops == (0 if variant == "scalar" else 2 * kernel.issued.sum())
        for output in ("dx", "dw"):
            expected = kernel.writers(output, shapes.shape(output)).ravel()
            found = np.full_like(expected, -1)
            if output in run.arrays:
                written = run.touched(output, "write")
                assert len(written) == len(np.unique(written["element"]))
                found[written["element"]] = written["block"]
            np.testing.assert_array_equal(found, expected)
        if "SPLIT_COST" in space:
            pieces = kernel.tiles_of("dw")[~np.isin(kernel.tiles_of("dw")["begin"], routing.offsets)]
            assert set(run.touched("partial", "write")["block"]) == set(pieces["block"]) != set()
    assert sum(kernel.useful.sum() for kernel in kernels) == 2 * routing.rows * plan.columns * plan.inner


def test_the_worked_example_holds():
    assert doctest.testmod(work).failed == 0


@pytest.mark.parametrize("variant", grouped_backward.variants)
def test_no_rows_is_no_work(variant):
    kernels = block_work(variant, BackwardTilePlan(2, 5, 5), Routing.even(2, 0))
    assert [(kernel.issued.sum(), kernel.imbalance) for kernel in kernels] in ([], [(0, 1.0)])


def test_too_many_tiles_are_refused():
    with pytest.raises(ValueError, match="can be listed"):
        block_work("scalar", BackwardTilePlan(8, 4096, 4096), Routing.even(8, 64))
