"""A plan on a GPU. Arguments are bound once, so that a repeated call only fills in addresses."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np

from workbench.emulator.arguments import Argument, Buffer
from workbench.ops.plan import POISON, Choice, Plan, Step, load, resolve
from workbench.ops.problem import Problem
from workbench.runtime import gpu, timing
from workbench.runtime.arrays import Array, HostArray
from workbench.runtime.devices import Gpu
from workbench.runtime.loaded import OnGpu
from workbench.runtime.staging import address, dense_copy

_ALIGNMENT = 16
_TABLE_BYTES = 16384  # a NumPy input up to this size, such as a list of offsets, is uploaded only once


class _BoundStep:
    def __init__(self, step: Step, loaded: OnGpu, stand_ins: Mapping[str, HostArray]) -> None:
        loaded.function.allow_shared(step.shared_bytes)
        self._loaded, self._step = loaded, step
        self._names = {address(array): name for name, array in stand_ins.items()}
        self._tables: dict[int, Array] = {}
        self._values: list[Any] = []
        self._pointers: list[tuple[int, str]] = []
        self._composites: list[tuple[int, Argument]] = []  # tensor maps, and structs that hold pointers
        self._by_buffer: dict[int, str] = {}
        self._arguments = loaded.binder.bind(resolve(step.launch.arguments, stand_ins), lambda array: array)
        for buffer in gpu.buffers_in(self._arguments):
            if name := self._names.get(address(buffer.array)):
                self._by_buffer[id(buffer)] = name
            else:
                self._tables[id(buffer)] = gpu.upload_once(dense_copy(buffer.array).tobytes(), loaded.device)
        for index, argument in enumerate(self._arguments):
            named = [self._by_buffer[id(b)] for b in gpu.buffers_in([argument]) if id(b) in self._by_buffer]
            self._values.append(None if named else gpu.encode(argument, lambda b: self._tables[id(b)]))
            if named and isinstance(argument, Buffer):
                self._pointers.append((index, named[0]))
            elif named:
                self._composites.append((index, argument))

    def __call__(self, arrays: Mapping[str, Array]) -> None:
        values = self._values.copy()
        for index, name in self._pointers:
            values[index] = arrays[name]
        for index, argument in self._composites:
            values[index] = gpu.encode(argument, functools.partial(self._find, arrays))
        self._loaded.function.call(self._step.grid, self._step.block, values, self._step.shared_bytes)

    def _find(self, arrays: Mapping[str, Array], buffer: Buffer) -> Array:
        name = self._by_buffer.get(id(buffer))
        return self._tables[id(buffer)] if name is None else arrays[name]


class GpuPlan(Plan):
    """Work goes to CuPy's current stream. Nothing waits for it, unless the host wants the results."""

    def __init__(self, choice: Choice, problem: Problem, device: Gpu, inputs: Mapping[str, Array]) -> None:
        super().__init__(choice, problem, device)
        self.device = device
        # Binding needs shapes and dtypes, but no data. A stand-in is known by its one element's address.
        stand_ins = {
            name: np.broadcast_to(np.empty(1, _native(like.dtype))[0, ...], like.shape)
            for name, like in {**inputs, **self.outputs, **self.scratch}.items()
        }
        with gpu.current(device):
            self._bound = [
                (step.launch.zeroed, step.source and _BoundStep(step, load(step.source, device), stand_ins))
                for step in self.steps
            ]

    def run(self, inputs: Mapping[str, Array], out: Mapping[str, Array]) -> dict[str, Array]:
        """CuPy results. Those of `out` are written in place where the kernels can do that."""
        with gpu.current(self.device):
            arrays, temporary = self._place(inputs)
            results = {}
            for name, output in self.outputs.items():
                result = out.get(name)
                if result is None or not self._can_write(name, result, arrays):
                    temporary = temporary or result is not None
                    result = gpu.cupy().empty(output.shape, output.dtype)
                results[name] = arrays[name] = result
            for name, scratch in self.scratch.items():
                arrays[name] = gpu.cupy().empty(scratch.nbytes, np.uint8)
            self._enqueue(arrays)
            if temporary or self.scratch:
                gpu.keep_if_captured(arrays)
        return results

    def run_to_host(self, inputs: Mapping[str, Array], poisoned: bool = False) -> dict[str, HostArray]:
        with gpu.current(self.device):
            arrays = self._place(inputs)[0] | self._allocate(poisoned)
            self._enqueue(arrays)
            return {name: gpu.download(arrays[name], o.shape, o.dtype) for name, o in self.outputs.items()}

    def candidate(self, inputs: Mapping[str, Array]) -> timing.Candidate:
        """The same call on as many sets of buffers as it takes to keep the L2 cold."""
        with gpu.current(self.device):
            placed = self._place(inputs)[0]
            nbytes = sum(each.nbytes for each in (*placed.values(), *self.outputs.values()))
            sets = [
                {name: array.copy() for name, array in placed.items()} | self._allocate(poisoned=False)
                for _ in range(timing.copies_needed(nbytes, self.device))
            ]
        return timing.Candidate([functools.partial(self._enqueue, arrays) for arrays in sets], nbytes)

    def _place(self, inputs: Mapping[str, Array]) -> tuple[dict[str, Array], bool]:
        """The inputs dense, aligned and on the card, and whether that took any copy."""
        arrays, copied = {}, False
        for name, array in inputs.items():
            placed = array
            if isinstance(array, np.ndarray):
                dense = array if array.flags.c_contiguous and array.dtype.isnative else dense_copy(array)
                small = dense.nbytes <= _TABLE_BYTES
                placed = gpu.upload_once(dense.tobytes(), self.device) if small else gpu.upload(dense)
            else:
                gpu.check_residence(name, array, self.device)
                if not array.flags.c_contiguous or array.data.ptr % _ALIGNMENT:
                    placed = dense_copy(array)
            arrays[name] = placed
            copied = copied or placed is not array
        return arrays, copied

    def _can_write(self, name: str, result: Array, others: Mapping[str, Array]) -> bool:
        if isinstance(result, np.ndarray):
            return False
        gpu.check_residence(name, result, self.device)
        start = result.data.ptr
        if start % _ALIGNMENT or not result.flags.c_contiguous:
            return False
        end = start + result.nbytes
        for other in others.values():
            pointer = other.data.ptr
            if pointer < end and start < pointer + other.nbytes:
                return False
        return True

    def _allocate(self, poisoned: bool) -> dict[str, Array]:
        arrays = {
            name: gpu.cupy().empty(o.nbytes, np.uint8) for name, o in (self.outputs | self.scratch).items()
        }
        if poisoned:
            for array in arrays.values():
                _fill(array, POISON)
        return arrays

    def _enqueue(self, arrays: Mapping[str, Array]) -> None:
        for zeroed, bound in self._bound:
            for name in zeroed:
                _fill(arrays[name], 0)
            if bound:
                bound(arrays)


def _fill(array: Array, byte: int) -> None:
    array.data.memset_async(byte, array.nbytes)


def _native(dtype: Any) -> Any:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
