"""mma.sync: D = A × B + C, for many warps in one batched product.

Every shape lays out its fragments by one rule. Lane 4g + t holds row g of each band of 8 rows of A, C and
D, and column g of B. A register of A or B holds the t-th quarter of a slice of k, and the registers of A
go through the bands first, then the slices. Of a row of C or D, the lane holds columns 2t and 2t + 1.

A sum over k does not care about its order, so the elements of a row are left in register order.
The ISA leaves the order and the rounding of that sum open: a GPU's last bits may differ.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from workbench.emulator.forms.formats import FORMATS, HALF
from workbench.emulator.forms.integer import saturate_s32
from workbench.emulator.forms.lanes import (
    DTYPES,
    F32,
    F64,
    S32,
    S64,
    U16,
    U32,
    U64,
    DType,
    Lanes,
    join,
    unsigned,
)
from workbench.emulator.forms.opcode import Opcode
from workbench.emulator.forms.simd import fields


@dataclass(frozen=True)
class MatrixForm:
    """`compute(a, b, c)` takes three lists of registers and gives the list for d.

    A register is an array of unsigned bits with the shape (warps, 32).
    """

    counts: tuple[int, int, int, int]  # registers of d, a, b and c
    dtypes: tuple[DType, DType, DType, DType]
    flops: int  # per warp
    compute: Callable[[Sequence[Lanes], Sequence[Lanes], Sequence[Lanes]], list[Lanes]]


@dataclass(frozen=True)
class _Family:
    factors: tuple[str, ...]  # A and B may be any two of these
    bits: int
    accumulators: tuple[str, ...]
    shapes: tuple[str, ...]


_FAMILIES = {
    name: family
    for family in (
        _Family(("f16",), 16, ("f32", "f16"), ("m16n8k8", "m16n8k16")),
        _Family(("bf16",), 16, ("f32",), ("m16n8k8", "m16n8k16")),
        _Family(("tf32",), 32, ("f32",), ("m16n8k4", "m16n8k8")),
        _Family(("e4m3", "e5m2"), 8, ("f32", "f16"), ("m16n8k16", "m16n8k32")),
        _Family(("s8", "u8"), 8, ("s32",), ("m8n8k16", "m16n8k16", "m16n8k32")),
        _Family(("s4", "u4"), 4, ("s32",), ("m8n8k32", "m16n8k32", "m16n8k64")),
        _Family(("f64",), 64, ("f64",), ("m8n8k4", "m16n8k4", "m16n8k8", "m16n8k16")),
    )
    for name in family.factors
}


def factor_values(name: str, bits: Lanes) -> Lanes:
    """The numbers of type `name` packed along the last axis of `bits`, which must be contiguous.

    They come as f32 (f64 for f64), in which sums of the integer types' products are exact too.
    """
    if name == "tf32":
        return (bits.view(U32) & 0xFFFFE000).view(F32)
    if name in FORMATS:
        return FORMATS[name].widen(bits.view(FORMATS[name].register))
    if name in ("s4", "u4"):
        nibbles = np.stack(fields(bits.view(S32 if name == "s4" else U32), 8), axis=-1)
        return nibbles.reshape(*bits.shape[:-1], -1).astype(F32)
    return bits.view(DTYPES[name]).astype(F32)


def _rows(registers: Sequence[Lanes], bands: int) -> Lanes:
    """(warps, 8 × bands, the registers of a row)."""
    warps = len(registers[0])
    rows = np.empty((warps, bands, 32, len(registers) // bands), registers[0].dtype)
    for i, register in enumerate(registers):
        rows[:, i % bands, :, i // bands] = register
    return rows.reshape(warps, 8 * bands, -1)


@lru_cache(maxsize=256)
def lookup_mma(opcode: str) -> MatrixForm:
    """Raises UnsupportedInstruction for a shape, type or modifier that is not implemented."""
    op = Opcode(opcode)
    if op.mnemonic != "mma":
        op.refuse("it is not an mma instruction")
    d_type = op.type("f32", "f16", "s32", "f64")
    a_type = op.type(*(name for name, family in _FAMILIES.items() if d_type in family.accumulators))
    family = _FAMILIES[a_type]
    b_type, c_type = op.type(*family.factors), op.type(*family.accumulators)
    shape = op.need(*family.shapes)
    for word in ("sync", "aligned"):
        op.need(word)
    if (op.need("row", "col"), op.need("row", "col")) != ("row", "col"):
        op.refuse("A must be .row and B must be .col")
    saturates = d_type == "s32" and op.flag("satfinite")
    if d_type == "f64":
        op.take("rn")
    op.finish()

    m, k = map(int, shape[1:].split("n8k"))
    bands = m // 8

    def compute(a: Sequence[Lanes], b: Sequence[Lanes], c: Sequence[Lanes]) -> list[Lanes]:
        product = factor_values(a_type, _rows(a, bands)) @ factor_values(b_type, _rows(b, 1)).mT
        by_lane = product.reshape(-1, bands, 32, 2)
        parts = [by_lane[:, band, :, column] for band in range(bands) for column in (0, 1)]
        if c_type == "s32":
            totals = [part.astype(S64) + old.view(S32) for part, old in zip(parts, c, strict=True)]
            return [unsigned(saturate_s32(total) if saturates else total.astype(S32)) for total in totals]
        if c_type == "f16":
            addends = [HALF.widen(half.astype(U16)) for pair in c for half in (pair, pair >> 16)]
        else:
            addends = [old.view(F64 if c_type == "f64" else F32) for old in c]
        totals = list(map(np.add, parts, addends))
        if d_type != "f16":
            return list(map(unsigned, totals))
        return list(map(join, map(HALF.narrow, totals[::2]), map(HALF.narrow, totals[1::2])))

    register = U64 if d_type == "f64" else U32
    slices = k * family.bits // (4 * 8 * register.itemsize)
    d_count, c_count = (bands if name == "f16" else 2 * bands for name in (d_type, c_type))
    counts = d_count, bands * slices, slices, c_count
    return MatrixForm(counts, (register, register, register, register), 2 * m * 8 * k, compute)
