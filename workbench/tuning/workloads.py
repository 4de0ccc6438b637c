"""What a worker is sent. All of it is plain data: the user's functions are called in their own process.

A workload (arrays, and the right answer) travels once. A recipe (code and launches) comes with each trial.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.emulator.run import Run
from workbench.ops.comparison import error_of
from workbench.ops.gpu_plan import GpuPlan
from workbench.ops.plan import POISON, Choice, EmulatorPlan, Step, resolve
from workbench.ops.problem import Output, Problem
from workbench.ops.variant import Variant
from workbench.runtime import timing
from workbench.runtime.arrays import HostArray
from workbench.runtime.compiler import Compiled, compile_source
from workbench.runtime.devices import Device, Gpu
from workbench.runtime.kernel import Kernel
from workbench.runtime.staging import as_bytes
from workbench.tuning.pointers import pointer_use
from workbench.tuning.trial import Config

_WORST_ELEMENT = 20  # tolerances, of the largest value: a norm can hide one bad element among millions


@dataclass(frozen=True, eq=False)
class Recipe:
    """One configuration's launches. If `is_ptx`, the text of their sources is PTX."""

    config: Config
    steps: tuple[Step, ...]
    arch: str
    is_ptx: bool = False

    @property
    def launched(self) -> list[Step]:
        return [step for step in self.steps if step.source]

    def compiled(self, step: Step, cubin: bool) -> Compiled:
        assert step.source is not None
        if self.is_ptx:
            return Compiled(step.source.text, b"", step.source.name, "", "", ())
        return compile_source(step.source, self.arch, cubin)

    def kernel(self) -> Kernel:
        """That of the only launch, with variables of its own."""
        source = self.steps[0].source
        assert source is not None
        if self.is_ptx:
            return Kernel.from_ptx(source.text, source.name)
        return Kernel(source.text, source.name, source.options, self.arch, filename=source.filename)


@dataclass(frozen=True, eq=False)
class Workload(ABC):
    arrays: Mapping[str, HostArray]
    expected: Mapping[str, HostArray]
    outputs: Mapping[str, Output]

    @abstractmethod
    def verify(self, recipe: Recipe, device: Device) -> tuple[str, list[Run]]:
        """What is wrong with the outputs ("" if nothing) and, on the emulator, each launch's counters."""

    @abstractmethod
    def candidate(self, recipe: Recipe, device: Gpu) -> timing.Candidate: ...

    def mistake(self, name: str, values: HostArray) -> str:
        tolerance = self.outputs[name].tolerance
        error = error_of(values, self.expected[name], tolerance)
        if error <= tolerance:
            return ""
        if tolerance:
            return f"{name} has a relative error of {error:.2g}, against {tolerance:g} allowed"
        return f"{round(error * values.size):,} of the {values.size:,} elements of {name} differ"


@dataclass(frozen=True, eq=False)
class OpWorkload(Workload):
    def verify(self, recipe: Recipe, device: Device) -> tuple[str, list[Run]]:
        runs: list[Run] = []
        if isinstance(device, Gpu):
            outputs = GpuPlan(*self._planned(recipe), device, self.arrays).run_to_host(self.arrays, True)
        else:
            outputs, run = EmulatorPlan(*self._planned(recipe), device).profile(self.arrays, True, ())
            runs = list(getattr(run, "parts", [run]))
        return "; ".join(filter(None, map(self.mistake, outputs, outputs.values()))), runs

    def candidate(self, recipe: Recipe, device: Gpu) -> timing.Candidate:
        return GpuPlan(*self._planned(recipe), device, self.arrays).candidate(self.arrays)

    def _planned(self, recipe: Recipe) -> tuple[Choice, Problem]:
        """A variant that makes the recipe's launches. The op itself may live in a notebook."""
        source, launches = recipe.launched[0].source, [step.launch for step in recipe.steps]
        assert source is not None
        path = Path(source.options[-1].removeprefix("-I"), source.filename)
        return Choice(Variant(path.stem, "", path, lambda *_: launches), (), source.text), _Outputs(
            self.outputs
        )


