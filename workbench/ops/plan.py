"""A variant's launches for one problem on one device, ready to run again and again."""

import functools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from workbench.emulator.errors import Dim3
from workbench.emulator.run import Run
from workbench.ops.problem import Output, Problem
from workbench.ops.runs import combine
from workbench.ops.variant import Config, Launch, Scratch, TensorMapOf, Variant
from workbench.runtime.arrays import Array, HostArray, to_host
from workbench.runtime.binder import Binder
from workbench.runtime.compiler import Compiled, Source, compile_source
from workbench.runtime.devices import Device, Gpu
from workbench.runtime.loaded import Checks, OnEmulator, OnGpu
from workbench.runtime.shapes import launch_shape
from workbench.runtime.staging import as_bytes, dense_copy
from workbench.runtime.target import Target
from workbench.runtime.tensor_map import TensorMap

POISON = 0xFF  # every byte: a NaN in each floating type
MOST_EMULATED_BYTES = 2**30  # of outputs and scratch, which are allocated before any launch can refuse
MOST_EMULATED_FLOPS = 2**33  # from some seconds to a few minutes, by variant
# A built-in kernel ends, so those limits bound its work. Any other keeps the emulator's own budget.
_BUILT_IN_STEPS = 10**9


@dataclass(frozen=True)
class Choice:
    """Which code to run: a variant, values from its tuning space, and perhaps its source, edited."""

    variant: Variant[Any]
    config: tuple[tuple[str, int], ...] = ()
    source: str | None = None


@dataclass(frozen=True, eq=False)
class Step:
    launch: Launch
    grid: Dim3
    block: Dim3
    shared_bytes: int
    source: Source | None  # None for an empty grid


def steps_of(choice: Choice, problem: Problem, target: Target) -> tuple[Step, ...]:
    """Raises `Unserved`. Nothing is compiled."""
    variant = choice.variant
    launches = variant.plan(problem, target, dict(choice.config))
    config = variant.configure(problem, target, dict(choice.config))
    text = variant.source if choice.source is None else choice.source

    def step(launch: Launch) -> Step:
        grid, block, shared_bytes = launch_shape(launch.grid, launch.block, launch.shared_bytes)
        source = Source(text, launch.kernel, _options(variant, config, launch), variant.path.name)
        return Step(launch, grid, block, shared_bytes, None if 0 in grid else source)

    return tuple(map(step, launches))


def _options(variant: Variant[Any], config: Config, launch: Launch) -> tuple[str, ...]:
    macros = {name: int(v) if isinstance(v, bool) else v for name, v in {**config, **launch.macros}.items()}
    return (*(f"-D{name}={value}" for name, value in sorted(macros.items())), f"-I{variant.path.parent}")


def load(source: Source, device: Device) -> Any:
    return _load(compile_source(source, device.arch, device.is_gpu), source, device)


@functools.lru_cache(maxsize=256)
def _load(compiled: Compiled, source: Source, device: Device) -> OnEmulator | OnGpu:
    binder = Binder(source.name, compiled.names, compiled.types, raw_bits=True)
    return (
        OnGpu(compiled, binder, device) if isinstance(device, Gpu) else OnEmulator(compiled, binder, source)
    )


def resolve(argument: Any, arrays: Mapping[str, Array]) -> Any:
    """A launch's argument as a kernel takes it, with arrays in place of their names."""
    if isinstance(argument, str):
        return arrays[argument]
    if isinstance(argument, Scratch):
        return arrays[argument.name]
    if isinstance(argument, TensorMapOf):
        array = arrays[argument.array]
        return TensorMap(array.reshape(argument.shape or array.shape), argument.box, argument.swizzle)
    if isinstance(argument, tuple | list):
        return tuple(resolve(member, arrays) for member in argument)
    return argument


def scratch_in(arguments: Sequence[Any]) -> Iterator[Scratch]:
    for argument in arguments:
        if isinstance(argument, Scratch):
            yield argument
        elif isinstance(argument, tuple | list):
            yield from scratch_in(argument)


class Plan:
    def __init__(self, choice: Choice, problem: Problem, device: Device) -> None:
        self.choice = choice
        self.steps = steps_of(choice, problem, device.target)
        self.outputs = {
            name: Output(tuple(output.shape), np.dtype(output.dtype), output.tolerance)
            for name, output in problem.outputs().items()
        }
        self.scratch = {
            scratch.name: Output(scratch.shape, np.dtype(scratch.dtype))
            for step in self.steps
            for scratch in scratch_in(step.launch.arguments)
        }


class EmulatorPlan(Plan):
    def __init__(self, choice: Choice, problem: Problem, device: Device) -> None:
        super().__init__(choice, problem, device)
        nbytes = sum(each.nbytes for each in (self.outputs | self.scratch).values())
        if nbytes > MOST_EMULATED_BYTES:
            raise ValueError(
                f"the results take {nbytes:,} bytes, above the emulator's limit of {MOST_EMULATED_BYTES:,}; "
                "use a smaller problem, or a GPU"
            )
        if problem.flops() > MOST_EMULATED_FLOPS:
            raise ValueError(
                f"the problem takes {problem.flops():,} floating-point operations, above the emulator's "
                f"limit of {MOST_EMULATED_FLOPS:,}; use a smaller problem, or a GPU"
            )
        built_in = choice.source is None and choice.variant.path.is_relative_to(Path(__file__).parent)
        self._max_steps = _BUILT_IN_STEPS if built_in else None
        self._loaded: list[OnEmulator | None] = [
            load(step.source, device) if step.source else None for step in self.steps
        ]

    def run(self, inputs: Mapping[str, Array], check: bool) -> dict[str, HostArray]:
        checks = Checks(check, self._max_steps)
        return self._run(inputs, lambda loaded, *launch: loaded.launch(*launch, checks))

    def profile(
        self, inputs: Mapping[str, Array], check: bool, blocks: Sequence[int] | None
    ) -> tuple[dict[str, HostArray], Run]:
        runs = []

        def profile(
            loaded: OnEmulator, grid: Dim3, block: Dim3, args: Sequence[Any], shared_bytes: int
        ) -> None:
            # An op's launches differ in size, so each traces those of the blocks that it has.
            own = None if blocks is None else [each for each in blocks if each < grid[0] * grid[1] * grid[2]]
            runs.append(loaded.profile(grid, block, args, shared_bytes, Checks(check, self._max_steps), own))

        outputs = self._run(inputs, profile)
        return outputs, combine(
            runs, self.choice.variant.name, self.choice.source or self.choice.variant.source
        )

    def _run(self, inputs: Mapping[str, Array], launch: Callable[..., None]) -> dict[str, HostArray]:
        arrays = {name: _read_only(to_host(array)) for name, array in inputs.items()}
        for name, output in (self.outputs | self.scratch).items():
            arrays[name] = np.full(output.nbytes, POISON, np.uint8).view(output.dtype).reshape(output.shape)
        for step, loaded in zip(self.steps, self._loaded, strict=True):
            for name in step.launch.zeroed:
                as_bytes(arrays[name]).fill(0)
            if loaded:
                launch(
                    loaded, step.grid, step.block, resolve(step.launch.arguments, arrays), step.shared_bytes
                )
        return {name: arrays[name] for name in self.outputs}


def _read_only(array: HostArray) -> HostArray:
    """Dense, with memory of its own if it is a slice: inputs that overlap would not each be aligned."""
    owns_all = array.base is None and array.flags.c_contiguous and array.dtype.isnative
    view: HostArray = array.view() if owns_all else dense_copy(array)
    view.flags.writeable = False
    return view
