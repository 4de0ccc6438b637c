"""A child process for work that may crash, hang or poison a CUDA context.

    with Worker(gpu=0) as worker:
        outputs = worker.run(module.function, x, y, time_limit=10)

The child is a new interpreter that never imports the parent's `__main__`, so it needs no guard there and
works from a notebook. It starts on the first job, and again after any job that it did not survive.
"""

import contextlib
import functools
import json
import os
import pickle
import queue
import signal
import subprocess
import sys
import tempfile
import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any, Self, TypeVar

from workbench.runtime.worker_child import read_messages, write_message

T = TypeVar("T")

TIME_LIMIT = 60.0
_START_LIMIT = 120.0
_IDLE_LIMIT = 120.0  # the shared worker then gives its GPU memory back
_BOOT = """
import json, sys
sys.path[:] = json.loads(sys.argv[1])
from workbench.runtime.worker_child import main
main()
"""


class WorkerFailure(RuntimeError):
    """A job took the worker down. The next job gets a new one."""


class WorkerCrashed(WorkerFailure):
    """The process died, or the job left its CUDA context unusable."""


class WorkerTimeout(WorkerFailure):
    """The job ran past its time limit."""


class _Child:
    def __init__(self) -> None:
        descriptor, name = tempfile.mkstemp(prefix="workbench-worker-", suffix=".log")
        self._log = Path(name).open(encoding="utf-8", errors="replace")  # noqa: SIM115
        with os.fdopen(descriptor, "ab") as log:
            self.process = subprocess.Popen(
                [
                    sys.executable,
                    "-u",
                    "-X",
                    "faulthandler",
                    "-c",
                    _BOOT,
                    json.dumps(list(map(str, sys.path))),
                ],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # Ctrl-C is the parent's to handle
            )
        self.stop = weakref.finalize(self, _stop, self.process, self._log)
        with contextlib.suppress(OSError):  # Windows cannot unlink an open file
            Path(name).unlink()
        self._replies: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        threading.Thread(
            target=read_messages, args=(self.process.stdout, self._replies.put), daemon=True
        ).start()

    def ask(self, job: bytes, time_limit: float) -> tuple[bool, Any]:
        """Whether the job succeeded, and its result or exception."""
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # then the reply is None
            write_message(self.process.stdin, job)
        try:
            reply = self._replies.get(timeout=time_limit)
        except queue.Empty:
            raise WorkerTimeout(f"it did not finish in {time_limit:g} s, and was stopped") from None
        if reply is None and not self.stop.alive:
            raise RuntimeError("the worker was closed during the job")
        if reply is None:
            code = self.process.wait()
            cause = signal.strsignal(-code) if code < 0 else f"exit status {code}"
            raise WorkerCrashed(f"the worker process died ({cause})\n{self._log.read()[-2000:]}".strip())
        printed = self._log.read()
        status, value = pickle.loads(reply)
        if status == "poisoned":
            raise WorkerCrashed(f"{value}\n{printed[-2000:]}".strip())
        print(printed, end="")
        return status == "returned", value


def _stop(process: subprocess.Popen[bytes], log: IO[str]) -> None:
    process.kill()
    with contextlib.suppress(OSError):
        assert process.stdin is not None
        process.stdin.close()
    process.wait()
    log.close()


class Worker:
    """`gpu` becomes CuPy's current card in the child. A child idle for `idle_limit` seconds is stopped."""

    def __init__(self, gpu: int | None = None, idle_limit: float | None = None) -> None:
        self.gpu = gpu
        self._idle_limit = idle_limit
        self._idle_timer: threading.Timer | None = None
        self._child: _Child | None = None
        self._lock = threading.Lock()

    @property
    def pid(self) -> int | None:
        return self._child.process.pid if self._child else None

    def run(self, job: Callable[..., T], /, *args: Any, time_limit: float = TIME_LIMIT, **kwargs: Any) -> T:
        """`job(*args, **kwargs)` in the child. Its exceptions, and what it prints, come out here."""
        if not 0 < time_limit <= threading.TIMEOUT_MAX:
            raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")
        message = _pickled(job, args, kwargs)
        with self._lock:
            if self._idle_timer:
                self._idle_timer.cancel()
            try:
                succeeded, value = self._started().ask(message, time_limit)
            except BaseException:  # an interrupt too: the child may still be at work
                self.close()
                raise
            if self._idle_limit is not None:
                self._idle_timer = threading.Timer(self._idle_limit, self._close_between_jobs)
                self._idle_timer.daemon = True
                self._idle_timer.start()
        if not succeeded:
            raise value
        result: T = value
        return result

    def _started(self) -> _Child:
        child = self._child
        if child is None or child.process.poll() is not None:
            self.close()
            child = self._child = _Child()
            try:
                succeeded, error = child.ask(_pickled(_pin, (self.gpu,), {}), _START_LIMIT)
            except WorkerFailure as failure:
                succeeded, error = False, failure
            if not succeeded:  # not a WorkerFailure, since no job is to blame
                raise RuntimeError(f"the worker process did not start: {error}")
        return child

    def close(self) -> None:
        """Stops the child at once, even if another thread is waiting for its job."""
        child, self._child = self._child, None
        if child is not None:
            child.stop()

    def _close_between_jobs(self) -> None:
        with self._lock:
            self.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


@functools.cache
def shared_worker(gpu: int | None = None) -> Worker:
    """The worker that ops use for proofs and edited kernels."""
    return Worker(gpu, _IDLE_LIMIT)


def _pin(gpu: int | None) -> None:
    if gpu is not None:
        import cupy

        cupy.cuda.Device(gpu).use()
        cupy.cuda.runtime.deviceSynchronize()  # creates the context now, outside any job's time limit


def _pickled(job: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> bytes:
    advice = "a worker's job must be a function of an importable module, with arguments that pickle"
    if getattr(job, "__module__", None) == "__main__":
        raise TypeError(f"{advice}; {job!r} is defined in the script or notebook itself")
    try:
        return pickle.dumps((job, args, kwargs), pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise TypeError(f"{advice}: {error}") from None
