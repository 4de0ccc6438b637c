"""Floating-point arithmetic in f64, f32, f16 and bf16, single and in packed pairs.

f16 and bf16 are computed in f32, which is long enough that rounding twice equals rounding once for
everything but fma. The approximate forms use NumPy's functions, which are within the ISA's error bounds.
"""

from collections.abc import Callable
from functools import partial, reduce

import numpy as np

from workbench.emulator.forms.form import Form
from workbench.emulator.forms.formats import BFLOAT, DOUBLE, HALF, HALVES, SINGLE, Format, format_of, has_nan
from workbench.emulator.forms.fused import fma_bfloat, fma_double, fma_half, fma_single, residual_sign
from workbench.emulator.forms.lanes import (
    DTYPES,
    F32,
    F64,
    Compute,
    Lanes,
    first,
    paired,
    same_type,
    spread,
    then,
    unsigned,
)
from workbench.emulator.forms.opcode import Builders, Opcode
from workbench.emulator.forms.rounding import MODES, redirect

_SCALARS = ("f32", "f64")
_ARITHMETIC = (*_SCALARS, "f32x2", *HALVES)
_UFUNCS: dict[str, Compute] = {"add": np.add, "sub": np.subtract, "mul": np.multiply}


def _through_f32(fmt: Format, n_operands: int, compute: Compute) -> Form:
    form = same_type(fmt.register, n_operands, compute)
    return form if fmt in (SINGLE, DOUBLE) else then(first(fmt.widen, form), fmt.narrow)


def _flushing(fmt: Format, form: Form) -> Form:
    return then(first(fmt.flush, form), fmt.flush)


def _typed(types: tuple[str, ...], build: Callable[[Opcode, Format], Form]) -> Callable[[Opcode], Form]:
    """Adds to `build` what all forms share: `.ftz`, `.sat`, packed pairs and mixed precision."""

    def builder(op: Opcode) -> Form:
        name = op.type(*types)
        fmt = format_of(name)
        form = build(op, fmt)
        if name == "f32" and op.types and op.mnemonic in ("add", "sub", "fma"):
            form = _mixed(format_of(op.type("f16", "bf16")), form)
        elif fmt in (SINGLE, HALF) and op.mnemonic != "tanh" and op.flag("ftz"):
            form = _flushing(fmt, form)
        if name in ("f32", "f16", "f16x2") and op.mnemonic in (*_UFUNCS, "fma", "mad") and op.flag("sat"):
            form = then(form, fmt.saturate)
        return paired(form) if name.endswith("x2") else form

    return builder


def _mixed(short: Format, form: Form) -> Form:
    """An f32 form whose operands, but for the last, are 16-bit floats."""
    operands = (short.register,) * (len(form.operands) - 1) + (F32,)
    return Form(form.results, operands, lambda *xs: form.compute(*map(short.widen, xs[:-1]), xs[-1]))


def _modes(fmt: Format) -> tuple[str, ...]:
    return MODES if fmt in (SINGLE, DOUBLE) else ("rn",)


def _fused(fmt: Format, mode: str) -> Compute:
    if fmt is DOUBLE:
        return partial(fma_double, mode)
    if fmt is SINGLE:
        return partial(fma_single, mode)
    return fma_half if fmt is HALF else fma_bfloat


def _add_or_multiply(op: Opcode, fmt: Format) -> Form:
    mode = op.take(*_modes(fmt)) or "rn"
    if mode == "rn":
        return _through_f32(fmt, 2, _UFUNCS[op.mnemonic])
    fma = _fused(fmt, mode)
    if op.mnemonic == "mul":
        # The zero that changes no sum, not even another zero.
        zero = np.array([0.0 if mode == "rm" else -0.0], fmt.register)
        return same_type(fmt.register, 2, lambda a, b: fma(a, b, zero))
    sign = np.array([1.0 if op.mnemonic == "add" else -1.0], fmt.register)
    return same_type(fmt.register, 2, lambda a, b: fma(b, sign, a))


def _multiply_add(op: Opcode, fmt: Format) -> Form:
    form = same_type(fmt.register, 3, _fused(fmt, op.need(*_modes(fmt))))
    return then(form, fmt.relu) if fmt in (HALF, BFLOAT) and op.flag("relu") else form


def _quotient(fmt: Format, mode: str) -> Compute:
    if mode == "rn":
        return np.divide
    if fmt is SINGLE:
        return lambda a, b: SINGLE.narrow(a.astype(F64) / b, mode)
    return lambda a, b: redirect(a / b, residual_sign(a, a / b, b) * np.sign(b), mode)


def _approximate_quotient(a: Lanes, b: Lanes) -> Lanes:
    """div.approx multiplies by a reciprocal, which is zero for a divisor past 2**126."""
    return np.where(np.abs(b) > 2.0**126, a * np.copysign(0, b), a / b)


def _divide(op: Opcode, fmt: Format) -> Form:
    mode = op.need(*MODES, "approx", "full") if fmt is SINGLE else op.need(*MODES)
    compute = _approximate_quotient if mode == "approx" else _quotient(fmt, mode.replace("full", "rn"))
    return same_type(fmt.register, 2, compute)


