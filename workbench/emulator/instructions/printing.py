"""printf's formats."""

import re
import struct

import numpy as np

from workbench.emulator.hazards.access_log import Kind
from workbench.emulator.limits import round_up
from workbench.emulator.machine.memory import Memory, Port
from workbench.emulator.machine.threads import Threads
from workbench.emulator.ptx.syntax import U8, U64, Instruction

_CONVERSION = re.compile(
    r"%([-+ #0]*(?:\d{1,4}|\*)?(?:\.(?:\*|\d{0,4}))?)(hh|h|ll|l|z|t|j)?([diuoxXcpsfFeEgGaA%])"
)
_INTEGER_BITS = {"hh": 8, "h": 16, None: 32}
_MAX_TEXT_BYTES = 4096


def _bytes_from(memory: Memory, instruction: Instruction, thread: int, address: int) -> bytes:
    """A thread's view of memory from `address` to the end of its array."""
    port, threads = Port(instruction, Kind.READ, None, U8), Threads(np.array([thread]), memory.batch.stride)
    (span,) = memory.locate(port, threads, np.array([address], U64))
    start, left = span.index.item() + span.delta, span.region.base + span.region.size - address
    return span.region.data[start : start + min(left, _MAX_TEXT_BYTES)].tobytes()


def text_at(memory: Memory, instruction: Instruction, thread: int, address: int) -> str:
    return _bytes_from(memory, instruction, thread, address).partition(b"\0")[0].decode(errors="replace")


def formatted(memory: Memory, instruction: Instruction, thread: int, template: int, values: int) -> str:
    packed = _bytes_from(memory, instruction, thread, values) if values else b""
    position = 0

    def take(size: int) -> bytes:
        nonlocal position
        position = round_up(position, size) + size
        return packed[position - size : position].ljust(size, b"\0")

    def integer(size: int = 4) -> int:
        return int.from_bytes(take(size), "little", signed=True)

    def convert(match: re.Match[str]) -> str:
        flags, length, letter = match.groups()
        flags = re.sub(r"\*", lambda _: str(min(abs(integer()), _MAX_TEXT_BYTES)), flags)
        if letter == "%":
            return "%"
        if letter in "sp":
            address = integer(8) & (1 << 64) - 1
            text = (
                text_at(memory, instruction, thread, address) if letter == "s" and address else hex(address)
            )
            return f"%{flags}s" % text
        if letter in "fFeEgGaA":
            number: float = struct.unpack("<d", take(8))[0]
            return number.hex() if letter in "aA" else f"%{flags}{letter}" % number
        bits = 8 if letter == "c" else _INTEGER_BITS.get(length, 64)
        value = integer(max(4, bits // 8)) & (1 << bits) - 1
        if letter in "di" and value >> bits - 1:
            value -= 1 << bits
        return f"%{flags}{letter}" % value

    return _CONVERSION.sub(convert, text_at(memory, instruction, thread, template))
