"""One machine's worker processes: one for each GPU, and others that compile ahead of them."""

import contextlib
import os
import queue
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from workbench.runtime import devices, gpu
from workbench.runtime.devices import Device, DeviceChoice, Gpu, choose_device
from workbench.runtime.nvrtc import toolkit
from workbench.runtime.worker import TIME_LIMIT, Worker, WorkerFailure, WorkerTimeout
from workbench.tuning import jobs
from workbench.tuning.trial import Trial
from workbench.tuning.workloads import Recipe

T = TypeVar("T")

_RETRIES = 2
_MOST_EMULATORS = 4  # more trials in flight leave the search less to learn from
_MOST_COMPILERS_A_GPU = 4
_TRANSFER_LIMIT = 600.0
_FINAL_SAMPLES = 3  # times those of a trial


@dataclass(frozen=True)
class Hardware:
    """What a figure belongs to. Two are equal if their figures may be compared."""

    card: str
    arch: str
    sm_count: int
    compiler: str
    device: Device = field(compare=False)

    @staticmethod
    def of(device: Device) -> "Hardware":
        return Hardware(device.name, device.arch, device.sm_count, f"NVRTC {toolkit().version}", device)

    def __str__(self) -> str:
        return f"{self.card} ({self.arch}, {self.sm_count} SMs, {self.compiler})"


@dataclass(frozen=True)
class Order:
    """What the trials of one run share. `workload` is pickled; an executor gets it only when it asks."""

    ticket: str
    workload: bytes = field(repr=False)
    hardware: Hardware
    time_limit: float
    samples: int


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def local_devices(choice: DeviceChoice, arguments: Sequence[object] = ()) -> list[Device]:
    """The chosen device and, unless it was named by its index, every other GPU of its model."""
    first = choose_device(choice, arguments)
    named = os.environ.get("WORKBENCH_DEVICE", "") if choice is None else choice
    if not isinstance(first, Gpu) or not isinstance(named, str) or ":" in named:
        return [first]
    cards = map(devices.gpu, range(gpu.cupy().cuda.runtime.getDeviceCount()))
    return [card for card in cards if Hardware.of(card) == Hardware.of(first)]


class Machine:
    """Its methods block, and are for calling from `width` threads at once."""

    def __init__(self, cards: Sequence[Device], width: int | None, idle_limit: float | None = None) -> None:
        self.hardware = Hardware.of(cards[0])
        cores = usable_cores()
        self._closed = False
        if cards[0].is_gpu:
            compilers = max(1, min(cores - len(cards), _MOST_COMPILERS_A_GPU * len(cards)))
            self.width = width or len(cards) + compilers
            self._runners = _Workers(cards, idle_limit, pinned=True)
            self._compilers = _Workers([cards[0]] * compilers, idle_limit, pinned=False)
        else:  # an estimate does not mind a busy machine, so each worker does both
            self.width = width or min(cores, _MOST_EMULATORS)
            self._runners = self._compilers = _Workers([cards[0]] * self.width, idle_limit, pinned=False)

    def trial(self, order: Order, recipe: Recipe) -> list[Trial]:
        try:
            return [_retried(lambda: self._attempt(order, recipe))]
        except WorkerFailure as error:
            return [jobs.failure(recipe, "timeout" if isinstance(error, WorkerTimeout) else "crashed", error)]

    def final(self, order: Order, *recipes: Recipe) -> list[Trial]:
        """Verifies each once more, alone so that a fault is its own; then times the right ones in turn."""
        trials = {recipe: self.trial(order, recipe)[0] for recipe in recipes}
        right = [recipe for recipe, trial in trials.items() if trial.ok]
        if right and self.hardware.device.is_gpu:
            trials.update(zip(right, _retried(lambda: self._race(order, right)), strict=True))
        return list(trials.values())

    def close(self) -> None:
        """Ends the trials in flight too."""
        self._closed = True
        for worker in (*self._runners.all, *self._compilers.all):
            worker.close()

    def _attempt(self, order: Order, recipe: Recipe) -> Trial:
        with self._compilers.borrow() as (worker, device):
            trial: Trial | None = self._run(
                worker, max(order.time_limit, TIME_LIMIT), jobs.build, recipe, device
            )
        if trial is None:
            with self._runner(order) as (worker, device):
                job = jobs.attempt, order.ticket, recipe, device, order.samples
                trial = self._run(worker, order.time_limit, *job)
        return trial

    def _race(self, order: Order, recipes: Sequence[Recipe]) -> list[Trial]:
        with self._runner(order) as (worker, device):
            job = jobs.race, order.ticket, recipes, device, _FINAL_SAMPLES * order.samples
            return list(self._run(worker, _FINAL_SAMPLES * len(recipes) * order.time_limit, *job))

    @contextlib.contextmanager
    def _runner(self, order: Order) -> Iterator[tuple[Worker, Device]]:
        with self._runners.borrow() as (worker, device):
            if not self._run(worker, _TRANSFER_LIMIT, jobs.holds, order.ticket):
                self._run(worker, _TRANSFER_LIMIT, jobs.hold, order.ticket, order.workload)
            yield worker, device

    def _run(self, worker: Worker, time_limit: float, *job: Any) -> Any:
        if self._closed:
            raise RuntimeError("the run has been stopped")
        return worker.run(*job, time_limit=time_limit)


def _retried(work: Callable[[], T]) -> T:
    """A process may be killed from outside at any point, which is no fault of the configuration."""
    for _ in range(_RETRIES):
        try:
            return work()
        except jobs.WorkloadLost:
            continue
        except RuntimeError as error:
            if "process died" not in str(error):  # a hang or a GPU fault would only happen again
                raise
    return work()


class _Workers:
    """The last one returned is the first lent, so that no process starts while a started one is idle."""

    def __init__(self, cards: Sequence[Device], idle_limit: float | None, pinned: bool) -> None:
        self.all = [Worker(getattr(card, "index", None) if pinned else None, idle_limit) for card in cards]
        self._idle: queue.LifoQueue[tuple[Worker, Device]] = queue.LifoQueue()
        for pair in zip(self.all, cards, strict=True):
            self._idle.put(pair)

    @contextlib.contextmanager
    def borrow(self) -> Iterator[tuple[Worker, Device]]:
        pair = self._idle.get()
        try:
            yield pair
        finally:
            self._idle.put(pair)
