"""A CUDA kernel that runs on either device.

>>> scale = Kernel("__global__ void scale(float* x, float by) { x[threadIdx.x] *= by; }", "scale")
>>> x = np.arange(4, dtype=np.float32)
>>> scale(1, 4, (x, 10))
>>> x
array([ 0., 10., 20., 30.], dtype=float32)
"""

import math
import os
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np

from workbench import emulator
from workbench.emulator.errors import Dim3
from workbench.emulator.run import Run
from workbench.runtime import machine_code, timing
from workbench.runtime.arrays import HostArray, to_host
from workbench.runtime.binder import Binder
from workbench.runtime.cards import MAX_REGISTERS_PER_THREAD, Card, Occupancy, find_card, most_threads
from workbench.runtime.compiler import Compiled, Source, compile_source, variable_type
from workbench.runtime.ctype import CType, from_ptx_type
from workbench.runtime.devices import (
    Device,
    DeviceChoice,
    Emulator,
    Gpu,
    choose_device,
    require_emulator,
    require_gpu,
    why_no_gpu,
)
from workbench.runtime.loaded import Checks, OnEmulator, OnGpu
from workbench.runtime.shapes import launch_shape
from workbench.runtime.source_text import kernel_names
from workbench.runtime.target import Target, normalise_arch
from workbench.runtime.variables import pack_variable, unpack_variable

Extents: TypeAlias = int | Sequence[int]

_DEFAULT_CHECKS = Checks()


