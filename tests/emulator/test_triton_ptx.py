"""Another compiler's PTX, so that a layout mistake shared by our kernels and our emulator cannot hide."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from scipy import special, stats

import workbench as wb
from tests.emulator.launching import close, equal, floats, poisoned

FOLDER = Path(__file__).parents[1] / "data" / "triton-ptx"
PRODUCTS = {entry["file"]: entry for entry in json.loads((FOLDER / "manifest.json").read_text())}
M, N, K = 256, 128, 320


def multiply(entry, ptx):
    rng = np.random.default_rng(0)
    a, b = rng.standard_normal((M, K)).astype(np.float16), rng.standard_normal((K, N)).astype(np.float16)
    c = np.full((M, N), np.nan, np.float32)
    grid = M // entry["block_m"], N // entry["block_n"]
    args = [a, b, c, M, N, K]
    if "tensor_maps" in entry:
        args = []
        for array, spec in zip((a, b, c), entry["tensor_maps"], strict=True):
            args += [wb.TensorMap(array, spec["box"], spec["swizzle_bytes"]), *array.shape, array.shape[1], 1]
        args.append(K)
    scratch = np.zeros(grid[0] * grid[1] * entry["scratch_bytes_per_block"], np.uint8)
    kernel = wb.Kernel.from_ptx(ptx, entry["entry"])
    run = kernel.profile(grid, entry["threads"], [*args, scratch, None], entry["shared_mem"])
    return c, a.astype(np.float64) @ b.astype(np.float64), run


@pytest.mark.parametrize("name", PRODUCTS)
def test_the_product_is_right_with_checks_on(name):
    c, expected, run = multiply(PRODUCTS[name], (FOLDER / name).read_text())
    np.testing.assert_allclose(c, expected, atol=1e-3)
    assert run.counters.tensor_flops == 2 * M * N * K


@pytest.mark.parametrize(
    ("name", "wait"),
    [
        ("sm80_cpasync.ptx", r"cp\.async\.wait_group[^;]*;"),
        ("sm90_wgmma.ptx", r"wgmma\.wait_group[^;]*;"),
        ("sm90_wgmma.ptx", r"wgmma\.wait_group\S* 0;"),
        ("sm90_wgmma.ptx", r"wgmma\.fence[^;]*;"),
        ("sm90_tma.ptx", r"wgmma\.wait_group\S* 1;"),
        ("sm90_tma.ptx", r"mbarrier\.try_wait[^;]*;[^;]*;"),
        ("sm90_tma.ptx", r"fence\.proxy\.async[^;]*;"),
    ],
)
def test_a_missing_wait_is_caught(name, wait):
    ptx, removed = re.subn(wait, "", (FOLDER / name).read_text())
    assert removed
    with pytest.raises(wb.HazardError) as raised:
        multiply(PRODUCTS[name], ptx)
    assert raised.value.kind == "async"


def run_rows(name, grid, *args):
    folder = FOLDER.with_name("triton-rows")
    shared_bytes = json.loads((folder / "shared_bytes.json").read_text())[name]
    wb.Kernel.from_ptx((folder / f"{name}.ptx").read_text()).profile(
        grid, 128, [*args, None, None], shared_bytes
    )


def test_reductions():
    x, sums, where, total = floats(5, 301), poisoned(5), poisoned(5, np.int32), np.zeros(301, np.float32)
    run_rows("reductions_sm90", 5, x, sums, where, total, 301)
    close(sums, x.sum(axis=1))
    close(total, x.sum(axis=0))
    equal(where, x.argmax(axis=1))


def test_scans():
    run_rows("scans_sm90", 3, x := floats(3, 16, 64), across := poisoned(x.shape), down := poisoned(x.shape))
    close(across, x.cumsum(axis=2))
    close(down, x.cumsum(axis=1))


def test_normalisation():
    run_rows(
        "normalise_sm90", 5, x := floats(5, 301), normal := poisoned(x.shape), soft := poisoned(x.shape), 301
    )
    close(normal, stats.zscore(x, axis=1))
    close(soft, special.softmax(x, axis=1), 1e-6)


@pytest.mark.parametrize("name", ["attention_sm80", "attention_sm90"])
def test_causal_attention(name):
    q, k, v = floats(3, 192, 32).astype(np.float16)
    run_rows(name, 3, q, k, v, out := poisoned(q.shape, np.float16), 192)
    scores = np.where(np.tri(192), q.astype(np.float64) @ k.T / 4, -np.inf)
    close(out, special.softmax(scores, axis=1) @ v, 2e-3)


def test_overwriting_a_factor_in_registers_before_its_wait_is_caught():
    ptx = (FOLDER.with_name("triton-rows") / "attention_sm90.ptx").read_text()
    product = re.search(r"wgmma\.mma_async[^;]*\}, \{(%r\d+)[^;]*;", ptx)
    kernel = wb.Kernel.from_ptx(ptx.replace(product[0], f"{product[0]} mov.b32 {product[1]}, 0;"))
    with pytest.raises(wb.HazardError, match="while its wgmma may still be running"):
        kernel.profile(1, 128, [*floats(4, 64, 32).astype(np.float16), 64, None, None], 32768)
