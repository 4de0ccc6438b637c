"""What is not implemented is refused by name, never skipped."""

import doctest
import random

import pytest

from tests.emulator.forms.catalog import FAMILIES, MMA
from workbench.emulator import forms
from workbench.emulator.errors import UnsupportedInstruction
from workbench.emulator.forms import lookup, lookup_mma

CASES = [case for family in FAMILIES.values() for case in family]


@pytest.mark.parametrize("opcode", ["ld.global.f32", "mov.b32", "bra", "", ".", "ADD.s32"])
def test_other_mnemonics_are_not_forms(opcode):
    assert lookup(opcode, 1, 1) is None


@pytest.mark.parametrize(
    ("opcode", "n_operands", "culprit"),
    [
        ("add.sat.u32", 2, ".sat"),
        ("add.rn.rz.f32", 2, ".rz"),
        ("add.ftz.f64", 2, ".ftz"),
        ("add.s8", 2, ".s8"),
        ("add", 2, "a type"),
        ("add.s32", 3, "2 operand"),
        ("mul.wide.s64", 2, ".wide"),
        ("fma.rn.oob.f16", 3, ".oob"),
        ("fma.rz.f16", 3, ".rz"),
        ("setp.lo.s32", 2, ".lo"),
        ("cvt.s32.f32", 1, ".rzi"),
        ("cvt.rs.f16x2.f32", 3, ".rs"),
        ("cvt.rn.e4m3x2.f32", 2, ".satfinite"),
    ],
)
def test_a_refusal_names_the_opcode_and_the_culprit(opcode, n_operands, culprit):
    with pytest.raises(UnsupportedInstruction) as refusal:
        lookup(opcode, 1, n_operands)
    named, _, reason = str(refusal.value).partition(": ")
    assert opcode in named and culprit in reason


def test_no_form_overlooks_a_modifier():
    for case in CASES:
        with pytest.raises(UnsupportedInstruction, match=r"\.novel is not"):
            lookup(f"{case.opcode}.novel", case.n_results, case.n_operands)
    for opcode in MMA:
        with pytest.raises(UnsupportedInstruction, match=r"\.sp is not"):
            lookup_mma(f"{opcode}.sp")


def test_mangled_opcodes_are_run_or_refused():
    rng = random.Random(0)
    opcodes = [case.opcode for case in CASES] + MMA
    vocabulary = sorted({word for opcode in opcodes for word in opcode.split(".")} | {"", "f8", "s128"})
    refused = 0
    for _ in range(10_000):
        words = rng.choice(opcodes).split(".")
        start = rng.randrange(len(words) + 1)
        words[start : start + rng.randrange(2)] = rng.sample(vocabulary, rng.randrange(3))
        opcode, counts = ".".join(words), (rng.choice((0, 1, 1, 1, 2)), rng.randrange(5))
        try:
            if opcode.startswith("mma"):
                assert lookup_mma(opcode).flops > 0
            elif form := lookup(opcode, *counts):
                assert (len(form.results), len(form.operands)) == counts
        except UnsupportedInstruction as refusal:
            assert opcode in str(refusal)
            refused += 1
    assert 0 < refused < 10_000


def test_the_worked_example():
    outcome = doctest.testmod(forms)
    assert outcome.attempted and not outcome.failed
