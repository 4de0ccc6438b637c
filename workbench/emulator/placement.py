"""Gives a launch's arguments their addresses."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from workbench.emulator.arguments import Argument, Buffer, Struct, TiledMap
from workbench.emulator.instructions import tensor_maps
from workbench.emulator.machine.regions import BUFFER_SPACING, UNTYPED, Region
from workbench.emulator.ptx.syntax import U8, Array, Variable
from workbench.emulator.run import ArrayInfo


def _bytes(array: Array) -> Array:
    return array.reshape(-1).view(U8)


@dataclass
class _Allocation:
    """Buffers that overlap in the caller's memory, each with its distance from the first."""

    base: int
    size: int
    members: list[tuple[Buffer, int]]

    def region(self) -> Region:
        first = self.members[0][0]
        writeable = any(buffer.array.flags.writeable for buffer, _ in self.members)
        if first.array.nbytes == self.size:
            name, data = first.name, _bytes(first.array)
            info = ArrayInfo("global", first.array.shape, first.array.dtype, self.base)
        else:
            name, data = "+".join(buffer.name for buffer, _ in self.members), np.empty(self.size, U8)
            for buffer, start in self.members:
                data[start : start + buffer.array.nbytes] = _bytes(buffer.array)
            info = ArrayInfo("global", (self.size,), UNTYPED, self.base)
        return Region("global", self.base, self.size, (name, info), data, writeable=writeable)


def _buffers(argument: Argument) -> Sequence[Buffer]:
    if isinstance(argument, Buffer):
        return (argument,)
    if isinstance(argument, Struct):
        return [buffer for _, buffer in argument.pointers]
    return (argument.buffer,) if isinstance(argument, TiledMap) else ()


def _overlapping(buffers: list[Buffer]) -> list[list[tuple[Buffer, int]]]:
    """Buffers in sets that share memory, in the order of the arguments."""
    if all(each.array.flags.owndata for each in buffers) and len({id(each.array) for each in buffers}) == len(
        buffers
    ):
        return [[(buffer, 0)] for buffer in buffers]
    starts = {buffer: buffer.array.__array_interface__["data"][0] for buffer in buffers}
    sets: list[list[tuple[Buffer, int]]] = []
    first = end = -1
    for buffer in sorted(starts, key=lambda each: (starts[each], -each.array.nbytes)):
        if not buffer.array.nbytes:
            sets.insert(0, [(buffer, 0)])
            continue
        if starts[buffer] >= end:
            first = starts[buffer]
            sets.append([])
        sets[-1].append((buffer, starts[buffer] - first))
        end = max(end, starts[buffer] + buffer.array.nbytes)
    return sorted(sets, key=lambda members: buffers.index(members[0][0]))


class Placement:
    def __init__(self, parameters: list[Variable], arguments: Sequence[Argument]) -> None:
        if len(arguments) != len(parameters):
            raise TypeError(f"the kernel takes {len(parameters)} arguments, not {len(arguments)}")
        buffers = [buffer for argument in arguments for buffer in _buffers(argument)]
        for buffer in buffers:
            if not buffer.array.flags.c_contiguous:
                raise ValueError(f"{buffer.name} must be C-contiguous")
        self.allocations = [
            _Allocation(
                number * BUFFER_SPACING, max(start + each.array.nbytes for each, start in members), members
            )
            for number, members in enumerate(_overlapping(buffers), 1)
        ]
        self.addresses = {
            buffer: each.base + start for each in self.allocations for buffer, start in each.members
        }
        self.parameters = [self._encode(argument) for argument in arguments]
        for number, (parameter, value) in enumerate(zip(parameters, self.parameters, strict=True)):
            if len(value) != parameter.size:
                raise TypeError(
                    f"argument {number} has {len(value)} bytes, but its parameter has {parameter.size}"
                )

    def _encode(self, argument: Argument) -> bytes:
        if isinstance(argument, Buffer):
            return self.addresses[argument].to_bytes(8, "little")
        if isinstance(argument, TiledMap):
            return tensor_maps.encode(argument, self.addresses[argument.buffer])
        if isinstance(argument, Struct):
            data = bytearray(argument.data)
            for offset, buffer in argument.pointers:
                data[offset : offset + 8] = self._encode(buffer)
            return bytes(data)
        return argument

    def regions(self) -> list[Region]:
        return [allocation.region() for allocation in self.allocations]

    def commit(self, written: dict[int, Array]) -> None:
        """Copy the new bytes of each written region, given by its base, to the caller's arrays."""
        for allocation in self.allocations:
            if (data := written.get(allocation.base)) is not None:
                for buffer, start in allocation.members:
                    if buffer.array.flags.writeable:
                        _bytes(buffer.array)[:] = data[start : start + buffer.array.nbytes]