def _on_upper_word(function: Compute) -> Form:
    """rcp.approx.ftz.f64 and rsqrt.approx.ftz.f64, the seeds of Newton's method: 20 bits of mantissa."""

    def upper_word(a: Lanes) -> Lanes:
        return DOUBLE.flush((unsigned(a) & 0xFFFFFFFF00000000).view(F64))

    def compute(a: Lanes) -> Lanes:
        d = upper_word(function(upper_word(a)))
        unsigned(d)[np.isnan(d)] = 0x7FFFFFFF00000000
        return d

    return same_type(F64, 1, compute)


def _reciprocal(op: Opcode, fmt: Format) -> Form:
    mode = op.need(*MODES, "approx")
    if fmt is DOUBLE and mode == "approx":
        op.need("ftz")
        return _on_upper_word(np.reciprocal)
    one = np.ones(1, fmt.register)
    return same_type(fmt.register, 1, partial(_quotient(fmt, mode.replace("approx", "rn")), one))


def _square_root(op: Opcode, fmt: Format) -> Form:
    mode = op.need(*MODES, "approx") if fmt is SINGLE else op.need(*MODES)
    if mode in ("rn", "approx"):
        return same_type(fmt.register, 1, np.sqrt)
    if fmt is SINGLE:
        return same_type(F32, 1, lambda a: SINGLE.narrow(np.sqrt(a.astype(F64)), mode))
    return same_type(F64, 1, lambda a: redirect(np.sqrt(a), residual_sign(a, np.sqrt(a), np.sqrt(a)), mode))


def _reciprocal_root(a: Lanes) -> Lanes:
    return 1 / np.sqrt(a)


_APPROXIMATE: dict[str, Compute] = {
    "rsqrt": _reciprocal_root,
    "sin": np.sin,
    "cos": np.cos,
    "lg2": np.log2,
    "ex2": np.exp2,
    "tanh": np.tanh,
}


def _approximate(op: Opcode, fmt: Format) -> Form:
    op.need("approx")
    if fmt is DOUBLE and op.flag("ftz"):
        return _on_upper_word(_reciprocal_root)
    form = _through_f32(fmt, 1, _APPROXIMATE[op.mnemonic])
    if fmt is BFLOAT and op.mnemonic == "ex2":
        op.need("ftz")
        return _flushing(fmt, form)
    return form


def _change_sign(op: Opcode, fmt: Format) -> Form:
    if fmt in (SINGLE, DOUBLE):
        return same_type(fmt.register, 1, np.absolute if op.mnemonic == "abs" else np.negative)
    return same_type(
        fmt.register, 1, (lambda a: a & 0x7FFF) if op.mnemonic == "abs" else lambda a: a ^ 0x8000
    )


def _extreme(op: Opcode, fmt: Format) -> Form:
    """min and max, for which -0 is below +0, and a NaN loses to any number unless the opcode says `.NaN`."""
    ufunc, merge_signs = (np.minimum, np.bitwise_or) if op.mnemonic == "min" else (np.maximum, np.bitwise_and)
    keeps_nan = fmt is not DOUBLE and op.flag("NaN")
    canonical_nan = (DOUBLE if fmt is DOUBLE else SINGLE).magnitude_mask

    def pick(a: Lanes, b: Lanes) -> Lanes:
        a, b = spread(a, b)
        # Which of two zeros NumPy picks may depend on their order, so ask in both orders.
        d = ufunc(a, b)
        meets_nan, bits = has_nan(d), unsigned(d)
        merge_signs(bits, unsigned(ufunc(b, a)), out=bits)
        if meets_nan:
            a_is_nan, b_is_nan = np.isnan(a), np.isnan(b)
            d = np.where(a_is_nan, b, np.where(b_is_nan, a, d))
            unsigned(d)[a_is_nan | b_is_nan if keeps_nan else a_is_nan & b_is_nan] = canonical_nan
        return d

    def pick_magnitude(a: Lanes, b: Lanes) -> Lanes:
        d = pick(np.abs(a), np.abs(b))
        return np.where((np.signbit(a) != np.signbit(b)) & ~np.isnan(d), -d, d)

    if fmt is SINGLE and op.n_operands == 3:
        form = same_type(F32, 3, lambda *operands: reduce(pick, operands))
        return first(np.abs, form) if op.flag("abs") else form
    if fmt is not DOUBLE and op.flag("xorsign"):
        op.need("abs")
        return _through_f32(fmt, 2, pick_magnitude)
    return _through_f32(fmt, 2, pick)


BUILDERS: Builders = {
    **dict.fromkeys(_UFUNCS, _typed(_ARITHMETIC, _add_or_multiply)),
    "fma": _typed(_ARITHMETIC, _multiply_add),
    "mad": _typed(_SCALARS, _multiply_add),
    "div": _typed(_SCALARS, _divide),
    "rcp": _typed(_SCALARS, _reciprocal),
    "sqrt": _typed(_SCALARS, _square_root),
    "rsqrt": _typed(_SCALARS, _approximate),
    **dict.fromkeys(("sin", "cos", "lg2"), _typed(("f32",), _approximate)),
    **dict.fromkeys(("ex2", "tanh"), _typed(("f32", *HALVES), _approximate)),
    **dict.fromkeys(("abs", "neg"), _typed((*_SCALARS, *HALVES), _change_sign)),
    **dict.fromkeys(("min", "max"), _typed((*_SCALARS, *HALVES), _extreme)),
    "copysign": lambda op: same_type(DTYPES[op.type(*_SCALARS)], 2, lambda sign, a: np.copysign(a, sign)),
}
