import math

import numpy as np
import pytest

import workbench as wb
from tests.draw.reading import Reading
from tests.draw.transposes import profile
from workbench.draw import palette
from workbench.draw.owners import owners_picture
from workbench.draw.requests import block_steps, step_picture, warp_steps
from workbench.draw.sheet import Sheet
from workbench.emulator.run import ArrayInfo

GATHER = """template <class T> __global__ void gather(const T* x, const int* at, T* y) {
  __shared__ T stage[1024];
  for (int i = threadIdx.x; i < 1024; i += 32) stage[i] = x[i];
  __syncthreads();
  int i = at[threadIdx.x];
  if (i < 0) return;
  y[threadIdx.x] = x[i];
  y[32 + threadIdx.x] = stage[i];
}"""
TYPES = {"char": ("i1", 1), "short": ("i2", 1), "float": ("f4", 1), "double": ("f8", 1), "float4": ("f4", 4)}


def reading(run, line, array, block=0, warp=0):
    (step,) = (each for each in warp_steps(block_steps(run, line, block), warp) if each.array == array)
    return Reading(step_picture(run, step)), step


@pytest.mark.parametrize("ctype", TYPES)
def test_each_lane_lights_its_element_and_the_drawn_cost_is_the_counted_one(ctype):
    kernel, (dtype, count), rng = (
        wb.Kernel(GATHER, f"gather<{ctype}>"),
        TYPES[ctype],
        np.random.default_rng(0),
    )
    width = np.dtype(dtype).itemsize * count
    some_idle = np.where(np.arange(32) % 5 == 1, -1, rng.integers(0, 64, 32))
    for at in (np.arange(32) * 32, np.zeros(32), rng.integers(0, 1024, 32), some_idle):
        at = at.astype(np.int32)
        run = kernel.profile(1, 32, (np.zeros(1024 * count, dtype), at, np.zeros(64 * count, dtype)))
        (far, _), (near, step) = reading(run, 7, "x"), reading(run, 8, "stage")
        for lane, index in enumerate(at.tolist()):
            for picture in (far, near):
                lit = [
                    picture.values("array", "byte")[cell] for cell in picture.lit("lanes", 0, lane, "array")
                ]
                assert lit == [index * width] * (index >= 0)

        moved = far.values("sectors", "sector")[far.region("sectors").hover.case > 0]
        assert set(moved) == {index * width // 32 for index in at if index >= 0}
        assert near.region("banks").shape[0] == run.by_ptx_line[step.ptx_line].shared_wavefronts
        first_word = (run.arrays["stage"].address + int(at[0]) * width) // 4
        banks = {(first_word + word) % 32 for word in range(max(width // 4, 1))}
        assert {bank for _, bank in near.lit("lanes", 0, 0, "banks")} == banks


def test_a_column_is_drawn_on_the_arrays_shape_with_its_conflict():
    run = profile()
    picture, _ = reading(run, 6, "tile", block=3, warp=20)
    assert picture.text("lanes", 0, 5) == (
        "lane 5 is thread (5, 20)\nit reads tile[5][20] → byte 720 → bank 20, in wavefront 5"
    )
    assert picture.lit("lanes", 0, 5, "banks") == {(5, 20)}
    picture, _ = reading(run, 4, "a", block=3, warp=20)
    (cell,) = picture.lit("lanes", 0, 9, "array")
    assert picture.text("array", *cell).startswith("a[52][41], at byte 13,476, in sector 421")
    assert picture.colour("array", *cell) == picture.colour("lanes", 0, 9) == palette.PASTELS[1]


def test_a_shuffle_links_each_lane_to_its_source():
    source = "__global__ void k(int* x) { x[threadIdx.x] = __shfl_xor_sync(~0u, threadIdx.x, 5); }"
    run = wb.Kernel(source).profile(1, 32, (np.zeros(32, np.int32),))
    picture = Reading(step_picture(run, block_steps(run, 1, 0)[-1]))
    assert all(picture.lit("takers", 0, lane, "givers") == {(0, lane ^ 5)} for lane in range(32))


def test_owners_of_a_transpose():
    picture = Reading(owners_picture(profile(), block=1, by="warp"))
    rows, columns = np.indices((64, 64))
    np.testing.assert_array_equal(picture.values("a read", "block"), rows // 32 * 2 + columns // 32)
    np.testing.assert_array_equal(picture.values("b write", "block"), columns // 32 * 2 + rows // 32)
    np.testing.assert_array_equal(picture.values("tile read", "warp"), columns[:32, :32])
    assert picture.lit("a read", 3, 40, "b write") == {(35, column) for column in range(32)}
    assert picture.colour("tile write", 3, 7) == palette.PASTELS[3]


def test_an_element_of_several_owners_is_hatched():
    source = "__global__ void k(const int* x, int* y) { y[threadIdx.x] = x[threadIdx.x / 2]; }"
    run = wb.Kernel(source).profile(1, 64, (np.zeros(32, np.int32), np.zeros(64, np.int32)))
    assert owners_picture(run, 0, "thread").rows[0][0].hatched.all()
    assert not owners_picture(run, 0, "warp").rows[0][0].hatched.any()


@pytest.mark.parametrize(
    "shape", [(), (0,), (7,), (10**9,), (1, 500), (500, 1), (90_001, 70_001), (9, 5, 33)]
)
def test_a_sheet_of_any_array_is_small_and_holds_every_access(shape):
    rng, info, size = (
        np.random.default_rng(0),
        ArrayInfo("global", shape, np.dtype("f4"), 0),
        math.prod(shape),
    )
    for elements in (rng.integers(0, size + 1, 32), size // 2 + np.arange(32), [-3], [size + 10**6]):
        offsets = 4 * np.asarray(elements)
        sheet = Sheet.around("x", info, offsets, 4)
        entries, places = sheet.find(offsets, 4)
        assert sheet.offsets.size <= 32 * 64
        np.testing.assert_array_equal(entries, np.arange(len(offsets)))
        np.testing.assert_array_equal(sheet.offsets.ravel()[places], offsets)
        np.testing.assert_array_equal(sheet.inside.ravel()[places], (offsets >= 0) & (offsets < 4 * size))
