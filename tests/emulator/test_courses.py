"""Kernels in the styles of public CUDA courses, against NumPy and SciPy, with checks on."""

from functools import cache
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from scipy import ndimage, sparse, special, stats

import workbench as wb
from tests.emulator.launching import close, equal, floats, ints, poisoned
from workbench.emulator import UnsupportedInstruction

FOLDER = Path(__file__).with_name("courses")
I32 = np.int32


@cache
def kernel(name):
    (path,) = (path for path in FOLDER.glob("*.cu") if f" {name}(" in path.read_text())
    return wb.Kernel.from_file(path, name)


@pytest.fixture
def run(request):
    """Launches the kernel that the test is named after."""
    name = request.node.name.removeprefix("test_")
    return lambda grid, block, *args, shared=0: kernel(name).profile(grid, block, args, shared)


def test_saxpy(run):
    x, y = floats(2, 1001)
    expected = 1.5 * x + y
    run(3, 64, 1001, 1.5, x, y)
    close(y, expected)


def test_to_grey(run):
    rgb = ints(13, 21, 3, low=0, high=256, dtype=np.uint8)
    run((2, 2), (16, 8), rgb, grey := poisoned((13, 21), np.uint8), 21, 13)
    equal(grey, np.floor(rgb @ [0.25, 0.625, 0.125]))


