"""One op on one drawn problem and one device: the launch, the other variants, and the sweep of sizes.

Work comes in steps of one launch each, so that a caller can show progress and stop between them.
"""

import threading
from collections.abc import Iterator
from functools import cache

import numpy as np

from workbench.draw.speed import Recorded, Speeds, Trial
from workbench.emulator.errors import HazardError
from workbench.ops import Arguments, Case, Op, Problem, Verification
from workbench.runtime import Card, Device
from workbench.runtime.worker import WorkerFailure

EMULATED_SIZES = (2**10, 2**13, 2**16)
GPU_SIZES = (2**16, 2**19, 2**22, 2**25)

# A launch from another view would disturb a timing.
_DEVICE_IN_USE = threading.Lock()


@cache
def _sized_problem(op: Op, size: int) -> Problem:
    return _case(op, op.sized(size)).problem


def _case(op: Op, arguments: Arguments) -> Case:
    return op.case(*arguments.args, **arguments.kwargs)


class Experiment:
    def __init__(self, op: Op, arguments: Arguments, device: Device) -> None:
        self.op, self.device = op, device
        self.case = _case(op, arguments)
        self._drawn: dict[str, Trial] = {}
        self._swept: dict[int, dict[str, Trial]] = {}

    def launch(self, variant: str | None) -> Verification:
        """Verify `variant`, or the default one, on the drawn problem. On a GPU, time it too."""
        result, trial = self.attempt(variant)
        self._drawn[result.variant] = trial
        return result

    def attempt(self, variant: str | None, source: str | None = None) -> tuple[Verification, Trial]:
        """As `launch`, but left off the plot. On a GPU, an edited `source` runs in the worker process."""
        with _DEVICE_IN_USE:
            result = self.case.verify(variant, self.device, source=source)
            if result.ok and self.device.is_gpu and all(map(np.size, result.outputs.values())):
                return result, Trial(timing=self.case.time(result.variant, self.device, source=source))
        return result, _trial(result)

    def compare(self) -> Iterator[str]:
        """Try the other variants on the drawn problem. Says what is next before each."""
        return self._try_all(self.case, self._drawn, "")

    def sweep(self) -> Iterator[str]:
        """Try every variant on the op's own problems of rising size."""
        yield from self.compare()
        for size in GPU_SIZES if self.device.is_gpu else EMULATED_SIZES:
            case = _case(self.op, self.op.sized(size))
            yield from self._try_all(case, self._swept.setdefault(size, {}), f" at {size:,} elements")

    def speeds(self, card: Card, recorded: Recorded) -> Speeds:
        # Large problems take a while to make, so they join the roofline only once they are swept.
        sizes = sorted({*EMULATED_SIZES, *self._swept})
        sweep = [(_sized_problem(self.op, size), dict(self._swept.get(size, {}))) for size in sizes]
        gpu = self.device.name if self.device.is_gpu else None
        return Speeds(self.op.variants, self.case.problem, dict(self._drawn), sweep, card, recorded, gpu)

    def _try_all(self, case: Case, trials: dict[str, Trial], where: str) -> Iterator[str]:
        for variant in self.op.variants:
            if variant not in trials:
                yield f"Verifying {variant}{where}"
                trials[variant] = self._try(case, variant)
        if self.device.is_gpu and (right := [name for name, trial in trials.items() if not trial.left_out]):
            yield f"Timing the variants in turn{where}"
            with _DEVICE_IN_USE:
                trials.update(
                    {name: Trial(timing=timing) for name, timing in case.race(right, self.device).items()}
                )

    def _try(self, case: Case, variant: str) -> Trial:
        with _DEVICE_IN_USE:
            try:
                return _trial(case.verify(variant, self.device, blocks=()))
            except (ValueError, HazardError, WorkerFailure) as error:
                return Trial(left_out=str(error).partition("\n")[0])


def _trial(result: Verification) -> Trial:
    if not result.ok:
        return Trial(left_out=f"its output is wrong (error {result.error:.2g})")
    return Trial(counters=result.run.counters if result.run else None)