class _Outputs(Problem):
    """All that a plan asks of its problem, once the launches are known."""

    def __init__(self, outputs: Mapping[str, Output]) -> None:
        self._outputs = outputs

    def outputs(self) -> Mapping[str, Output]:
        return self._outputs

    def reference(self, *args: Any, **inputs: Any) -> HostArray:
        raise NotImplementedError

    def bytes_moved(self) -> int:
        raise NotImplementedError


@dataclass(frozen=True, eq=False)
class KernelWorkload(Workload):
    in_place: frozenset[str] = frozenset()  # outputs that always start from the user's values
    variables: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def verify(self, recipe: Recipe, device: Device) -> tuple[str, list[Run]]:
        (step,), kernel = recipe.steps, self._kernel(recipe, device)
        poison = {name: poisoned(self.arrays[name], self.expected[name]) for name in self._to_poison(recipe)}
        arrays = {name: array.copy() for name, array in {**self.arrays, **poison}.items()}
        launch = step.grid, step.block, resolve(step.launch.arguments, arrays), step.shared_bytes
        runs = []
        if device.is_gpu:
            kernel(*launch, device=device)
        else:
            runs = [kernel.profile(*launch, device=device, blocks=())]
        mistakes = [
            mistake + (_unwritten(name, arrays[name], poison[name]) if name in poison else "")
            for name in self.outputs
            if (mistake := self.mistake(name, arrays[name]))
        ]
        return "; ".join(mistakes), runs

    def candidate(self, recipe: Recipe, device: Gpu) -> timing.Candidate:
        (step,), kernel = recipe.steps, self._kernel(recipe, device)
        arguments = resolve(step.launch.arguments, self.arrays)
        return kernel.candidate(step.grid, step.block, arguments, step.shared_bytes, device)

    def mistake(self, name: str, values: HostArray) -> str:
        tolerance, expected = self.outputs[name].tolerance, self.expected[name]
        if values.dtype.kind == "c":
            values = values.view(values.real.dtype)
        if (mistake := super().mistake(name, values)) or not tolerance or not values.size:
            return mistake
        finite = np.isfinite(values)
        exact = np.where(finite, expected.astype(np.float64), 0)
        errors = np.abs(np.where(finite, values.astype(np.float64), 0) - exact)
        if errors.max() <= _WORST_ELEMENT * tolerance * np.abs(exact).max():
            return ""
        worst = tuple(map(int, np.unravel_index(errors.argmax(), errors.shape)))
        return f"{name}{list(worst)} is {float(values[worst]):g}, and should be {exact[worst]:g}"

    def _kernel(self, recipe: Recipe, device: Device) -> Kernel:
        kernel = recipe.kernel()
        for name, values in self.variables.items():
            kernel.write(name, values, device=device)
        return kernel

    def _to_poison(self, recipe: Recipe) -> list[str]:
        """The outputs that this code never reads, and those that hold the answer before it starts."""
        (step,) = recipe.steps
        compiled = recipe.compiled(step, cubin=True)
        read = [step.launch.arguments[at] for at in pointer_use(compiled.ptx, compiled.symbol).read]
        names = {getattr(argument, "array", argument) for argument in read if _is_named(argument)}
        return [
            name
            for name in self.outputs.keys() - self.in_place
            if name not in names or not self.mistake(name, self.arrays[name])
        ]


def _is_named(argument: Any) -> bool:
    return isinstance(getattr(argument, "array", argument), str)


def poisoned(like: HostArray, expected: HostArray) -> HostArray:
    """An array in which no element is right: NaNs, or for integers the complement of the answer."""
    if like.dtype.kind in "iub":
        return np.array(np.invert(expected.astype(like.dtype)), order="C")
    return np.full(like.nbytes, POISON, np.uint8).view(like.dtype).reshape(like.shape)


def _unwritten(name: str, values: HostArray, poison: HostArray) -> str:
    count = (as_bytes(values) == as_bytes(poison)).reshape(values.size, -1).all(axis=1).sum()
    advice = f"if they should keep their values, pass in_place={name!r}"
    return f" ({count:,} of its {values.size:,} elements were never written; {advice})" if count else ""
