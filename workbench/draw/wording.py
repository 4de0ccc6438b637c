"""Numbers as captions write them.

>>> counted(1, "tile"), counted(1200, "pass", "passes"), times((4, 8))
('1 tile', '1,200 passes', '4×8')
"""

from collections.abc import Sequence


def counted(count: int, noun: str, plural: str = "") -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def times(shape: Sequence[int]) -> str:
    return "×".join(map(str, shape))
