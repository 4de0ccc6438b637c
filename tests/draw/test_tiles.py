import numpy as np

import workbench as wb
from tests.draw.reading import Reading
from tests.draw.tuned import SOURCE, task
from workbench.draw import Picture, palette
from workbench.draw.tiles import launch_lines, tiles_job
from workbench.ops.grouped.examples import random_arguments

STRIDED = """
__global__ void twice(const float* x, float* y, int count) {
  for (int i = blockIdx.x * THREADS + threadIdx.x; i < count; i += gridDim.x * THREADS) y[i] = 2 * x[i];
}
"""


def tiles_of(tuner, config):
    return Reading(Picture("", tiles_job(tuner.subject, config, tuner.hardware.device)()))


def test_a_kernel_shows_each_cells_block_and_the_edge_that_none_writes():
    config, given = {"WIDTH": 40, "HEIGHT": 4}, task()
    tuner = wb.tuning.Tuner(SOURCE, config, **given)
    reading, (rows, columns) = tiles_of(tuner, config), np.indices((64, 80))
    assert launch_lines(tuner.subject.recipe(config)) == ["twice: 2×16 blocks of 40×4 threads"]
    np.testing.assert_array_equal(reading.values("y", "x")[:, :80], columns // 40)
    np.testing.assert_array_equal(reading.values("y", "y")[:, :80], rows // 4)
    assert reading.text("y", 9, 41).endswith("block (1, 2) writes it")
    assert "block" not in reading.text("y", 9, 80)
    assert reading.colour("y", 9, 90) == palette.GREY
    assert [reading.colour("x read", row, 20) for row in (2, 6)] == [palette.BRIGHT, palette.GREY]
    assert not given["args"][1].any()


def test_the_corner_of_a_large_grid_keeps_its_blocks_places():
    config = {"WIDTH": 32, "HEIGHT": 16}
    reading = tiles_of(wb.tuning.Tuner(SOURCE, config, **task(512, 1024)), config)
    rows, columns = np.indices((256, 256))
    np.testing.assert_array_equal(reading.values("y", "x"), columns // 32)
    np.testing.assert_array_equal(reading.values("y", "y"), rows // 16)


def test_a_kernel_that_reads_griddim_runs_on_its_whole_grid():
    x = np.arange(2**17 + 2048, dtype=np.float32)
    config, args = {"THREADS": 1024}, (x, np.zeros_like(x), x.size)
    tuner = wb.tuning.Tuner(
        STRIDED, config, args, reference=2 * x, grid=128, block="THREADS", device="emulator"
    )
    reading = tiles_of(tuner, config)
    elements, shown = reading.values("y", "i0"), reading.region("y").hover.case
    np.testing.assert_array_equal(reading.values("y", "x")[shown], elements[shown] // 1024 % 128)
    read = np.unique(reading.values("x read", "i0") // 1024)
    assert 128 in read
    assert 64 not in read


def test_an_op_is_traced_with_the_trials_parameters():
    window = wb.Window((0, 0), (20, 30), (20, 30))
    tuner = wb.tuning.Tuner(wb.ops.gather, args=(np.ones((20, 30), np.float32), window), device="emulator")
    reading = tiles_of(tuner, {"variant": "direct", "THREADS": 128})
    np.testing.assert_array_equal(reading.values("y", "x"), np.arange(600).reshape(20, 30) // 128)


def test_the_planned_tiles_of_grouped_backward_are_those_of_its_trace():
    arguments = random_arguments(
        wb.Routing.from_counts([20, 0, 9]), 18, 35, np.float16, np.random.default_rng(0)
    )
    tuner = wb.tuning.Tuner(wb.ops.grouped_backward, args=arguments, variants="plan", device="emulator")
    reading = tiles_of(tuner, {"variant": "plan"})
    for name, run in zip(("dx", "dw"), tuner.subject.case.profile("plan").parts, strict=True):
        written, (blocks,) = run.touched(name, "write"), reading.region(name).hover.ids.values()
        assert written.size == blocks.size
        np.testing.assert_array_equal(blocks.ravel()[written["element"]], written["block"])
