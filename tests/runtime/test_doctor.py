from typer.testing import CliRunner

from workbench.cli import app
from workbench.runtime import CompilerMissing, doctor


def run_doctor():
    result = CliRunner().invoke(app, ["doctor"])
    return result.exit_code, " ".join(result.output.split())


def test_having_no_gpu_is_no_failure(monkeypatch):
    monkeypatch.setattr(doctor, "why_no_gpu", lambda: "CuPy is missing [cuda13]")
    code, output = run_doctor()
    assert code == 0
    assert "ok Emulator" in output and "none: CuPy is missing [cuda13]" in output


def test_a_missing_compiler_is(monkeypatch):
    def toolkit():
        raise CompilerMissing("install it")

    monkeypatch.setattr(doctor, "toolkit", toolkit)
    code, output = run_doctor()
    assert code == 1 and "FAIL Compiler install it" in output


def test_a_card_is_tried_and_an_old_driver_is_named(cupy, monkeypatch):
    assert "Fake H100 (sm_90a, 4 SMs) ran a test kernel" in run_doctor()[1]
    monkeypatch.setattr(cupy.cuda.runtime, "driverGetVersion", lambda: 11080)
    code, output = run_doctor()
    assert code == 1 and "the driver supports CUDA 11" in output
