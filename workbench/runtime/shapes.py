"""Grids and blocks, checked against the limits that every supported card has."""

import operator
from typing import Any

from workbench.emulator.errors import Dim3
from workbench.emulator.limits import MAX_BLOCK, MAX_GRID, MAX_THREADS_PER_BLOCK

_LIMITS = {"grid": MAX_GRID, "block": MAX_BLOCK}


def _dim3(value: Any, name: str) -> Dim3:
    try:
        listed = isinstance(value, tuple) or (hasattr(value, "__len__") and getattr(value, "ndim", None) != 0)
        extents = tuple(map(operator.index, value)) if listed else (operator.index(value),)
    except TypeError:
        raise TypeError(f"{name} must be one to three integers, not {value!r}; divide with //") from None
    if not 1 <= len(extents) <= 3:
        raise ValueError(f"{name} must be one to three integers, not {value!r}")
    x, y, z = (*extents, 1, 1)[:3]
    limits = _LIMITS[name]
    if not (0 <= x <= limits[0] and 0 <= y <= limits[1] and 0 <= z <= limits[2]):
        fault = "must not be negative" if min(x, y, z) < 0 else f"is above CUDA's limit of {limits}"
        raise ValueError(f"{name} {value!r} {fault}")
    return x, y, z


def launch_shape(grid: Any, block: Any, shared_mem: Any) -> tuple[Dim3, Dim3, int]:
    threads = _dim3(block, "block")
    count = threads[0] * threads[1] * threads[2]
    if not 1 <= count <= MAX_THREADS_PER_BLOCK:
        raise ValueError(f"a block has 1 to {MAX_THREADS_PER_BLOCK} threads, and {block!r} makes {count}")
    if not hasattr(shared_mem, "__index__"):
        raise TypeError(f"shared_mem must be a whole number of bytes, not {shared_mem!r}")
    if shared_mem < 0:
        raise ValueError(f"shared_mem must not be negative, and is {shared_mem}")
    return _dim3(grid, "grid"), threads, operator.index(shared_mem)
