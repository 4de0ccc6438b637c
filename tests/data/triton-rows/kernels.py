"""The Triton kernels whose PTX lies beside this file. Run it, with Triton installed, to write that again."""

import json
import os
import re
from pathlib import Path

os.environ["TRITON_DISABLE_LINE_INFO"] = "1"

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource


@triton.jit
def reductions(x, sums, where, total, n):
    columns = tl.arange(0, 512)
    row = tl.load(x + tl.program_id(0) * n + columns, columns < n, 0.0)
    tl.store(sums + tl.program_id(0), tl.sum(row))
    tl.store(where + tl.program_id(0), tl.argmax(row, 0))
    tl.atomic_add(total + columns, row, columns < n)


@triton.jit
def scans(x, across, down):
    cells = tl.program_id(0) * 1024 + tl.arange(0, 16)[:, None] * 64 + tl.arange(0, 64)[None, :]
    tile = tl.load(x + cells)
    tl.store(across + cells, tl.cumsum(tile, 1))
    tl.store(down + cells, tl.cumsum(tile, 0))


@triton.jit
def normalise(x, normal, soft, n):
    columns = tl.arange(0, 512)
    cells, inside = tl.program_id(0) * n + columns, columns < n
    row = tl.load(x + cells, inside, 0.0)
    centred = tl.where(inside, row - tl.sum(row) / n, 0.0)
    tl.store(normal + cells, centred / tl.sqrt(tl.sum(centred * centred) / n + 1e-5), inside)
    powers = tl.where(inside, tl.exp(row - tl.max(row)), 0.0)
    tl.store(soft + cells, powers / tl.sum(powers), inside)


@triton.jit
def attention(q, k, v, out, n):
    rows, depth = tl.program_id(0) * 64 + tl.arange(0, 64), tl.arange(0, 32)
    queries = tl.load(q + rows[:, None] * 32 + depth[None, :])
    top, weight = tl.full((64,), -1e30, tl.float32), tl.zeros((64,), tl.float32)
    total = tl.zeros((64, 32), tl.float32)
    for start in range(0, n, 32):
        keys = start + tl.arange(0, 32)
        scores = tl.dot(queries, tl.trans(tl.load(k + keys[:, None] * 32 + depth[None, :]))) * 0.25
        scores = tl.where(keys[None, :] <= rows[:, None], scores, -1e30)
        new_top = tl.maximum(top, tl.max(scores, 1))
        powers, decay = tl.exp(scores - new_top[:, None]), tl.exp(top - new_top)
        values = tl.load(v + keys[:, None] * 32 + depth[None, :])
        total = tl.dot(powers.to(tl.float16), values, total * decay[:, None])
        top, weight = new_top, weight * decay + tl.sum(powers, 1)
    tl.store(out + rows[:, None] * 32 + depth[None, :], (total / weight[:, None]).to(tl.float16))


BUILDS = [
    (reductions, "*fp32 *fp32 *i32 *fp32 i32", 90),
    (scans, "*fp32 *fp32 *fp32", 90),
    (normalise, "*fp32 *fp32 *fp32 i32", 90),
    (attention, "*fp16 *fp16 *fp16 *fp16 i32", 80),
    (attention, "*fp16 *fp16 *fp16 *fp16 i32", 90),
]

if __name__ == "__main__":
    folder, shared_bytes = Path(__file__).parent, {}
    for function, types, architecture in BUILDS:
        signature = dict(zip(function.arg_names, types.split(), strict=True))
        aligned = {(i,): [["tt.divisibility", 16]] for i, each in enumerate(types.split()) if "*" in each}
        compiled = triton.compile(
            ASTSource(function, signature, attrs=aligned), GPUTarget("cuda", architecture, 32)
        )
        name = f"{function.__name__}_sm{architecture}"
        (folder / f"{name}.ptx").write_text(re.sub(r"(?m)^\s*(//.*)?\n", "", compiled.asm["ptx"]))
        shared_bytes[name] = compiled.metadata.shared
    (folder / "shared_bytes.json").write_text(json.dumps(shared_bytes, indent=1) + "\n")