def test_box_blur(run):
    image, box = ints(13, 21, low=0, high=256), np.ones((5, 5))
    run((2, 2), (16, 8), image.astype(np.uint8), out := poisoned((13, 21), np.uint8), 21, 13, 2)
    sums, counts = (ndimage.correlate(each, box, mode="constant") for each in (image, np.ones_like(image)))
    equal(out, sums // counts)


def test_convolve_with_halo(run):
    run(3, 64, x := floats(150), out := poisoned(150), 150)
    close(out, np.correlate(x, [1, -2, 3, 0.5, 4], "same"))


def test_interleaved_sum(run):
    run(5, 128, x := ints(640), out := np.zeros(1, I32), shared=512)
    assert out[0] == x.sum()


def test_sum_in_place(run):
    run(1, 128, x := floats(256))
    close(x[0], floats(256).sum())


def test_kogge_stone(run):
    run(1, 96, x := ints(96), out := poisoned(96, I32))
    equal(out, x.cumsum())


def test_blelloch(run):
    run(1, 128, x := ints(256), out := poisoned(256, I32), 256, shared=1024)
    equal(out, x.cumsum() - x)


def test_chained_scan(run):
    run(9, 32, x := ints(288), out := poisoned(288, I32), *np.zeros((3, 10), I32))
    equal(out, x.cumsum())


def test_bitonic(run):
    run(1, 128, x := floats(128))
    equal(x, np.sort(floats(128)))


def test_odd_even_sort(run):
    run(1, 40, x := ints(77), 77)
    equal(x, np.sort(ints(77)))


def test_merge_sorted(run):
    a, b = np.sort(ints(90)), np.sort(ints(61))
    run(1, 64, a, 90, b, 61, out := poisoned(151, I32))
    equal(out, np.sort(np.concatenate([a, b])))


def test_csr_spmv(run):
    matrix = sparse.csr_array(floats(19, 200) * (floats(19, 200, seed=1) > floats(19, 1)))
    run(5, 128, matrix.indptr, matrix.indices, matrix.data, x := floats(200), y := poisoned(19), 19)
    close(y, matrix @ x)


def test_compact(run):
    run(3, 128, x := ints(300), out := poisoned(300, I32), count := np.zeros(1, I32), 300)
    equal(np.sort(out[: count[0]]), np.sort(x[x > 0]))


def test_hash_insert(run):
    run(2, 96, keys := ints(192, low=1, high=200, dtype=np.uint64), table := np.zeros(151, np.uint64), 151)
    equal(np.sort(table[table > 0]), np.unique(keys))


def test_float_max(run):
    run(4, 64, x := floats(256), best := np.float32([-np.inf]))
    assert best[0] == x.max()


def test_locked_sum(run):
    run(2, 33, x := ints(66), total := np.zeros(1, I32), np.zeros(1, I32))
    assert total[0] == x.sum()


def test_last_block_sums(run):
    for _ in range(2):  # the counter wraps, ready for the next launch
        run(20, 64, x := floats(40), poisoned(20), total := np.zeros(1, np.float32))
        close(total, x.sum())


def test_count_in_circle(run):
    run(3, 100, points := floats(3, 100, 2), counts := poisoned(3, I32))
    equal(counts, (np.linalg.norm(points, axis=2) < 1).sum(axis=1))


def test_mandelbrot(run):
    run((2, 2), (16, 16), out := poisoned((32, 32), I32), 32)
    c = 3 * np.arange(32) / 32 - 2 + 1j * (3 * np.arange(32)[:, None] / 32 - 1.5)
    z, inside, steps = 0 * c, True, 0
    for _ in range(20):
        z = np.where(inside, z * z + c, 0)
        inside = inside & (z.real**2 + z.imag**2 <= 4)
        steps = steps + inside
    equal(out, steps)


def test_n_body(run):
    run(2, 32, bodies := floats(64, 4), pull := poisoned((64, 3)), 64, shared=512)
    apart = bodies[None, :, :3] - bodies[:, None, :3]
    close(pull, (apart * (bodies[:, 3] / ((apart**2).sum(axis=2) + 0.5) ** 1.5)[..., None]).sum(axis=1))


def test_black_scholes(run):
    run(1, 50, spot := np.exp(floats(50)), call := poisoned(50), 1.0, 1.0, 0.02, 0.3)
    d1 = (np.log(spot) + 0.02 + 0.045) / 0.3
    close(call, spot * stats.norm.cdf(d1) - np.exp(-0.02) * stats.norm.cdf(d1 - 0.3))


def test_fourier(run):
    run(1, 24, x := floats(24).astype(np.float64), out := poisoned((24, 2), np.float64), 24)
    close(out, np.fft.fft(x).view(np.float64).reshape(24, 2), 1e-12)


def test_huge_angles(run):
    run(1, 40, x := floats(40) * 1e9, single := poisoned(40), precise := poisoned(40, np.float64))
    x = x.astype(np.float64)
    close(single, np.sin(x))
    close(precise, np.cos(x * 1e6) + special.gammaln(abs(np.fmod(x, 7)) + 1) + np.cbrt(x), 1e-12)


def test_life(run):
    run(1, (11, 11), now := floats(11, 11) > 0.3, after := np.zeros((11, 11), bool), 11)
    around = ndimage.correlate(now.astype(int), np.ones((3, 3)), mode="wrap") - now
    equal(after, (around == 3) | (around == 2) & now)


def test_softmax(run):
    run(3, 96, x := floats(3, 250), out := poisoned((3, 250)), 250)
    close(out, special.softmax(x, axis=1), 1e-6)


def test_rms_norm(run):
    x = floats(3, 128).astype(ml_dtypes.bfloat16)
    run(3, 64, x, out := poisoned((3, 128), ml_dtypes.bfloat16))
    x = x.astype(np.float64)
    close(out, x / np.sqrt((x**2).mean(axis=1, keepdims=True)), 1e-2)


def test_half_silu(run):
    run(1, 70, x := floats(70).astype(np.float16), out := poisoned(70, np.float16))
    close(out, x * special.expit(x.astype(np.float64)), 2e-3)


def test_scatter_halves(run):
    rows, to = ints(60, 2, low=-9, high=9, dtype=np.float16), ints(60, low=0, high=7)
    run(1, 60, rows, to, table := np.zeros((7, 2), np.float16), firsts := np.zeros(7, np.float16))
    equal(table, (to == np.arange(7)[:, None]) @ rows)
    equal(firsts, table[:, 0])


def test_quantise(run):
    run(1, 32, x := floats(128), out := poisoned(128, np.int8), 64.0)
    equal(out, np.clip(np.rint(x * 64), -127, 127))


def test_register_tiles(run):
    run((2, 2), 64, *(pair := floats(2, 64, 64)), c := poisoned((64, 64)), 64)
    close(c, pair[0] @ pair[1])


def test_top_three(run):
    run(1, 45, scores := floats(45, 10), chosen := poisoned((45, 3), I32), 10)
    equal(chosen, np.argsort(-scores)[:, :3])


def test_recursion(run):
    run(1, 40, out := poisoned(40, I32))
    equal(out, np.resize([0, 1, 1, 2, 3, 5, 8, 13, 21], 40))


def test_function_pointers(run):
    run(1, 40, x := floats(40))
    equal(x, floats(40) * np.where(np.arange(40) % 2, floats(40), 2))


def test_virtual_calls(run):
    run(1, 40, x := floats(40))
    equal(x, floats(40) * np.where(np.arange(40) % 3, floats(40), 3))


def test_structs_by_value(run):
    run(1, 32, (4, 5, cells := floats(5, 4)), ([1, 2, 3, 4],))
    close(cells, floats(5, 4) * [1, 2, 3, 4])


def test_barrier_in_a_call(run):
    run(1, 96, x := ints(70), 70)
    equal(x, ints(70)[::-1])


def test_either_space(run):
    run(1, 32, x := ints(32), out := poisoned(32, I32))
    equal(out, np.where(np.arange(32) % 2, 1 - x[::-1], x[::-1]))


def test_wide_integers(run):
    run(1, 33, x := ints(33, low=0, high=2**63, dtype=np.uint64), out := poisoned(33, np.uint64), 2**61 - 1)
    assert out.tolist() == [each * each % (2**61 - 1) for each in x.tolist()]


def test_bit_tricks(run):
    run(1, 32, x := ints(32, low=0, high=2**32, dtype=np.uint32), out := poisoned((32, 4), np.uint32))
    equal(out[:, 0], [int(f"{each:032b}"[::-1], 2) for each in x])
    equal(out[:, 1], x << 5 | x >> 27)
    equal(out[:, 2].copy().view(np.uint8), np.minimum(x.view(np.uint8).astype(int) + 64, 255))
    equal(out[:, 3], x.astype(np.uint64) ** 2 >> 32)


def test_warp_summary(run):
    run(1, 256, x := ints(8, 32), out := poisoned((8, 32, 4), I32))
    summary = np.stack([x.sum(axis=1), x.min(axis=1), (x > 990).any(axis=1), np.ones(8)], axis=1)
    equal(out, summary[:, None].repeat(32, axis=1))


def test_shuffles_in_both_branches(run):
    run(1, 32, x := floats(32).astype(np.float64))
    first, second = floats(32)[:2].astype(np.float64)
    equal(x, np.resize([second, 2 * first + 1], 32))


def test_timed_wait(run):
    run(1, 40, out := poisoned(40, I32))
    equal(out, np.arange(40))


def test_heap(run):
    with pytest.raises(UnsupportedInstruction, match="external function malloc"):
        run(1, 40, ints(40))


def test_tile_reductions(run):
    run(2, 64, x := floats(16, 8), sums := poisoned((16, 8)), scans := poisoned((16, 8)))
    close(sums, x.sum(axis=1, keepdims=True).repeat(8, axis=1))
    close(scans, x.cumsum(axis=1))


def test_coalesced_ranks(run):
    run(1, 32, x := ints(32), out := poisoned(32, I32))
    equal(out[x > 0], np.arange((x > 0).sum()) + 100 * x[x > 0][0])


def test_tiles_share_memory(run):
    run(1, 64, x := ints(64))
    equal(x, ints(64)[np.arange(64) ^ 3])


def test_wide_tiles(run):
    run(1, 128, x := ints(2, 64), out := poisoned((2, 64), I32))
    equal(out, x.max(axis=1, keepdims=True).repeat(64, axis=1))


def test_group_copy(run):
    run(1, 64, x := ints(256), out := poisoned(64, I32))
    equal(out, x[:191:-1])


def test_barrier_copy(run):
    run(1, 64, x := ints(128), out := poisoned(64, I32))
    equal(out, x[63::-1] + x[64:])


def test_pipelined_sum(run):
    run(1, 32, x := floats(5, 32), out := poisoned(32), 5)
    close(out, x.sum(axis=0))


def test_message_passing(run):
    run(2, 32, *np.zeros((2, 1), I32), out := poisoned(32, I32))
    equal(out, 42)


def test_to_fp8(run):
    run(1, 64, x := floats(64), out := poisoned(64))
    equal(
        out,
        sum(x.astype(each).astype(np.float32) for each in (ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e5m2)),
    )


def test_cub_sum_and_scan(run):
    run(1, 128, x := ints(128), total := poisoned(1, I32), scanned := poisoned(128, I32))
    assert total[0] == x.sum()
    equal(scanned, x.cumsum())


def test_cub_sort(run):
    run(1, 64, x := ints(128))
    equal(x, np.sort(ints(128)))
