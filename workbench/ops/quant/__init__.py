"""Ops on GGML blocks."""

from .decoding import dequantize
from .matvec import quant_matvec

__all__ = ["dequantize", "quant_matvec"]
