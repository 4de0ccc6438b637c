"""cvt: between integers, floats and packed pairs of short floats."""

import numpy as np

from workbench.emulator.forms.form import Form
from workbench.emulator.forms.formats import BFLOAT, DOUBLE, FORMATS, SINGLE, Format, format_of
from workbench.emulator.forms.lanes import (
    DTYPES,
    F32,
    F64,
    INTEGERS,
    S32,
    U8,
    U16,
    U32,
    Compute,
    DType,
    Lanes,
    clamp,
    first,
    greatest,
    join,
    least,
    paired,
    then,
    unsigned,
)
from workbench.emulator.forms.opcode import Builders, Opcode
from workbench.emulator.forms.rounding import MODES, redirect, two_sum

_INTEGERS = ("u8", "s8", *INTEGERS)
_FLOATS = ("f16", "bf16", "f32", "f64")
_HALF_PAIRS = ("f16x2", "bf16x2")
_TINY_PAIRS = ("e4m3x2", "e5m2x2", "e2m3x2", "e3m2x2", "e2m1x2")
_TO_WHOLE: dict[str, Compute] = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}


def _integer_to_integer(op: Opcode, target: DType, source: DType) -> Form:
    if not op.flag("sat"):
        if target.itemsize == source.itemsize:
            return Form((target,), (source,), lambda a: a)
        return Form((target,), (source,), lambda a: a.astype(target))
    low = max(np.iinfo(target).min, np.iinfo(source).min)
    high = min(np.iinfo(target).max, np.iinfo(source).max)
    return Form((target,), (source,), lambda a: clamp(a, low, high).astype(target))


def _float_to_integer(op: Opcode, target: DType, source: Format) -> Form:
    mode = op.need(*_TO_WHOLE)
    op.take("sat")  # says what happens anyway
    to_whole, low, high = _TO_WHOLE[mode], np.iinfo(target).min, np.iinfo(target).max
    top_bit = low or high // 2 + 1
    from_nan = top_bit if source is DOUBLE or target.itemsize == 8 else 0

    def compute(a: Lanes) -> Lanes:
        value = source.widen(a)
        whole = value if mode == "rzi" else to_whole(value)  # the cast truncates
        d = whole.astype(target)
        if not (low <= least(whole) and greatest(whole) <= high):
            d[whole <= float(low)] = low
            d[whole >= float(high + 1)] = high
            d[np.isnan(whole)] = from_nan
        return d

    return Form((target,), (source.register,), compute)


def _integer_to_float(op: Opcode, target: Format, source: DType) -> Form:
    mode = op.need(*MODES)

    def compute(a: Lanes) -> Lanes:
        if source.itemsize < 8:
            return target.narrow(a.astype(F32 if source.itemsize < 4 else F64), mode)
        nearest, error = two_sum((a >> 32 << 32).astype(F64), a.astype(U32).astype(F64))
        if target is DOUBLE:
            return redirect(nearest, error, mode)
        return target.narrow(redirect(nearest, error, "odd"), mode)

    dtype = target.register
    native = mode == "rn" and target in (SINGLE, DOUBLE)
    return Form((dtype,), (source,), (lambda a: a.astype(dtype)) if native else compute)


def _narrowing(op: Opcode, target: Format, source: Format, mode: str) -> Form:
    """With `.satfinite` and `.relu`, which the formats below 32 bits have."""
    largest = float(target.limits.max)
    finite = op.need("satfinite") if target.register == U8 else op.take("satfinite")

    def compute(a: Lanes) -> Lanes:
        value = source.widen(a)
        return target.narrow(clamp(value, -largest, largest) if finite else value, mode)

    form = Form((target.register,), (source.register,), compute)
    return then(form, target.relu) if op.flag("relu") else form


def _float_to_float(op: Opcode, target: Format, source: Format) -> Form:
    types = (target.register,), (source.register,)
    if target is source:
        if (whole := op.take(*_TO_WHOLE)) is None:
            return Form(*types, lambda a: a)
        to_whole = _TO_WHOLE[whole]
        return Form(*types, lambda a: target.narrow(to_whole(source.widen(a))))
    if target.register.itemsize > source.register.itemsize:
        op.take(*MODES)  # exact in every mode
        return Form(*types, source.widen if target is SINGLE else lambda a: source.widen(a).astype(F64))
    same_size = target.register == source.register
    mode = (op.take(*MODES) or "rn") if same_size else op.need(*MODES)
    if source is SINGLE:
        return _narrowing(op, target, source, mode)
    return Form(*types, lambda a: target.narrow(source.widen(a), mode))


def _scalar(op: Opcode, target: str, source: str) -> Form:
    if target in _INTEGERS and source in _INTEGERS:
        form = _integer_to_integer(op, DTYPES[target], DTYPES[source])
    elif target in _INTEGERS:
        form = _float_to_integer(op, DTYPES[target], FORMATS[source])
    elif source in _INTEGERS:
        form = _integer_to_float(op, FORMATS[target], DTYPES[source])
    else:
        form = _float_to_float(op, FORMATS[target], FORMATS[source])
    if "f32" in (target, source) and op.flag("ftz"):
        form = first(SINGLE.flush, form) if source == "f32" else form
        form = then(form, SINGLE.flush) if target == "f32" else form
    if target in ("f16", "f32", "f64") and op.flag("sat"):
        form = then(form, FORMATS[target].saturate)
    return form


