"""Directed rounding, on a machine that only rounds to nearest.

Knowing on which side of the nearest float the exact value lies is enough: every other mode gives that
float or its neighbour. Besides PTX's "rn", "rz", "rm" and "rp" there is "odd", which truncates and sets
the last bit if anything was lost. A value rounded to odd can be rounded again, to a format at least two
bits shorter, with the same result as rounding once.
"""

from workbench.emulator.forms.lanes import Lanes, unsigned

MODES = ("rn", "rz", "rm", "rp")


def redirect(nearest: Lanes, error: Lanes, mode: str) -> Lanes:
    """`error` has the sign of the exact value minus `nearest`, and is zero or NaN where they are equal."""
    if mode == "rn":
        return nearest
    bits = unsigned(nearest)
    negative = bits >= 1 << (8 * bits.itemsize - 1)
    above, below = error > 0, error < 0
    truncated = bits - ((above & negative) | (below & ~negative))
    if mode == "odd":
        truncated |= above | below
    elif mode != "rz":
        truncated += (above | below) & (negative if mode == "rm" else ~negative)
    return truncated.view(nearest.dtype)


def two_sum(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded sum and its exact error (Knuth)."""
    total = a + b
    b_part = total - a
    return total, (a - (total - b_part)) + (b - b_part)


def _split(a: Lanes) -> tuple[Lanes, Lanes]:
    scaled = a * (2.0**27 + 1)
    high = scaled - (scaled - a)
    return high, a - high


def two_product(a: Lanes, b: Lanes) -> tuple[Lanes, Lanes]:
    """The rounded product of doubles and its exact error, barring overflow and underflow (Dekker)."""
    product = a * b
    (a_high, a_low), (b_high, b_low) = _split(a), _split(b)
    return product, a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
