"""Floats as fractions, and rounding by its definition. Zeros, infinities and NaN stay Python floats."""

import math
from dataclasses import dataclass
from fractions import Fraction

Number = Fraction | float


@dataclass(frozen=True)
class Layout:
    exponent_bits: int
    mantissa_bits: int
    specials: str = "ieee"  # or "nan" (one code, no infinity), or "none"

    @property
    def sign(self) -> int:
        return 1 << self.exponent_bits + self.mantissa_bits

    @property
    def bias(self) -> int:
        return (1 << self.exponent_bits - 1) - 1

    @property
    def largest(self) -> int:
        return self.sign - 1 - {"ieee": 1 << self.mantissa_bits, "nan": 1, "none": 0}[self.specials]

    def decode(self, bits: int) -> float:
        magnitude, sign = bits % self.sign, -1.0 if bits & self.sign else 1.0
        if magnitude > self.largest:
            return sign * math.inf if self.specials == "ieee" and magnitude == self.largest + 1 else math.nan
        exponent, mantissa = divmod(magnitude, 1 << self.mantissa_bits)
        mantissa += bool(exponent) << self.mantissa_bits
        return sign * math.ldexp(mantissa, max(exponent, 1) - self.bias - self.mantissa_bits)

    def encode(self, value: Number, mode: str = "rn", finite: bool = False) -> int:
        if value != value:
            return self.sign - 1
        negative = is_negative(value)
        if value == 0:
            return self.sign * negative
        if value in (math.inf, -math.inf):
            return self.sign * negative + self.largest + (not finite)
        top, bottom = abs(value).as_integer_ratio()
        exponent = top.bit_length() - bottom.bit_length()
        exponent -= top << max(-exponent, 0) < bottom << max(exponent, 0)
        exponent = max(exponent, 1 - self.bias)
        shift = self.mantissa_bits - exponent
        top, bottom = top << max(shift, 0), bottom << max(-shift, 0)
        units, rest = divmod(top, bottom)
        outward = mode == ("rm" if negative else "rp")
        if mode in ("rn", "rna"):
            units += 2 * rest > bottom or (2 * rest == bottom and (mode == "rna" or units % 2))
        else:
            units += outward and rest > 0
        code = (exponent + self.bias - 1 << self.mantissa_bits) + units
        overflows = not finite and (outward or mode in ("rn", "rna"))
        return self.sign * negative + min(code, self.largest + overflows)

    def flush(self, bits: int) -> int:
        return bits & self.sign if bits % self.sign < 1 << self.mantissa_bits else bits


LAYOUTS = {
    "f64": Layout(11, 52),
    "f32": Layout(8, 23),
    "tf32": Layout(8, 10),
    "f16": Layout(5, 10),
    "bf16": Layout(8, 7),
    "e5m2": Layout(5, 2),
    "e4m3": Layout(4, 3, "nan"),
    "e3m2": Layout(3, 2, "none"),
    "e2m3": Layout(2, 3, "none"),
    "e2m1": Layout(2, 1, "none"),
}


def is_negative(value: Number) -> bool:
    return value < 0 or (value == 0 and math.copysign(1, value) < 0)


def _ordinary(*values: Number) -> bool:
    return all(isinstance(value, Fraction) or (math.isfinite(value) and value != 0) for value in values)


def _stand_in(value: Number) -> float:
    """Next to a zero, an infinity or a NaN, only the sign of an ordinary number matters."""
    return (-1.0 if value < 0 else 1.0) if _ordinary(value) else value


def multiply(a: float, b: float) -> Number:
    return Fraction(a) * Fraction(b) if _ordinary(a, b) else _stand_in(a) * _stand_in(b)


def add(a: Number, b: Number, mode: str) -> Number:
    if not (math.isfinite(_stand_in(a)) and math.isfinite(_stand_in(b))):
        return _stand_in(a) + _stand_in(b)
    if total := Fraction(a) + Fraction(b):
        return total
    return -0.0 if (any if mode == "rm" else all)(map(is_negative, (a, b))) else 0.0


def divide(a: float, b: float) -> Number:
    if _ordinary(a, b):
        return Fraction(a) / Fraction(b)
    return _stand_in(a) * (math.copysign(math.inf, b) if b == 0 else 1 / _stand_in(b))


def square_root(a: float) -> Number:
    """To 600 binary places, with a last bit set if it goes on."""
    if a < 0 or not _ordinary(a):
        return math.nan if a < 0 else a
    scaled = int(Fraction(a) * 2**1200)
    root = math.isqrt(scaled)
    return Fraction(2 * root + (root * root != scaled), 2**601)
