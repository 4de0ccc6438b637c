import ctypes
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest

from workbench.runtime.worker import Worker, WorkerCrashed, WorkerTimeout

SCRIPT = """
import os, threading, time
from workbench.runtime.worker import Worker
worker = Worker()
print(worker.run(os.getpid), flush=True)
threading.Timer(0.1, os._exit, [0]).start()
worker.run(time.sleep, 60)
"""


def current_card():
    import cupy

    return cupy.cuda.runtime.getDevice()


def test_it_keeps_its_process_until_a_job_takes_it_down(capsys):
    with Worker() as worker:
        first = worker.run(os.getpid)
        assert worker.run(bytes, 3_000_000) == bytes(3_000_000)
        assert worker.run(os.write, 1, b"printed") == 7 and capsys.readouterr().out == "printed"
        with pytest.raises(ZeroDivisionError):
            worker.run(divmod, 1, 0)
        with pytest.raises(TypeError, match="importable module"):
            worker.run(lambda: 1)
        assert worker.pid == first != os.getpid()

        with pytest.raises(WorkerCrashed, match="Segmentation fault"):
            worker.run(ctypes.string_at, 0)
        with pytest.raises(WorkerTimeout, match=r"0\.05 s"):
            worker.run(time.sleep, 60, time_limit=0.05)
        assert worker.run(os.getpid) != first
        threading.Timer(0.05, worker.close).start()
        with pytest.raises(RuntimeError, match="closed during the job"):
            worker.run(time.sleep, 60)
    assert worker.pid is None


def test_it_needs_no_main_guard_and_dies_with_its_parent(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    pid = int(
        subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, timeout=60).stdout
    )

    def running():
        try:
            return Path(f"/proc/{pid}/stat").read_text().split()[2] != "Z"
        except OSError:
            return False

    deadline = time.monotonic() + 20
    while running():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_it_can_be_pinned_to_a_card(cupy):
    with Worker(gpu=1) as worker:
        assert worker.run(current_card) == 1
