"""Integer arithmetic. It wraps, as on a GPU, unless the opcode says `.sat`."""

import numpy as np

from workbench.emulator.forms.form import Form
from workbench.emulator.forms.lanes import (
    DTYPES,
    F64,
    INTEGERS,
    S32,
    S64,
    SIGNED,
    SINT,
    UINT,
    DType,
    Lanes,
    clamp,
    least,
    paired,
    same_type,
    spread,
    then,
    unsigned,
)
from workbench.emulator.forms.opcode import Builders, Opcode

_PAIRS = ("u16x2", "s16x2")


def saturate_s32(wide: Lanes) -> Lanes:
    return clamp(wide, -(2**31), 2**31 - 1).astype(S32)


def _add(op: Opcode) -> Form:
    ufunc = np.add if op.mnemonic == "add" else np.subtract
    name = op.type(*INTEGERS, *(_PAIRS if op.mnemonic == "add" else ()))
    if name == "s32" and op.flag("sat"):
        return same_type(S32, 2, lambda a, b: saturate_s32(ufunc(a, b, dtype=S64)))
    form = same_type(DTYPES[name.removesuffix("x2")], 2, ufunc)
    return paired(form) if name in _PAIRS else form


def _doubled(dtype: DType) -> DType:
    return (SINT if dtype.kind == "i" else UINT)[2 * dtype.itemsize]


def _wide_product(dtype: DType) -> Form:
    wide = _doubled(dtype)

    def compute(a: Lanes, b: Lanes) -> Lanes:
        if len(a) == 1:
            a, b = b, a
        product = a.astype(wide)
        product *= b.item() if len(b) == 1 else b.astype(wide)
        return product

    return Form((wide,), (dtype, dtype), compute)


def _high_product_64(a: Lanes, b: Lanes) -> Lanes:
    x, y = unsigned(a), unsigned(b)
    x_low, x_high, y_low, y_high = x & 0xFFFFFFFF, x >> 32, y & 0xFFFFFFFF, y >> 32
    middle = x_high * y_low + (x_low * y_low >> 32)
    high = x_high * y_high + (middle >> 32) + ((x_low * y_high + (middle & 0xFFFFFFFF)) >> 32)
    if a.dtype.kind == "u":
        return high
    # A negative factor, read as unsigned, is 2**64 too large.
    return high.view(S64) - ((a >> 63) & b) - ((b >> 63) & a)


def product(dtype: DType, part: str) -> Form:
    """The "lo" or "hi" half of a product, or all of it ("wide")."""
    if part == "lo":
        return same_type(dtype, 2, np.multiply)
    if part == "wide":
        return _wide_product(dtype)
    if dtype.itemsize == 8:
        return same_type(dtype, 2, _high_product_64)
    whole, width = _wide_product(dtype).compute, 8 * dtype.itemsize
    return same_type(dtype, 2, lambda a, b: (whole(a, b) >> width).astype(dtype))


def _product_24(dtype: DType, part: str) -> Form:
    whole, shift = _wide_product(dtype).compute, 16 if part == "hi" else 0
    return same_type(dtype, 2, lambda a, b: (whole(a << 8 >> 8, b << 8 >> 8) >> shift).astype(dtype))


def _multiply(op: Opcode) -> Form:
    """mul, mad, mul24 and mad24."""
    if op.mnemonic.endswith("24"):
        dtype, part = DTYPES[op.type("u32", "s32")], op.need("lo", "hi")
        form = _product_24(dtype, part)
    else:
        dtype = DTYPES[op.type(*INTEGERS)]
        part = op.need("lo", "hi") if dtype.itemsize == 8 else op.need("lo", "hi", "wide")
        form = product(dtype, part)
    if op.mnemonic.startswith("mul"):
        return form
    times, operands = form.compute, form.operands + form.results
    if dtype == S32 and part == "hi" and op.flag("sat"):
        return Form(form.results, operands, lambda a, b, c: saturate_s32(times(a, b).astype(S64) + c))
    return Form(form.results, operands, lambda a, b, c: times(a, b) + c)


def _quotient(a: Lanes, b: Lanes) -> Lanes:
    """Rounded toward zero. NumPy rounds down, and is fast only for a single divisor."""
    signed = a.dtype.kind == "i"
    if len(b) == 1 and (divisor := b.item()) > 0:
        if signed and least(a) < 0:
            a = a + ((a >> (8 * a.itemsize - 1)) & (divisor - 1))
        return a // divisor
    if a.itemsize < 8:
        return (a.astype(F64) / b.astype(F64)).astype(S64).astype(a.dtype)
    return (a - np.fmod(a, b)) // b if signed else a // b


def _remainder(a: Lanes, b: Lanes) -> Lanes:
    """With the sign of `a`, as in C."""
    if len(b) > 1 or (divisor := b.item()) <= 0:
        return np.fmod(a, b)
    if divisor & (divisor - 1) == 0 and (a.dtype.kind == "u" or least(a) >= 0):
        return a & (divisor - 1)
    multiple = _quotient(a, b)
    multiple *= divisor
    return a - multiple


def _extreme(op: Opcode) -> Form:
    ufunc = np.minimum if op.mnemonic == "min" else np.maximum
    name = op.type(*INTEGERS, *_PAIRS)
    form = same_type(DTYPES[name.removesuffix("x2")], 2, lambda a, b: ufunc(*spread(a, b)))
    if name in ("s32", "s16x2") and op.flag("relu"):
        form = then(form, lambda d: np.maximum(d, 0))
    return paired(form) if name in _PAIRS else form


def _sum_of_absolute_difference(a: Lanes, b: Lanes, c: Lanes) -> Lanes:
    return np.maximum(a, b) - np.minimum(a, b) + c


BUILDERS: Builders = {
    "add": _add,
    "sub": _add,
    "mul": _multiply,
    "mad": _multiply,
    "mul24": _multiply,
    "mad24": _multiply,
    "min": _extreme,
    "max": _extreme,
    "sad": lambda op: same_type(DTYPES[op.type(*INTEGERS)], 3, _sum_of_absolute_difference),
    "div": lambda op: same_type(DTYPES[op.type(*INTEGERS)], 2, _quotient),
    "rem": lambda op: same_type(DTYPES[op.type(*INTEGERS)], 2, _remainder),
    "abs": lambda op: same_type(DTYPES[op.type(*SIGNED)], 1, np.absolute),
    "neg": lambda op: same_type(DTYPES[op.type(*SIGNED)], 1, np.negative),
}
