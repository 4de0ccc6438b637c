"""`workbench tune`, as a process that is killed and interrupted."""

import signal
import subprocess
import sys

import psutil
import pytest
from typer.testing import CliRunner

from tests.tuning.doubling import distinct, logged, until
from workbench.cli import app

# A shell that runs the tests in the background has them ignore Ctrl-C, and children inherit that.
MAIN = "import signal as s; s.signal(s.SIGINT, s.default_int_handler); from workbench.cli import app; app()"


def arguments(log, *more):
    return ["tune", " Gather", "--budget", "7", "--log", str(log), "--device", "emulator", *more]


def test_kill_9_and_ctrl_c_lose_no_finished_trial(log, tmp_path):
    command = arguments(log, "--size", "2048", "--workers", "1")
    for sign, status in ((signal.SIGKILL, -signal.SIGKILL), (signal.SIGINT, 130)):
        before = logged(log)
        with subprocess.Popen([sys.executable, "-c", MAIN, *command], stdout=subprocess.PIPE) as process:
            reported = next(line for line in process.stdout if b"/7 " in line)
            workers = psutil.Process(process.pid).children()
            process.send_signal(sign)
            assert process.wait(60) == status
        assert reported.startswith(b"%d/7" % (len(before) + 1))
        assert logged(log)[: len(before)] == before and len(before) < len(logged(log)) < 7
        until(lambda workers=workers: all(map(has_ended, workers)))

    before = logged(log)
    finished = CliRunner().invoke(app, command)
    assert finished.exit_code == 0 and logged(log)[: len(before)] == before
    assert len(logged(log)) == distinct(logged(log)) == 7
    content = log.read_bytes()
    again = CliRunner().invoke(app, [*command, "--export", str(tmp_path / "best.cu")])
    (winner,) = (line for line in finished.output.splitlines() if line.startswith("winner"))
    assert "(estimate)" in winner and winner in again.output and log.read_bytes() == content
    assert "cp.RawModule" in (tmp_path / "best.cu").read_text()


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("more", "message"),
    [
        (["--variant", "fastest"], "has no variant 'fastest'"),
        (["--budget", "-3"], "budget must be"),
        (["--size", "0"], "size must be"),
        (["--device", "tpu"], "must be auto"),
        (["--export", "trials.jsonl"], "must name a .cu file"),
        (["--log", __file__], "not a tuning log"),
    ],
)
def test_bad_input_gets_one_line(log, more, message):
    result = CliRunner().invoke(app, arguments(log, *more))
    assert result.exit_code == 2 and message in result.output and not log.exists()


def test_an_export_over_another_file_is_refused_before_any_trial(log, tmp_path):
    (tmp_path / "mine.cu").write_text("// my kernel")
    result = CliRunner().invoke(app, arguments(log, "--export", str(tmp_path / "mine.cu")))
    assert result.exit_code == 2 and "not an earlier export" in result.output and not log.exists()
