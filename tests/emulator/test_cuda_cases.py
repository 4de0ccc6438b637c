"""Kernels as students write them: each fault is found on its line, and no correct kernel is reported."""

import json
from pathlib import Path

import numpy as np
import pytest

import workbench as wb

FOLDER = Path(__file__).parents[1] / "data" / "cuda-cases"
CASES = json.loads((FOLDER / "cases.json").read_text())
FAULTY = [case for case in CASES if "kind" in case]
CORRECT = [case for case in CASES if "kind" not in case]
both_dialects = pytest.mark.parametrize("arch", ["sm_90a", "sm_100"])


def prepare(case, arch):
    arrays = dict(np.load(FOLDER / f"{case['name']}.npz"))
    args = [arrays[arg["array"]] if "array" in arg else next(iter(arg.values())) for arg in case["args"]]
    kernel = wb.Kernel((FOLDER / f"{case['name']}.cu").read_text(), case["name"], arch=arch)
    return kernel, (tuple(case["grid"]), tuple(case["block"]), args, case["shared_mem"]), arrays


@both_dialects
@pytest.mark.parametrize("case", CORRECT, ids=lambda case: case["name"])
def test_a_correct_kernel_gives_its_result(case, arch):
    kernel, launch, arrays = prepare(case, arch)
    kernel.profile(*launch)
    expected = {
        name.removeprefix("expected_"): arrays[name] for name in arrays if name.startswith("expected_")
    }
    assert expected
    for name, values in expected.items():
        if values.dtype.kind == "f":
            np.testing.assert_allclose(arrays[name], values, rtol=case["rtol"], atol=case["atol"])
        else:
            np.testing.assert_array_equal(arrays[name], values)


@both_dialects
@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case["name"])
def test_a_fault_is_reported_on_its_line_and_changes_nothing(case, arch):
    kernel, launch, arrays = prepare(case, arch)
    before = {name: array.tobytes() for name, array in arrays.items()}
    with pytest.raises(wb.HazardError) as raised:
        kernel(*launch, device="emulator")
    print(raised.value)
    assert raised.value.kind == case["kind"]
    assert raised.value.lines
    assert set(raised.value.lines) <= set(case["lines"])
    assert {name: array.tobytes() for name, array in arrays.items()} == before
