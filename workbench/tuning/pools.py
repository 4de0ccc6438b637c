"""Where trials run: on this machine's workers, or on those of each process of an executor."""

import contextlib
import functools
import os
import threading
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from typing import Any, Literal, TypeAlias

from workbench.runtime.devices import Device, DeviceChoice
from workbench.tuning.machine import Hardware, Machine, Order, local_devices
from workbench.tuning.trial import Trial
from workbench.tuning.workloads import Recipe

Task: TypeAlias = Literal["trial", "final"]

POLL_SECONDS = 0.05
_MOST_LOSSES = 8  # of one task, before the executor is given up
_IDLE_LIMIT = 60.0  # an executor's workers outlive the run, and then give their GPU memory back
_DEFAULT_WIDTH = 4


class Pool(ABC):
    """Threads that each see one task through."""

    def __init__(self, width: int) -> None:
        self.width = width
        self._threads = ThreadPoolExecutor(width, "workbench-tuning")
        self._futures: set[Future[list[Trial]]] = set()
        self._closed = False

    def submit(self, task: Task, order: Order, *recipes: Recipe) -> Future[list[Trial]]:
        future = self._threads.submit(self._perform, task, order, recipes)
        self._futures = {each for each in self._futures if not each.done()} | {future}
        return future

    def close(self) -> None:
        self._closed = True
        self._interrupt()
        while wait(self._futures, POLL_SECONDS).not_done:  # a thread may just have been starting a worker
            self._interrupt()
        self._threads.shutdown()

    @abstractmethod
    def _perform(self, task: Task, order: Order, recipes: Sequence[Recipe]) -> list[Trial]: ...

    @abstractmethod
    def _interrupt(self) -> None: ...


class LocalPool(Pool):
    def __init__(self, cards: Sequence[Device], width: int | None) -> None:
        self._machine = Machine(cards, width)
        super().__init__(self._machine.width)

    def _perform(self, task: Task, order: Order, recipes: Sequence[Recipe]) -> list[Trial]:
        return list(getattr(self._machine, task)(order, *recipes))

    def _interrupt(self) -> None:
        self._machine.close()


class ExecutorPool(Pool):
    """A task that the executor loses, or that lands on another kind of card, is sent again."""

    def __init__(self, executor: Executor, choice: DeviceChoice, width: int | None) -> None:
        super().__init__(width or _DEFAULT_WIDTH)
        self._executor, self._choice = executor, choice
        self._sent: set[Future[Any]] = set()

    def _perform(self, task: Task, order: Order, recipes: Sequence[Recipe]) -> list[Trial]:
        sent, losses = replace(order, workload=b""), 0
        while True:
            try:
                trials = self._send(task, sent, recipes)
            except Exception as error:
                losses += 1
                if self._closed or losses == _MOST_LOSSES:
                    raise RuntimeError(f"the executor could not run a trial: {error}") from error
                time.sleep(POLL_SECONDS * losses)
                continue
            if trials is not None:
                return trials
            sent = order

    def _send(self, task: Task, order: Order, recipes: Sequence[Recipe]) -> list[Trial] | None:
        future = self._executor.submit(_perform_here, self._choice, task, order, recipes)
        self._sent.add(future)
        while not self._closed and not future.done():
            wait([future], POLL_SECONDS)
        trials = future.result(timeout=0)
        self._sent.discard(future)
        return trials

    def _interrupt(self) -> None:
        for future in list(self._sent):
            future.cancel()


def hardware_here(choice: DeviceChoice) -> Hardware:
    return Hardware.of(local_devices(choice)[0])


_lock = threading.Lock()
_last_order: dict[str, Order] = {}


@functools.cache
def _machine_here(choice: DeviceChoice, process: int) -> Machine:
    """A forked process cannot use its parent's workers, so each has its own."""
    return Machine(local_devices(choice), None, _IDLE_LIMIT)


def _perform_here(
    choice: DeviceChoice, task: Task, order: Order, recipes: Sequence[Recipe]
) -> list[Trial] | None:
    """Runs in the executor. None asks for the order again, with its workload."""
    with _lock:
        machine = _machine_here(choice, os.getpid())
        if machine.hardware != order.hardware:
            raise RuntimeError(
                f"the run is for {order.hardware}, and a worker has {machine.hardware}. "
                "Their times cannot be mixed; give an executor of one kind"
            )
        if order.workload:
            _last_order.clear()
            _last_order[order.ticket] = order
        whole = _last_order.get(order.ticket)
    return None if whole is None else list(getattr(machine, task)(whole, *recipes))


@contextlib.contextmanager
def dask_executor(address: str, choice: DeviceChoice, card: str = "") -> Iterator[tuple[Executor, int]]:
    """The scheduler's workers with the commonest kind of card whose name has `card`, and their threads."""
    try:
        from distributed import Client
    except ImportError:
        raise ValueError("a scheduler needs Dask: pip install 'tile-workbench[cluster]'") from None
    client: Any = Client
    with client(address.strip(), timeout=10, set_as_default=False) as client:
        client.wait_for_workers(1, timeout=30)
        found, threads = client.run(hardware_here, choice), client.nthreads()
        kinds = Counter(each for each in found.values() if card.strip().lower() in each.card.lower())
        if not kinds:
            names = ", ".join(sorted({each.card for each in found.values()}))
            raise ValueError(f"no worker has a card named {card!r}; they have {names}")
        kind = max(kinds, key=lambda each: (each.device.is_gpu, kinds[each], str(each)))
        chosen = [worker for worker, each in found.items() if each == kind]
        # With no list, workers that join or restart later are used too.
        executor = client.get_executor(pure=False, workers=chosen if len(chosen) < len(found) else None)
        yield executor, sum(threads.get(worker, 1) for worker in chosen)
