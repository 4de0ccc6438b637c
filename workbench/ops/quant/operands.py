"""Checks on the bytes that both quant ops take."""

from typing import Any

import numpy as np

from workbench.ops import Array, as_array


def as_bytes(data: Any) -> Array:
    if isinstance(data, bytes | bytearray | memoryview):
        return np.frombuffer(data, np.uint8)
    data = as_array(data, "data")
    if data.dtype != np.uint8:
        raise TypeError(
            f"data must be the uint8 bytes of encoded blocks, not {data.dtype}; use data.view(np.uint8) "
            "if its memory holds the blocks, or data.astype(np.uint8) if each number is one of their bytes"
        )
    if data.ndim == 0:
        raise ValueError("data must be an array of whole blocks, not a single byte")
    return data
