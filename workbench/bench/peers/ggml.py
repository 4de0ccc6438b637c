"""GGML's decodes as array code for torch.compile to fuse: u8[blocks, bytes] -> f32[blocks, ...]."""

from typing import Any

from workbench.geometry.quant import GgmlType


def _half(blocks: Any, offset: int) -> Any:
    """The f16 at this byte of each block, as [blocks, 1, 1]."""
    import torch

    return blocks.view(torch.float16)[:, offset // 2, None, None].float()


def _signed(data: Any) -> Any:
    return (data ^ 128).float() - 128


def _unpack(data: Any, run: int, bits: int, group: int) -> Any:
    """Each `run` bytes give their lowest `bits` first, then their next. The result is in groups."""
    import torch

    shifts = torch.arange(0, 8, bits, dtype=torch.uint8, device=data.device)
    fields = (data.reshape(len(data), -1, 1, run) >> shifts[:, None]) & (2**bits - 1)
    return fields.reshape(len(data), -1, group)


def _q4_0(blocks: Any) -> Any:
    return _half(blocks, 0) * (_unpack(blocks[:, 2:], 16, 4, 32).float() - 8)


def _q4_1(blocks: Any) -> Any:
    return _half(blocks, 0) * _unpack(blocks[:, 4:], 16, 4, 32) + _half(blocks, 2)


def _q8_0(blocks: Any) -> Any:
    return _half(blocks, 0) * _signed(blocks[:, None, 2:])


def _q2_k(blocks: Any) -> Any:
    scales, quants = blocks[:, :16, None], _unpack(blocks[:, 16:80], 32, 2, 16)
    return _half(blocks, 80) * (scales & 15) * quants - _half(blocks, 82) * (scales >> 4)


def _under_six_bit_scales(blocks: Any, quants: Any) -> Any:
    import torch

    first, second, third = (blocks[:, start : start + 4, None] for start in (4, 8, 12))
    scales = torch.cat([first & 63, (third & 15) | (first >> 6 << 4)], 1)
    minimums = torch.cat([second & 63, (third >> 4) | (second >> 6 << 4)], 1)
    return _half(blocks, 0) * scales * quants - _half(blocks, 2) * minimums


def _q4_k(blocks: Any) -> Any:
    return _under_six_bit_scales(blocks, _unpack(blocks[:, 16:], 32, 4, 32))


def _q5_k(blocks: Any) -> Any:
    quants = _unpack(blocks[:, 48:], 32, 4, 32) | _unpack(blocks[:, 16:48], 32, 1, 32) << 4
    return _under_six_bit_scales(blocks, quants)


def _q6_k(blocks: Any) -> Any:
    quants = _unpack(blocks[:, :128], 64, 4, 16) | _unpack(blocks[:, 128:192], 32, 2, 16) << 4
    return _half(blocks, 208) * _signed(blocks[:, 192:208, None]) * (quants.float() - 32)


DECODES = {
    GgmlType.Q4_0: _q4_0,
    GgmlType.Q4_1: _q4_1,
    GgmlType.Q8_0: _q8_0,
    GgmlType.Q2_K: _q2_k,
    GgmlType.Q4_K: _q4_k,
    GgmlType.Q5_K: _q5_k,
    GgmlType.Q6_K: _q6_k,
}
