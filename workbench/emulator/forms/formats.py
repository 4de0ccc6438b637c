"""Floating-point formats. f32 and f64 travel as floats, and shorter formats as their bits."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import ml_dtypes
import numpy as np

from workbench.emulator.forms.lanes import F32, F64, SINT, U32, UINT, DType, Lanes, greatest, unsigned
from workbench.emulator.forms.rounding import redirect


@dataclass(frozen=True)
class Format:
    values: DType

    @cached_property
    def limits(self) -> Any:
        return ml_dtypes.finfo(self.values)  # type: ignore[no-untyped-call]

    @cached_property
    def register(self) -> DType:
        return self.values if self.values.itemsize >= 4 else UINT[self.values.itemsize]

    @cached_property
    def magnitude_mask(self) -> int:
        """Also the canonical NaN, or the largest number in a format that has no NaN."""
        return (1 << int(self.limits.bits) - 1) - 1

    @cached_property
    def one(self) -> int:
        return self._bits_of(1.0)

    @cached_property
    def _infinity(self) -> int:
        return self._bits_of(np.inf)

    @cached_property
    def _table(self) -> Lanes:
        codes = np.arange(1 << 8 * self.values.itemsize) & (2 * self.magnitude_mask + 1)
        with np.errstate(invalid="ignore"):
            return codes.astype(self.register).view(self.values).astype(F32)

    def _bits_of(self, value: float) -> int:
        return int(unsigned(np.array([value], self.values))[0])

    def widen(self, a: Lanes) -> Lanes:
        """The same numbers as f32, or as f64 if they are that already."""
        if self.values.itemsize >= 4:
            return a
        if self is BFLOAT:
            wide = a.astype(U32)
            wide <<= 16
            return wide.view(F32)
        return self._table.take(a, mode="wrap")  # twice as fast as a cast, and "wrap" checks no bounds

    def narrow(self, exact: Lanes, mode: str = "rn") -> Lanes:
        """Rounds f32 or f64 numbers to this format, once."""
        if self.values.itemsize >= 4:
            nearest = exact.astype(self.values, copy=False)
        else:
            # ml_dtypes rounds a double to f32 on its way.
            source = SINGLE.narrow(exact, "odd") if exact.dtype == F64 and self is not HALF else exact
            nearest = source.astype(self.values).view(self.register)
            if has_nan(exact):
                nearest[np.isnan(exact)] = self.magnitude_mask
        return nearest if mode == "rn" else redirect(nearest, exact - self.widen(nearest), mode)

    def flush(self, a: Lanes) -> Lanes:
        """`.ftz`: subnormal numbers become zeros of their sign."""
        if not has_below(a, 1 << self.limits.nmant):
            return a
        bits = unsigned(a)
        return np.where(bits & self._infinity, bits, bits & (self.magnitude_mask + 1)).view(a.dtype)

    def saturate(self, a: Lanes) -> Lanes:
        """`.sat`: clamps to [0, 1], and NaN becomes 0."""
        bits = unsigned(a)
        return (np.minimum(bits, self.one) * (bits <= self._infinity)).view(a.dtype)

    def relu(self, a: Lanes) -> Lanes:
        """`.relu` on what `narrow` gave, whose NaN is positive."""
        negative = a.view(SINT[a.itemsize]) << (8 * a.itemsize - self.limits.bits) < 0
        return a * ~negative


def has_nan(a: Lanes) -> bool:
    top = greatest(a)
    return bool(top != top)


def has_below(a: Lanes, magnitude: int) -> bool:
    """Whether some float other than zero has a magnitude whose bits are below `magnitude`."""
    # Times -2 drops the sign, keeps zero at the bottom and sends the smallest magnitudes to the top.
    modulus = 1 << 8 * a.itemsize
    return bool(greatest(unsigned(a) * (modulus - 2)) > modulus - 2 * magnitude)


DOUBLE, SINGLE = Format(F64), Format(F32)
HALF, BFLOAT = Format(np.dtype(np.float16)), Format(np.dtype(ml_dtypes.bfloat16))
FORMATS = {
    "f64": DOUBLE,
    "f32": SINGLE,
    "f16": HALF,
    "bf16": BFLOAT,
    "e4m3": Format(np.dtype(ml_dtypes.float8_e4m3fn)),
    "e5m2": Format(np.dtype(ml_dtypes.float8_e5m2)),
    "e2m3": Format(np.dtype(ml_dtypes.float6_e2m3fn)),
    "e3m2": Format(np.dtype(ml_dtypes.float6_e3m2fn)),
    "e2m1": Format(np.dtype(ml_dtypes.float4_e2m1fn)),
}
HALVES = ("f16", "f16x2", "bf16", "bf16x2")


def format_of(name: str) -> Format:
    """The format of a type, or of each element of a packed pair."""
    return FORMATS[name.removesuffix("x2")]
