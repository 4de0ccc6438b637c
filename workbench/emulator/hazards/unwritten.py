"""Decides whether shared bytes that nothing wrote reach a result.

Reading them is often harmless: the threads past a matrix's edge do it, and store nothing. So a launch that
read some is run again with other garbage in them. It is a hazard only if the results then differ.
"""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from workbench.emulator.errors import HazardError, Witness
from workbench.emulator.hazards.reports import element, hazard
from workbench.emulator.ptx.syntax import Array, DType, Instruction

if TYPE_CHECKING:
    from workbench.emulator.machine.launch import Launch
    from workbench.emulator.machine.memory import Memory, Port, Span

# After zeros: NaN or -1, a huge positive number and a huge negative one, at every width.
_GARBAGE = (0xFF, 0x7B, 0xFB)


@dataclass
class UnwrittenReads:
    garbage: int = 0
    only: Collection[Instruction] | None = None  # the reads that get the garbage; None for all
    found: dict[Instruction, Witness] = field(default_factory=dict)

    def read(self, memory: "Memory", port: "Port", span: "Span", first: int, flags: Array) -> None:
        """`flags` has a 1 in each unwritten byte of the elements about to be read, from `first` on."""
        if port.instruction not in self.found:
            self.found[port.instruction] = memory.witness(port, span, int(np.flatnonzero(flags)[0]))
        if self.garbage:
            garbage = self.garbage if self.only is None or port.instruction in self.only else 0
            elements = span.region.view(flags.dtype)[first:]
            elements[span.index] = elements[span.index] & ~(flags * 0xFF) | flags * garbage


def _value_bytes(dtype: DType) -> list[int]:
    """The bytes of an element that are not a struct's padding, which a copy carries along unwritten."""
    if dtype.fields:
        return [field[1] + byte for field in dtype.fields.values() for byte in _value_bytes(field[0])]
    if dtype.subdtype:
        starts = range(0, dtype.itemsize, dtype.base.itemsize)
        return [start + byte for start in starts for byte in _value_bytes(dtype.base)]
    return list(range(dtype.itemsize))


def check_unwritten(launch: "Launch", run_again: Callable[[UnwrittenReads], "Launch"]) -> None:
    if launch.unwritten is None or not launch.unwritten.found:
        return

    def damage(reads: UnwrittenReads) -> str | None:
        try:
            other = run_again(reads)
        except HazardError as error:
            return f"decides whether the kernel ends in a fault ({error.kind})"
        regions = {region.base: region for region in launch.memory.regions}
        for region in other.memory.regions:
            ours = regions.get(region.base)
            if ours and (region.is_copy or ours.is_copy):
                name, info = launch.program.storage.describe(ours)
                differs = (region.data != ours.data).reshape(-1, info.dtype.itemsize)
                if differs[:, _value_bytes(info.dtype)].any():
                    return f"reaches {name}"
        return "reaches what printf prints" if other.output != launch.output else None

    for garbage in _GARBAGE:
        if effect := damage(UnwrittenReads(garbage)):
            suspects = list(launch.unwritten.found)
            while len(suspects) > 1:
                half = suspects[: len(suspects) // 2]
                suspects = half if damage(UnwrittenReads(garbage, half)) else suspects[len(half) :]
            seen = launch.unwritten.found[suspects[0]]
            headline = f"{element(seen)} is read before anything has written it, and its value {effect}"
            cure = "Shared memory starts as garbage. Let spare threads store zeros, or clear it first."
            raise hazard(launch, "uninitialized", headline, [seen], cure)
