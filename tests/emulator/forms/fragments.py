"""Matrices dealt out to a warp's registers by the PTX ISA's formulas, one for each shape."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np

_DTYPES = {
    "f16": np.float16,
    "bf16": ml_dtypes.bfloat16,
    "tf32": np.float32,
    "f32": np.float32,
    "f64": np.float64,
    "e4m3": ml_dtypes.float8_e4m3fn,
    "e5m2": ml_dtypes.float8_e5m2,
    "s32": np.int32,
    **dict.fromkeys(("s8", "s4"), np.int8),
    **dict.fromkeys(("u8", "u4"), np.uint8),
}
_RANGES = {"s8": (-128, 128), "u8": (0, 256), "s4": (-8, 8), "u4": (0, 16), "s32": (2**31 - 2**20, 2**31)}

# (elements in a register, m, k): for element i of lane 4g + t, its row and column in A, and its row in B.
_PLACES = {
    (1, 8, 4): lambda g, t, i: (g, t, t),
    (1, 16, 4): lambda g, t, i: (g + 8 * i, t, t),
    (1, 16, 8): lambda g, t, i: (g + 8 * (i % 2), t + 4 * (i >= 2), t + 4 * i),
    (1, 16, 16): lambda g, t, i: (g + 8 * (i % 2), 2 * i - 2 * (i % 2) + t, t + 4 * i),
    (2, 16, 8): lambda g, t, i: (g + 8 * (i >= 2), 2 * t + i % 2, 2 * t + i),
    (2, 16, 16): lambda g, t, i: (
        g + 8 * (i % 4 >= 2),
        2 * t + i % 2 + 8 * (i >= 4),
        2 * t + i % 2 + 8 * (i >= 2),
    ),
    (4, 8, 16): lambda g, t, i: (g, 4 * t + i, 4 * t + i),
    (4, 16, 16): lambda g, t, i: (g + 8 * (i >= 4), 4 * t + i % 4, 4 * t + i),
    (4, 16, 32): lambda g, t, i: (
        g + 8 * (i % 8 >= 4),
        4 * t + i % 4 + 16 * (i >= 8),
        4 * t + i % 4 + 16 * (i >= 4),
    ),
    (8, 8, 32): lambda g, t, i: (g, 8 * t + i, 8 * t + i),
    (8, 16, 32): lambda g, t, i: (g + 8 * (i >= 8), 8 * t + i % 8, 8 * t + i),
    (8, 16, 64): lambda g, t, i: (
        g + 8 * (i % 16 >= 8),
        8 * t + i % 8 + 32 * (i >= 16),
        8 * t + i % 8 + 32 * (i >= 8),
    ),
}


@dataclass(frozen=True)
class Product:
    """Lists of registers, each (warps, 32)."""

    a: list[np.ndarray]
    b: list[np.ndarray]
    c: list[np.ndarray]
    d: list[np.ndarray]
    flops: int


def _registers(name: str, elements: np.ndarray) -> list[np.ndarray]:
    packed = np.ascontiguousarray(elements.astype(_DTYPES[name]))
    if name in ("s4", "u4"):
        packed = np.ascontiguousarray(packed[..., ::2] & 15 | packed[..., 1::2] << 4)
    return [x.copy() for x in np.moveaxis(packed.view("u8" if name == "f64" else "u4"), -1, 0)]


def random_product(opcode: str, warps: int) -> Product:
    """Floats are small whole numbers, so that no order of summing rounds. Integer sums overflow at times."""
    words = opcode.split(".")
    m, k = map(int, words[3][1:].split("n8k"))
    d_type, a_type, b_type, c_type = words[-4:]
    rng = np.random.default_rng(k)
    a, b, c = (
        rng.integers(*_RANGES.get(name, (-7, 8)), (warps, *shape))
        for name, shape in ((a_type, (m, k)), (b_type, (k, 8)), (c_type, (m, 8)))
    )
    d = np.einsum("wmk,wkn->wmn", a, b) + c
    if "satfinite" in words:
        d = d.clip(-(2**31), 2**31 - 1)

    per_register = 8 if a_type in ("s4", "u4") else max(4 // np.dtype(_DTYPES[a_type]).itemsize, 1)
    place = _PLACES[per_register, m, k]
    g, t = divmod(np.arange(32)[:, None], 4)
    a_row, a_column, _ = place(g, t, np.arange(m * k // 32))
    *_, b_row = place(g, t, np.arange(k * 8 // 32))
    i = np.arange(m * 8 // 32)
    c_row, c_column = g + 8 * (i >= 2), 2 * t + i % 2
    return Product(
        _registers(a_type, a[:, a_row, a_column]),
        _registers(b_type, b[:, b_row, g]),
        _registers(c_type, c[:, c_row, c_column]),
        _registers(d_type, d[:, c_row, c_column]),
        2 * m * 8 * k,
    )
