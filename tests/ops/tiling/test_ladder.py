"""What each rung is for, by the emulator's counters and the assembler's report."""

import numpy as np
import pytest

import workbench as wb
from tests.geometry.layouts import random_layout
from tests.ops.staging.support import assert_stays_in_registers, random_bytes, stand_in

TOP = wb.ops.tile.variants[-1]


def counted(op, layout, dtype, variant, rng):
    """The counters of a verified run, and its sectors over those of the input and output."""
    array = random_bytes(layout.logical_shape if op is wb.ops.tile else layout.stored_shape, dtype, rng)
    result = op.case(array, layout).verify(variant, "emulator", blocks=[])
    assert result.ok, result
    counters = result.run.counters
    return counters, 32 * counters.global_sectors / (array.nbytes + result.outputs["y"].nbytes)


def test_each_rung_improves_what_it_sets_out_to():
    layout, rng = wb.TiledLayout([(2, 32), (4, 32)], order=(0, 1, 3, 2)), np.random.default_rng(0)
    runs = [counted(wb.ops.tile, layout, "u4", variant, rng) for variant in wb.ops.tile.variants]
    (_, staged, merged, constant, wide, top), sectors = zip(*runs, strict=True)
    assert sectors == (4.5, 1, 1, 1, 1, 1)
    assert staged.instructions > merged.instructions > constant.instructions
    assert wide.global_requests == constant.global_requests / 4
    assert wide.bank_conflicts > top.bank_conflicts == 0


@pytest.mark.parametrize("seed", range(1000, 1020))
def test_the_top_rung_on_random_layouts(seed):
    rng = np.random.default_rng(seed)
    op, dtype = (wb.ops.tile, wb.ops.untile)[seed % 2], rng.choice(["u1", "u2", "u4", "u8", "V3", "V16"])
    counters, sectors = counted(op, random_layout(rng, 60_000, 4000), dtype, TOP, rng)
    assert sectors <= 1.1
    assert counters.bank_conflicts == 0


@pytest.mark.parametrize(("shape", "dtype"), [((641, 655), "u1"), ((331, 401), "u2")])
def test_the_top_rung_transposes_rows_that_start_anywhere_in_a_sector(shape, dtype):
    layout = wb.TiledLayout(shape, order=(1, 0))
    counters, sectors = counted(wb.ops.tile, layout, dtype, TOP, np.random.default_rng(0))
    assert sectors <= 1.1
    assert counters.bank_conflicts == 0


@pytest.mark.parametrize(
    ("layout", "dtype"),
    [
        (wb.TiledLayout([4099, 4001], order=(1, 0)), "u1"),
        (wb.TiledLayout.for_shape((4001, 4099), (32, 32), pad=True), "f2"),
        (wb.TiledLayout([(2,) * 16] * 2), "f4"),
        (wb.TiledLayout([(512, 8), (512, 8)]), "c16"),
    ],
)
def test_the_top_rung_spills_no_register(layout, dtype):
    assert_stays_in_registers(wb.ops.tile.case(stand_in(layout.logical_shape, dtype), layout), TOP)
