"""What each rung is for, by the emulator's counters and the assembler's report."""

import numpy as np
import pytest

import workbench as wb
from tests.ops.staging.support import assert_stays_in_registers, stand_in

TOP = wb.ops.correlate.variants[-1]


def correlation(shape, dtype, taps, rng, **options):
    x, weights = (
        rng.standard_normal(shape).astype(dtype),
        rng.standard_normal((shape[1], *taps)).astype(dtype),
    )
    return wb.ops.correlate.case(x, weights, **options)


def counters(case, variant, config=None):
    result = case.verify(variant, "emulator", config, blocks=[])
    assert result.ok, result
    return result.run.counters


def test_each_rung_improves_what_it_sets_out_to():
    case = correlation((1, 1, 40, 512), "f4", (3, 3), np.random.default_rng(0), padding=1)
    direct, staged, constant, interior, halo = (
        counters(case, name) for name in wb.ops.correlate.variants[:-1]
    )
    top = counters(case, TOP, {"OUTPUTS": 56})
    assert staged.global_sectors < direct.global_sectors / 2
    assert direct.instructions > constant.instructions > interior.instructions > top.instructions
    assert halo.global_sectors < interior.global_sectors / 2
    assert top.shared_requests < halo.shared_requests / 2


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@pytest.mark.parametrize("edge", [7, 14])
def test_small_planes_move_in_whole_sectors_with_no_bank_conflict(edge, dtype):
    x = np.random.default_rng(0).standard_normal((2, 96, edge, edge)).astype(dtype)
    counted = counters(wb.ops.pool.case(x, padding=1), TOP, {"OUTPUTS": 56})
    assert 32 * counted.global_sectors <= 1.1 * 2 * x.nbytes
    assert counted.bank_conflicts == 0


@pytest.mark.parametrize("seed", range(12))
def test_the_top_rung_has_no_bank_conflict_on_random_problems(seed):
    rng = np.random.default_rng(seed)
    height, width = rng.choice([9, 14, 17, 28, 56, 150], 2)
    case = correlation(
        (1, max(2, 12_000 // (height * width)), height, width),
        rng.choice(["f2", "f4"]),
        rng.choice([1, 2, 3, 5], 2),
        rng,
        stride=rng.choice([1, 1, 2, 3], 2),
        dilation=rng.choice([1, 1, 2], 2),
        padding=rng.choice([0, 1, 2, 6], 2),
        boundary=rng.choice(["zero", "clamp"]),
    )
    assert counters(case, TOP, {"OUTPUTS": (56, 14)[seed % 2]}).bank_conflicts == 0


@pytest.mark.parametrize(
    ("shape", "dtype", "taps", "options"),
    [
        ((64, 960, 7, 7), "f2", 3, {"padding": 1}),
        ((32, 64, 112, 112), "f4", 3, {"padding": 1, "stride": 2}),
        ((1, 3, 2160, 3840), "f2", 5, {"padding": 2, "boundary": "clamp"}),
        ((1, 3, 1001, 1333), "f4", 11, {"padding": 5}),
    ],
)
def test_the_top_rung_spills_no_register(shape, dtype, taps, options):
    case = wb.ops.correlate.case(stand_in(shape, dtype), stand_in((shape[1], taps, taps), dtype), **options)
    assert_stays_in_registers(case, TOP)
