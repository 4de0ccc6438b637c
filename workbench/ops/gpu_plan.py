"""A plan on a GPU. Arguments are bound once, so that a repeated call only fills in addresses."""

import functools
from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np

from workbench.emulator.arguments import Argument, Buffer
from workbench.ops.plan import POISON, Choice, Plan, Step, load, resolve
from workbench.ops.problem import Problem
from workbench.runtime import gpu, timing
from workbench.runtime.arrays import Array, HostArray
from workbench.runtime.devices import Gpu
from workbench.runtime.loaded import OnGpu
from workbench.runtime.staging import address, dense_copy

Span: TypeAlias = tuple[int, int]  # a first address, and the one past the last

_ALIGNMENT = 16
_INDEX = np.dtype(np.int32)
_TABLE_BYTES = 16384  # a NumPy input up to this size, such as a filter, is uploaded only once
_MOST_FROZEN_INDICES = 65536  # the offsets of the most experts that a grid holds


class _BoundStep:
    def __init__(self, step: Step, loaded: OnGpu, stand_ins: Mapping[str, HostArray]) -> None:
        loaded.function.allow_shared(step.shared_bytes)
        self._function, self._step = loaded.function, step
        arguments = loaded.binder.bind(resolve(step.launch.arguments, stand_ins), lambda array: array)
        names = {address(array): name for name, array in stand_ins.items()}
        self._names: dict[Buffer, str] = {}
        self._tables: dict[Buffer, Array] = {}
        for buffer in gpu.buffers_in(arguments):
            if name := names.get(address(buffer.array)):
                self._names[buffer] = name
            else:
                self._tables[buffer] = gpu.upload_once(dense_copy(buffer.array).tobytes(), loaded.device)

        self._values: list[Any] = []
        self._pointers: list[tuple[int, str]] = []
        self._composites: list[tuple[int, Argument]] = []  # tensor maps, and structs that hold pointers
        for index, argument in enumerate(arguments):
            varies = any(buffer in self._names for buffer in gpu.buffers_in([argument]))
            self._values.append(None if varies else gpu.encode(argument, self._tables.__getitem__))
            if varies and isinstance(argument, Buffer):
                self._pointers.append((index, self._names[argument]))
            elif varies:
                self._composites.append((index, argument))
        inside = gpu.buffers_in(argument for _, argument in self._composites)
        self._embedded = tuple({self._names[buffer] for buffer in inside if buffer in self._names})
        self._last: tuple[list[int], list[Any]] = [], self._values

    def __call__(self, arrays: Mapping[str, Array]) -> None:
        values = (self._with_composites(arrays) if self._composites else self._values).copy()
        for index, name in self._pointers:
            values[index] = arrays[name]
        self._function.call(self._step.grid, self._step.block, values, self._step.shared_bytes)

    def _with_composites(self, arrays: Mapping[str, Array]) -> list[Any]:
        """Encoded again only when an address inside has changed."""
        addresses = [arrays[name].data.ptr for name in self._embedded]
        encoded_for, values = self._last
        if addresses != encoded_for:
            placed = self._tables | {buffer: arrays[name] for buffer, name in self._names.items()}
            values = values.copy()
            for index, argument in self._composites:
                values[index] = gpu.encode(argument, placed.__getitem__)
            self._last = addresses, values
        return values


class GpuPlan(Plan):
    """Work goes to CuPy's current stream. Nothing waits for it, unless the host wants the results."""

    def __init__(self, choice: Choice, problem: Problem, device: Gpu, inputs: Mapping[str, Array]) -> None:
        super().__init__(choice, problem, device)
        self.device = device
        self._scratch_bytes = [(name, scratch.nbytes) for name, scratch in self.scratch.items()]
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
        if gpu.cupy().cuda.runtime.getDevice() != self.device.index:  # half the cost of an idle `with`
            with gpu.current(self.device):
                return self.run(inputs, out)
        empty = gpu.cupy().empty
        arrays, taken, temporary = self._place(inputs)
        results = {}
        for name, output in self.outputs.items():
            result = out.get(name)
            if result is None or not self._claim(name, result, taken):
                temporary = temporary or result is not None
                result = empty(output.shape, output.dtype)
            results[name] = arrays[name] = result
        for name, nbytes in self._scratch_bytes:
            arrays[name] = empty(nbytes, np.uint8)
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

    def _place(self, inputs: Mapping[str, Array]) -> tuple[dict[str, Array], list[Span], bool]:
        """The inputs dense, aligned and on the card; where those used in place lie; whether any is a copy."""
        arrays, taken, copied = dict(inputs), [], False
        for name, array in inputs.items():
            if isinstance(array, np.ndarray):
                arrays[name], copied = self._upload(array), True
            elif span := self._usable_span(name, array):
                taken.append(span)
            else:
                arrays[name], copied = dense_copy(array), True
        return arrays, taken, copied

    def _upload(self, array: HostArray) -> Array:
        if frozen := _frozen_table(array):  # `bytes` keep their hash, so this reads none of them
            return gpu.upload_once(frozen, self.device)
        dense = array if array.flags.c_contiguous and array.dtype.isnative else dense_copy(array)
        small = dense.nbytes <= _TABLE_BYTES
        return gpu.upload_once(dense.tobytes(), self.device) if small else gpu.upload(dense)

    def _usable_span(self, name: str, array: Array) -> Span | None:
        """Where a CuPy array lies, if kernels can take it as it is."""
        memory = array.data
        if memory.device_id != self.device.index:
            gpu.check_residence(name, array, self.device)
        start = memory.ptr
        return None if start % _ALIGNMENT or not array.flags.c_contiguous else (start, start + array.nbytes)

    def _claim(self, name: str, result: Array, taken: list[Span]) -> bool:
        """Adds `result` to `taken`, if kernels can write to it and it overlaps nothing there."""
        span = None if isinstance(result, np.ndarray) else self._usable_span(name, result)
        if span is None:
            return False
        start, end = span
        for other_start, other_end in taken:
            if other_start < end and start < other_end:
                return False
        taken.append(span)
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


def _frozen_table(array: HostArray) -> bytes | None:
    """The immutable `bytes` under an array of indices such as a `Routing`'s, if it covers them all."""
    base: object = array.base
    if type(base) is not bytes or len(base) != array.nbytes or not array.flags.c_contiguous:
        return None
    return base if array.dtype == _INDEX and array.size <= _MOST_FROZEN_INDICES else None


def _fill(array: Array, byte: int) -> None:
    array.data.memset_async(byte, array.nbytes)


def _native(dtype: Any) -> Any:
    return dtype if dtype.isnative else dtype.newbyteorder("=")
