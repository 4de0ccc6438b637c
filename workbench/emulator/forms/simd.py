"""Arithmetic on the bytes or half-words of a register: dot products and the SIMD video instructions."""

import numpy as np

from workbench.emulator.forms.compare import ORDERED
from workbench.emulator.forms.form import Form
from workbench.emulator.forms.lanes import DTYPES, S32, Compute, DType, Lanes, clamp
from workbench.emulator.forms.opcode import Builders, Opcode


def fields(a: Lanes, count: int) -> list[Lanes]:
    """The `count` equal fields of a 32-bit word, lowest first, extended as its dtype says."""
    width = 32 // count
    return [(a << (32 - width * (i + 1)) >> (32 - width)).view(S32) for i in range(count)]


def _word(op: Opcode) -> DType:
    return DTYPES[op.type("u32", "s32")]


def _dot(op: Opcode) -> Form:
    count = 4 if op.mnemonic == "dp4a" else 2
    start = 2 if count == 2 and op.need("lo", "hi") == "hi" else 0

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        return sum(map(np.multiply, fields(a, count), fields(b, 4)[start:]), c)

    return Form((S32,), (_word(op), _word(op), S32), compute)


_VIDEO: dict[str, Compute] = {
    "vadd": np.add,
    "vsub": np.subtract,
    "vavrg": lambda a, b: (a + b + (a + b >= 0)) >> 1,
    "vabsdiff": lambda a, b: np.abs(a - b),
    "vmin": np.minimum,
    "vmax": np.maximum,
}


def _video(op: Opcode) -> Form:
    """The forms whose operands have no field selectors, so that every field of `c` is replaced."""
    name, count = op.mnemonic[:-1], int(op.mnemonic[-1])
    width, accumulates = 32 // count, op.flag("add")
    limits = None
    if name == "vset":
        operation = ORDERED[op.need(*ORDERED)]
    else:
        operation = _VIDEO[name]
        low = -(1 << width - 1) if _word(op) == S32 else 0
        if not accumulates and op.flag("sat"):
            limits = low, low + (1 << width) - 1

    def compute(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
        parts = [part.astype(S32) for part in map(operation, fields(a, count), fields(b, count))]
        if accumulates:
            return sum(parts, c)
        if limits:
            parts = [clamp(part, *limits) for part in parts]
        return sum((part & ((1 << width) - 1)) << width * i for i, part in enumerate(parts))

    return Form((S32,), (_word(op), _word(op), S32), compute)


BUILDERS: Builders = {
    "dp4a": _dot,
    "dp2a": _dot,
    **{f"{name}{count}": _video for name in (*_VIDEO, "vset") for count in (2, 4)},
}
