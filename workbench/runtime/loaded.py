"""A kernel made ready for one device: its binder, and the code that the device runs."""

import contextlib
import re
from collections.abc import Callable, Sequence, Sized
from dataclasses import dataclass
from typing import Any

from workbench import emulator
from workbench.emulator.arguments import Argument
from workbench.emulator.errors import Dim3
from workbench.emulator.run import Launched, Run
from workbench.runtime import gpu, timing
from workbench.runtime.arrays import Array
from workbench.runtime.binder import Binder
from workbench.runtime.compiler import Compiled, Source
from workbench.runtime.devices import Gpu
from workbench.runtime.overlaps import refusing_unseen_writes
from workbench.runtime.profiles import Profile, Replay, is_whole
from workbench.runtime.staging import Staging


@dataclass(frozen=True)
class Checks:
    """What the emulator is asked for. A GPU ignores it."""

    check: bool = True
    max_steps: int | None = None


def _guard(arguments: Sequence[Argument], staging: Staging) -> contextlib.AbstractContextManager[None]:
    if not staging.arrays:
        return contextlib.nullcontext()
    return refusing_unseen_writes(gpu.buffers_in(arguments), staging)


class Loaded:
    def __init__(self, compiled: Compiled, binder: Binder) -> None:
        self.compiled = compiled
        self.binder = binder

    def variable_symbol(self, name: str) -> str:
        *scopes, last = name.replace(" ", "").split("::")
        mangled = "".join(f"{len(part)}{part}" for part in scopes) + f"L?{len(last)}{last}"
        declared = re.findall(
            r"^(?:\.\w+ )?\.(?:const|global) .*? ([\w$]+)(?:\[\d+\])?(?: = |;)", self.compiled.ptx, re.M
        )
        for symbol in declared:
            if symbol == name or re.fullmatch(rf"_ZN?(?:\d+_INTERNAL_\w+)?{mangled}E?", symbol):
                return str(symbol)
        raise ValueError(
            f"no __device__ or __constant__ variable {name!r} is in the compiled code; is it ever used?"
        )


class OnEmulator(Loaded):
    def __init__(self, compiled: Compiled, binder: Binder, source: Source | None) -> None:
        super().__init__(compiled, binder)
        self._source = source
        self._text = source.text if source else compiled.ptx
        text, filename = (source.text, source.filename) if source else (None, None)
        self.program = emulator.load(compiled.ptx, compiled.symbol, text, filename)

    def launch(self, grid: Dim3, block: Dim3, args: Sequence[Any], shared_bytes: int, checks: Checks) -> None:
        staging = Staging(to_host=True)
        arguments = self.binder.bind(args, staging.place)
        if 0 not in grid:
            with _guard(arguments, staging):
                self.program.launch(grid, block, arguments, shared_bytes, checks.check, checks.max_steps)
            staging.write_back()

    def profile(
        self,
        grid: Dim3,
        block: Dim3,
        args: Sequence[Any],
        shared_bytes: int,
        checks: Checks,
        blocks: Sequence[int] | None,
    ) -> Run:
        staging = Staging(to_host=True)
        arguments = self.binder.bind(args, staging.place)
        if 0 in grid:
            return Run(
                Launched(self.binder.kernel, self._text, self.compiled.ptx, grid, block, shared_bytes, ())
            )
        counts_only = isinstance(blocks, Sized) and not len(blocks)
        replay = None if counts_only else Replay.of(self.program, arguments, shared_bytes, checks.max_steps)
        with _guard(arguments, staging):
            run = self.program.profile(
                grid, block, arguments, shared_bytes, checks.check, checks.max_steps, blocks
            )
        staging.write_back()
        return Profile(**vars(run), source=self._source, replay=None if is_whole(run) else replay)

    def variable(self, name: str, size: int) -> Array:
        return self.program.variables[self.variable_symbol(name)][:size]


class OnGpu(Loaded):
    def __init__(self, compiled: Compiled, binder: Binder, device: Gpu) -> None:
        super().__init__(compiled, binder)
        self.device = device
        with gpu.current(device):  # given only PTX, the driver assembles it
            self.function = gpu.Function(compiled.cubin or compiled.ptx.encode(), compiled.symbol, device)

    def launch(self, grid: Dim3, block: Dim3, args: Sequence[Any], shared_bytes: int, checks: Checks) -> None:
        with gpu.current(self.device):
            staging = Staging(to_host=False)
            arguments = self.binder.bind(args, staging.place)
            if 0 not in grid:  # CuPy would make it 1
                with _guard(arguments, staging):
                    self.function.launch(grid, block, arguments, shared_bytes)
                staging.write_back()
                if copies := staging.arrays:
                    gpu.keep_if_captured(copies)

    def candidate(self, grid: Dim3, block: Dim3, args: Sequence[Any], shared_bytes: int) -> timing.Candidate:
        def on_copies() -> Callable[[], object]:
            mirror = gpu.Mirror(buffers, self.device, private=True)
            values = [gpu.encode(argument, mirror) for argument in arguments]
            # A struct or tensor map holds bare addresses, so the call keeps its mirror alive.
            return lambda _=mirror: self.function.call(grid, block, values, shared_bytes)  # type: ignore[misc]

        with gpu.current(self.device):
            self.function.allow_shared(shared_bytes)
            arguments = self.binder.bind(args, Staging(to_host=False).place)
            buffers = list(gpu.buffers_in(arguments))
            nbytes = sum({id(buffer.array): buffer.array.nbytes for buffer in buffers}.values())
            copies = timing.copies_needed(nbytes, self.device)
            return timing.Candidate([on_copies() for _ in range(copies)], nbytes)

    def variable(self, name: str, size: int) -> Array:
        return self.function.variable(self.variable_symbol(name), size)