class Kernel:
    """One `__global__` function of some CUDA source. It compiles at once, so errors show here.

    `name` is written as in C++ ("scale", "demo::scale<float, 4>"), and may be left out if there is only one.
    `options` go to NVRTC. `arch` defaults to the card's, and to sm_90a on the emulator.
    """

    def __init__(
        self,
        source: str,
        name: str | None = None,
        options: Iterable[str] | str = (),
        arch: str | None = None,
        *,
        filename: str = "kernel.cu",
    ) -> None:
        if not isinstance(source, str):
            raise TypeError(f"source must be CUDA text, not a {type(source).__name__}; see Kernel.from_file")
        flags = tuple(options.split() if isinstance(options, str) else options)
        if not all(isinstance(flag, str) for flag in flags):
            raise TypeError(f"options must be strings such as '-DTILE=16', not {flags!r}")
        for flag in flags:
            if re.match(r"--?(arch|gpu-architecture|gencode)\b", flag):
                raise ValueError(f"pass the architecture as arch='sm_80', not as the option {flag!r}")
        text = source.removeprefix("\ufeff")
        self.cuda: Source | None = Source(text, kernel_name(text, name), flags, filename)  # None for PTX
        self._start(text, self.cuda.name, arch)
        self.compiled()

    def _start(self, source: str, name: str, arch: str | None) -> None:
        self.source = source
        self.name = name
        self.arch = None if arch is None else normalise_arch(arch)
        self._compiled: dict[tuple[str, bool], Compiled] = {}
        self._registers: dict[str, int] = {}
        self._loaded: dict[Device, OnEmulator | OnGpu] = {}

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        name: str | None = None,
        options: Iterable[str] = (),
        arch: str | None = None,
    ) -> Self:
        """`#include "x.cuh"` looks beside the file."""
        file = Path(path).expanduser().resolve()
        flags = (*(options.split() if isinstance(options, str) else options), f"-I{file.parent}")
        return cls(file.read_text(encoding="utf-8", errors="replace"), name, flags, arch, filename=file.name)

    @classmethod
    def from_ptx(cls, text: str, name: str | None = None) -> Self:
        """A kernel from PTX. That has no pointer types, so the dtypes of arrays go unchecked."""
        if not isinstance(text, str):
            raise TypeError(f"text must be PTX as a str, not a {type(text).__name__}")
        symbol = emulator.read_signature(text, name).name
        target = re.search(r"^\s*\.target\s+(sm_(?:[7-9]\d|\d{3})[af]?)", text, re.M)
        kernel = cls.__new__(cls)
        kernel.cuda = None
        kernel._start(text, symbol, target[1] if target else None)
        return kernel

    def __call__(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        device: DeviceChoice = None,
        check: bool = True,
        max_steps: int | None = None,
    ) -> None:
        """Launches the kernel, which writes to its arrays in place. Scalars take their parameters' types.

        On the emulator, `check=False` turns the hazard checks off, and `max_steps` sets the step budget.
        """
        blocks, threads, shared_bytes = launch_shape(grid, block, shared_mem)
        checks = _DEFAULT_CHECKS if check and max_steps is None else Checks(check, max_steps)
        chosen = choose_device(device, args if isinstance(args, tuple | list) else ())
        self._check_registers(threads, chosen)
        self._load(chosen).launch(blocks, threads, args, shared_bytes, checks)

    def profile(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        device: DeviceChoice = None,
        check: bool = True,
        max_steps: int | None = None,
        blocks: Sequence[int] | None = None,
    ) -> Run:
        """Launches on the emulator, counting for every block, and tracing those numbered in `blocks`."""
        extents, threads, shared_bytes = launch_shape(grid, block, shared_mem)
        loaded = self._load(chosen := require_emulator(device))
        self._check_registers(threads, chosen)
        assert isinstance(loaded, OnEmulator)
        return loaded.profile(extents, threads, args, shared_bytes, Checks(check, max_steps), blocks)

    def time(
        self,
        grid: Extents,
        block: Extents,
        args: Sequence[Any],
        shared_mem: int = 0,
        *,
        device: DeviceChoice = None,
        samples: int = timing.SAMPLES,
    ) -> timing.Timing:
        """The median and quartiles on a GPU. It runs on copies, so the arrays are left as they were."""
        card = require_gpu(device, args)
        candidate = self.candidate(grid, block, args, shared_mem, card)
        return timing.measure({self.name: candidate}, card, samples)[self.name]

    def candidate(
        self, grid: Extents, block: Extents, args: Sequence[Any], shared_mem: int, card: Gpu
    ) -> timing.Candidate:
        """This launch on rotating copies of its arrays, for `timing.measure` to race against others."""
        blocks, threads, shared_bytes = launch_shape(grid, block, shared_mem)
        if 0 in blocks:
            raise ValueError(f"grid {grid!r} is empty, so there is nothing to time")
        loaded = self._load(card)
        assert isinstance(loaded, OnGpu)
        return loaded.candidate(blocks, threads, args, shared_bytes)

    def write(self, variable: str, values: Any, *, device: DeviceChoice = None) -> None:
        """Sets a `__constant__` or `__device__` variable, for later launches on that device.

        With no `device` it is set on the emulator too, so that a profile sees the same values.
        """
        chosen = choose_device(device)
        for each in {chosen, Emulator()} if device is None else {chosen}:
            data = pack_variable(variable, self._variable_type(variable, each), values)
            target = self._load(each).variable(variable, data.size)
            target.set(data) if each.is_gpu else np.copyto(target, data)

    def read(self, variable: str, *, device: DeviceChoice = None) -> HostArray:
        """A copy of a `__constant__` or `__device__` variable, with its C++ shape and type."""
        chosen = choose_device(device)
        ctype = self._variable_type(variable, chosen)
        return unpack_variable(ctype, to_host(self._load(chosen).variable(variable, ctype.size)))

    @property
    def ptx(self) -> str:
        return self.compiled().ptx

    @property
    def signature(self) -> str:
        return self.binder(self.compiled()).signature

    def cubin(self, arch: str | None = None) -> bytes:
        return self._assembled(arch).cubin

    def resources(self, arch: str | None = None) -> machine_code.Resources:
        """The assembler's report: registers, spills and shared bytes. It needs no GPU."""
        return machine_code.resources(self._assembled(arch))

    def sass(self, arch: str | None = None) -> tuple[machine_code.SassInstruction, ...]:
        """The machine instructions, each with its line of the source."""
        return machine_code.disassemble(self._assembled(arch), self.cuda_source().filename)

    def occupancy(self, block: Extents, shared_mem: int = 0, card: str | Card = "H100") -> Occupancy:
        """How many such blocks one SM of `card` holds, and what limits that."""
        _, threads, dynamic = launch_shape(1, block, shared_mem)
        chosen = find_card(card)
        used = self.resources(chosen.arch)
        return chosen.occupancy(math.prod(threads), used.registers, used.shared_bytes + dynamic)

    def compiled(self, arch: str | None = None, cubin: bool | None = None) -> Compiled:
        """The code for `arch`; by default, that which a launch would use."""
        if self.cuda is None:
            return Compiled(self.source, b"", self.name, "", "", ())
        on_card = why_no_gpu() is None and choose_device()
        default = on_card.arch if on_card else Target.arch
        arch = self.arch or default if arch is None else normalise_arch(arch)
        key = arch, isinstance(on_card, Gpu) if cubin is None else cubin
        if key not in self._compiled:
            self._compiled[key] = compile_source(self.cuda, *key)
        return self._compiled[key]

    def __repr__(self) -> str:
        return f"<Kernel {self.signature}>"

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_loaded": {}}

    def cuda_source(self) -> Source:
        if self.cuda is None:
            raise ValueError(f"{self.name} was made from PTX, and this needs its CUDA source")
        return self.cuda

    def _assembled(self, arch: str | None) -> Compiled:
        self.cuda_source()
        return self.compiled(arch, cubin=True)

    def _check_registers(self, block: Dim3, device: Device) -> None:
        """PTX has no limit on registers, so only the assembler can tell that a large block will not fit."""
        threads, arch = math.prod(block), self.arch or device.arch
        if self.cuda is not None and threads > most_threads(MAX_REGISTERS_PER_THREAD):
            if arch not in self._registers:
                self._registers[arch] = self.resources(arch).registers
            if threads > (most := most_threads(self._registers[arch])):
                raise ValueError(
                    f"{self.name} uses {self._registers[arch]} registers a thread, so a block holds {most} "
                    f"threads, not {threads}; use a smaller block, or add __launch_bounds__({threads})"
                )

    def _variable_type(self, variable: str, device: Device) -> CType:
        self._load(device).variable_symbol(variable)
        return variable_type(self.cuda_source(), self.arch or device.arch, variable)

    def binder(self, compiled: Compiled) -> Binder:
        if self.cuda is not None:
            return Binder(self.name, compiled.names, compiled.types)
        parameters = emulator.read_signature(compiled.ptx, self.name).parameters
        types = [from_ptx_type(parameter.type.lstrip("."), parameter.size) for parameter in parameters]
        return Binder(self.name, [parameter.name for parameter in parameters], types)

    def _load(self, device: Device) -> OnEmulator | OnGpu:
        loaded = self._loaded.get(device)
        if loaded is None:
            compiled = self.compiled(self.arch or device.arch, device.is_gpu)
            binder = self.binder(compiled)
            loaded = (
                OnGpu(compiled, binder, device)
                if isinstance(device, Gpu)
                else OnEmulator(compiled, binder, self.cuda)
            )
            self._loaded[device] = loaded
        return loaded


def kernel_name(source: str, name: str | None) -> str:
    if name is None:
        names = kernel_names(source)
        if len(names) != 1:
            raise ValueError(
                f"say which kernel to use; the __global__ functions are: {', '.join(names) or 'none'}"
            )
        return names[0]
    if not isinstance(name, str) or not re.fullmatch(r"[\w:]+\s*(<.*>)?", name.strip()):
        raise ValueError(
            f"name must be a kernel's name, such as 'scale' or 'demo::scale<float, 4>', not {name!r}"
        )
    return name.strip()
