"""The peers of the subjects with packed weights: int4pack, a dense product, and compiled array code."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from ml_dtypes import bfloat16

from workbench.bench.peers.ggml import DECODES
from workbench.bench.peers.peer import BF16_TOLERANCE, EXPECTED, Arrays, Peer
from workbench.geometry.fields import Field
from workbench.geometry.quant import GgmlType
from workbench.ops import Case, HostArray, Target

_INT4_GROUPS = (32, 64, 128, 256)
_OWN_GROUP = 128


def read_peers(case: Case, target: Target) -> Iterator[Peer]:
    """For a box with no origin and no broadcast axis."""
    problem: Any = case.problem

    def decoded(inputs: Arrays) -> Arrays:
        table = problem.lines.field.unpack(inputs["words"]).reshape(problem.lines.box)
        return {"table": table, "coords": inputs["coords"].T.astype(np.int64, order="C")}

    yield Peer("index", lambda table, coords: table[tuple(coords)], operands=decoded, note="decoded ahead")


def scaled_peers(case: Case, target: Target) -> Iterator[Peer]:
    problem: Any = case.problem

    def scales(inputs: Arrays) -> HostArray:
        return np.asarray(problem.scale_field.unpack(inputs["scales"])[:, : problem.columns // problem.group])

    def weights(inputs: Arrays) -> HostArray:
        return np.asarray(problem.field.unpack(inputs["weights"]) * scales(inputs).repeat(problem.group, 1))

    def same_weights(inputs: Arrays) -> Arrays:
        steps = scales(inputs)
        return _int4(problem.field.split(inputs["weights"]) ^ 8, steps, np.zeros_like(steps), inputs["x"])

    yield _dense(weights, target)
    if problem.field is Field.Q4S and problem.group in _INT4_GROUPS:
        yield from _int4pack(problem, target, problem.group, same_weights)
    elif problem.field.bits <= 4:
        group = _OWN_GROUP if problem.columns % _OWN_GROUP == 0 else _INT4_GROUPS[0]
        own = partial(_own_int4, problem.rows, problem.columns // group)
        yield from _int4pack(problem, target, group, own, f"its own format: int4 in groups of {group}")


def decode_peers(case: Case, target: Target) -> Iterator[Peer]:
    problem: Any = case.problem
    if decode := DECODES.get(problem.type):
        width, shape = problem.type.block_bytes, problem.shape

        def values(data: Any) -> Any:
            return decode(data.view(-1, width)).reshape(shape)

        yield Peer("compiled decode", values, tolerance=1e-6, compiled=True)  # it may fuse a multiply-add


def blocks_peers(case: Case, target: Target) -> Iterator[Peer]:
    problem: Any = case.problem
    q, width, rows = problem.type, problem.type.block_bytes, problem.rows
    yield _dense(lambda inputs: q.decode(inputs["data"]), target)
    if q in (GgmlType.Q4_0, GgmlType.Q4_1, GgmlType.Q4_K):
        yield from _int4pack(problem, target, 32, partial(_blocks_as_int4, q))
    if decode := DECODES.get(q):

        def product(data: Any, x: Any) -> Any:
            return (decode(data.view(-1, width)).reshape(rows, -1) * x).sum(1)

        yield Peer("compiled decode", product, compiled=True)


def _dense(weights: Callable[[Arrays], HostArray], target: Target) -> Peer:
    dtype = np.dtype(bfloat16 if target.sm >= 80 else np.float16)

    def decoded(inputs: Arrays) -> Arrays:
        return {"weights": weights(inputs).astype(dtype), "x": inputs["x"][None].astype(dtype)}

    note = f"its own format: decoded ahead to {dtype.name}"
    return Peer("dense linear", _linear, operands=decoded, tolerance=BF16_TOLERANCE, note=note)


def _linear(weights: Any, x: Any) -> Any:
    from torch.nn.functional import linear

    return linear(x, weights)[0].float()


def _int4pack(
    problem: Any, target: Target, group: int, operands: Callable[[Arrays], Arrays], note: str = ""
) -> Iterator[Peer]:
    if target.sm >= 80 and problem.rows % 8 == 0 and problem.columns % group == 0:
        call, note = partial(_int4_product, group), note or "x and the scales are bfloat16"
        yield Peer("int4pack", call, "torch", operands, _packed, BF16_TOLERANCE, note=note)


def _int4(quants: HostArray, steps: HostArray, middles: HostArray, x: HostArray) -> Arrays:
    """int4pack's operands. A weight is (quant − 8)·step + middle, with a step and a middle for each group."""
    scales = np.stack([steps.T, middles.T], axis=-1).astype(bfloat16, order="C")
    return {"quants": quants.astype(np.uint8), "scales": scales, "x": x[None].astype(bfloat16)}


def _own_int4(rows: int, groups: int, inputs: Arrays) -> Arrays:
    rng, x = np.random.default_rng(0), inputs["x"]
    quants = rng.integers(16, size=(rows, x.size), dtype=np.uint8)
    steps, middles = rng.standard_normal((2, rows, groups))
    weights = (quants.reshape(rows, groups, -1) - 8.0) * steps[..., None] + middles[..., None]
    return {**_int4(quants, steps, middles, x), EXPECTED: (weights.reshape(rows, -1) @ x).astype(np.float32)}


def _blocks_as_int4(q: GgmlType, inputs: Arrays) -> Arrays:
    """These types have one step and one offset for every 32 weights, so int4pack can hold them."""
    rows, blocks = len(inputs["data"]), inputs["data"].reshape(-1, q.block_bytes)
    number = {role: part.value(blocks) for role, part in q.parts(np.arange(0, q.block_size, 32)).items()}
    quant = q.parts(np.arange(q.block_size))["quant"]
    steps = number["d"] * number.get("scale", 1)
    middles = (8 - quant.bias) * steps + number.get("m", 0) - number.get("dmin", 0) * number.get("min", 0)
    quants = quant.raw(blocks).reshape(rows, -1)
    return _int4(quants, steps.reshape(rows, -1), middles.reshape(rows, -1), inputs["x"])


def _packed(tensors: dict[str, Any]) -> dict[str, Any]:
    import torch

    quants = tensors["quants"]
    inner_tiles = next(tiles for tiles in (8, 4, 2) if quants.shape[1] % (16 * tiles) == 0)
    if quants.is_cuda:
        packed = torch._convert_weight_to_int4pack(quants[:, ::2] << 4 | quants[:, 1::2], inner_tiles)
    else:
        packed = torch._convert_weight_to_int4pack_for_cpu(quants.int(), inner_tiles)
    return tensors | {"quants": packed}


def _int4_product(group: int, quants: Any, scales: Any, x: Any) -> Any:
    import torch

    multiply = torch._weight_int4pack_mm if x.is_cuda else torch._weight_int4pack_mm_for_cpu
    return multiply(x, quants, group, scales)[0].float()
