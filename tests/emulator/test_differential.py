"""Every instruction family, on the emulator and on a GPU.

With no GPU, the same kernels are assembled, which shows that they are valid PTX, and run on the emulator.
"""

import functools

import numpy as np
import pytest

from tests.emulator.differential import collective, computing
from tests.emulator.differential.probes import Probe, assemble, launch
from tests.emulator.forms.approximate import assert_within_bounds
from tests.emulator.forms.catalog import FAMILIES, bits_of, comparable
from workbench.runtime import choose_device

# One kernel for each family and oldest card, so that any card runs all that it has.
KERNELS: dict[tuple[str, int], list[Probe]] = {}
for family, probes in (computing.probes() | collective.probes()).items():
    for probe in probes:
        KERNELS.setdefault((family, probe.sm), []).append(probe)

every_kernel = pytest.mark.parametrize(("family", "sm"), KERNELS)


def arch_of(sm: int) -> str:
    return "sm_100a" if sm == 101 else f"sm_{sm}"


def disagreements(probes: list[Probe], results: list, references: list) -> list[str]:
    found = []
    for probe, ours, theirs in zip(probes, results, references, strict=True):
        if probe.case in FAMILIES["approximate"]:
            for result in (*ours, *theirs):
                assert_within_bounds(probe.case, probe.operands, result)
            continue
        canonical = functools.partial(comparable, probe.case) if probe.case else bits_of
        for got, want in zip(map(canonical, ours), map(canonical, theirs), strict=True):
            for thread in np.flatnonzero(got != want)[:1]:
                operands = [hex(bits_of(operand)[thread]) for operand in probe.operands]
                found.append(
                    f"{probe.name}, thread {thread}, {operands}: {got[thread]:#x} != {want[thread]:#x}"
                )
    return found


@every_kernel
def test_the_kernel_is_valid_ptx(family, sm):
    assert assemble(KERNELS[family, sm], arch_of(sm)).startswith(b"\x7fELF")


@every_kernel
def test_the_emulator_gives_the_expected_bits(family, sm):
    probes = KERNELS[family, sm]
    results = launch(probes, arch_of(sm), "emulator")
    assert not disagreements(probes, results, [probe.expected for probe in probes])


@pytest.mark.gpu
@every_kernel
def test_the_emulator_agrees_with_a_gpu(family, sm):
    card = choose_device("gpu").target.sm
    if card < min(sm, 100):
        pytest.skip(f"needs a GPU of {arch_of(sm)} or later")
    probes, arch = KERNELS[family, sm], f"sm_{card}a" if sm == 101 else arch_of(sm)
    assert not disagreements(probes, launch(probes, arch, "emulator"), launch(probes, arch, "gpu"))