def _to_tf32(op: Opcode) -> Form:
    """An f32 whose last 13 bits are zero."""
    op.type("f32")
    mode, finite = op.need("rna", "rn", "rz"), op.flag("satfinite")
    relu = mode != "rna" and op.flag("relu")

    def compute(a: Lanes) -> Lanes:
        bits = unsigned(a)
        magnitude = bits & 0x7FFFFFFF
        if mode != "rz":
            magnitude += 0x1000 if mode == "rna" else 0x0FFF + (bits >> 13 & 1)
        magnitude = np.minimum(magnitude, 0x7F7FFFFF if finite else 0x7F800000) & 0xFFFFE000
        d = magnitude * (a > 0) if relu else magnitude | (bits & 0x80000000)
        return np.where(np.isnan(a), 0x7FFFE000, d)

    return Form((U32,), (F32,), compute)


def _to_scale(op: Opcode, source: Format) -> Form:
    """ue8m0, which is an f32's exponent field alone: 2**-127 to 2**127, and NaN at 255."""
    up, finite = op.need("rz", "rp") == "rp", op.flag("satfinite")

    def compute(a: Lanes) -> Lanes:
        value = np.abs(source.widen(a))
        bits = unsigned(value)
        exponent = np.where(value > 2.0**-127, (bits + 0x7FFFFF) >> 23, 0) if up else bits >> 23
        return np.where(np.isnan(value), 255, np.minimum(exponent, 254 if finite else 255)).astype(U8)

    return Form((U8,), (source.register,), compute)


def _from_scale(a: Lanes) -> Lanes:
    return BFLOAT.narrow(np.where(a == 255, np.nan, np.ldexp(F32.type(1), a.astype(S32) - 127)))


def _to_pair(op: Opcode, target: str) -> Form:
    """From two f32, of which the first goes to the high half, or from another pair."""
    if target == "ue8m0x2":
        source = op.type("f32", "bf16x2")
        element = _to_scale(op, format_of(source))
    elif target in _TINY_PAIRS:
        source = op.type("f32", *_HALF_PAIRS)
        element = _narrowing(op, format_of(target), format_of(source), op.need("rn"))
    else:
        source = op.type("f32", *_TINY_PAIRS, *(("ue8m0x2",) if target == "bf16x2" else ()))
        if source != "f32":
            return _from_tiny_pair(op, format_of(target), source)
        element = _narrowing(op, format_of(target), SINGLE, op.need("rn", "rz"))
    form = paired(element)
    if source == "f32":
        form = Form(form.results, (F32, F32), lambda a, b: join(element.compute(b), element.compute(a)))
    if target == "e2m1x2":
        return Form((U8,), form.operands, then(form, lambda d: (d | d >> 4).astype(U8)).compute)
    return form


def _from_tiny_pair(op: Opcode, target: Format, source: str) -> Form:
    """A table of all 256 results."""
    op.need("rn")
    codes = np.arange(256, dtype=U8)
    with np.errstate(all="ignore"):
        table = _from_scale(codes) if source == "ue8m0x2" else target.narrow(format_of(source).widen(codes))
    if source != "ue8m0x2" and op.flag("relu"):
        table = target.relu(table)
    if source == "e2m1x2":
        return Form((U32,), (U8,), join(table[codes & 15], table[codes >> 4]).take)
    return paired(Form((U16,), (U8,), table.take))


def _pack_integers(op: Opcode) -> Form:
    """cvt.pack: `a` above `b`, and above both the low bits of `c`."""
    op.need("sat")
    field = op.type("u16", "s16", "u8", "s8", "u4", "s4", "u2", "s2")
    op.type("s32")
    width = int(field[1:])
    mask = (1 << width) - 1
    low = -(1 << width - 1) if field[0] == "s" else 0

    def pack(a: Lanes, b: Lanes) -> Lanes:
        return unsigned((clamp(a, low, low + mask) & mask) << width | (clamp(b, low, low + mask) & mask))

    if width == 16:
        return Form((U32,), (S32, S32), pack)
    op.type("b32")
    return Form((U32,), (S32, S32, U32), lambda a, b, c: c << 2 * width | pack(a, b))


def _convert(op: Opcode) -> Form:
    if op.flag("pack"):
        return _pack_integers(op)
    target = op.type(*_INTEGERS, *_FLOATS, "tf32", *_HALF_PAIRS, *_TINY_PAIRS, "ue8m0x2")
    if target == "tf32":
        return _to_tf32(op)
    if target.endswith("x2"):
        return _to_pair(op, target)
    return _scalar(op, target, op.type(*_INTEGERS, *_FLOATS))


BUILDERS: Builders = {"cvt": _convert}
