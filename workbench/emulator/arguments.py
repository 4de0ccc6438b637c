"""Kernel arguments, as the emulator takes them."""

from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray


@dataclass(frozen=True, eq=False)
class Buffer:
    """A pointer argument. `array` is C-contiguous; buffers may overlap, and then alias as on a GPU.

    A launch writes to `array` only if it ends without a fault. Writing to a read-only one is a ValueError.
    """

    name: str
    array: NDArray[Any]


@dataclass(frozen=True, eq=False)
class TiledMap:
    """A tensor map passed by value. `box` is in the array's axis order; `swizzle` is 0, 32, 64 or 128."""

    buffer: Buffer
    box: tuple[int, ...]
    swizzle: int = 0


@dataclass(frozen=True, eq=False)
class Struct:
    """A struct passed by value that holds pointers: each buffer's address goes at its byte offset."""

    data: bytes
    pointers: tuple[tuple[int, Buffer], ...]


# `bytes` is any other value, little-endian and as long as its parameter. A null pointer is eight zeros.
Argument = Buffer | TiledMap | Struct | bytes
