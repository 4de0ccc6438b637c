"""Judging an output where it lies, and the copies that set the ceiling on bandwidth."""

import math
from functools import cache, partial
from pathlib import Path

import numpy as np

from workbench.geometry.integers import ceil_div
from workbench.ops import Array, Output
from workbench.runtime import Device, Kernel, gpu, timing
from workbench.runtime.devices import Gpu

_THREADS = 256
_CHUNK = 16


@cache
def _kernel(name: str) -> Kernel:
    return Kernel.from_file(Path(__file__).with_name("kernels.cu"), name)


def error_on(device: Device, actual: Array, expected: Array, output: Output) -> float:
    """As `comparison.error_of`, for finite references, but with no download. Both arrays are flat bytes.

    With a tolerance, `expected` holds f32 and the error is a relative L2 norm. Without, it holds the
    output's dtype, and the error is the share of bytes that differ.
    """
    count = math.prod(output.shape) if output.tolerance else output.nbytes
    if (actual.size, expected.size) != (output.nbytes, 4 * count if output.tolerance else count):
        raise ValueError(f"the output has {actual.size:,} bytes, and should have {output.nbytes:,}")
    name = f"squares<{np.dtype(output.dtype).name.capitalize()}>" if output.tolerance else "differences"
    blocks = min(ceil_div(count, _THREADS), 4 * device.sm_count)
    sums = np.full((blocks * _THREADS, 2), np.nan)  # a judge that did not run passes nothing
    _kernel(name)(blocks, _THREADS, (actual, expected, count, sums), device=device)
    wrong, whole = sums.sum(axis=0).tolist()
    share = 0.0 if wrong == 0 else wrong / whole if whole > 0 and math.isfinite(wrong) else math.inf
    return math.sqrt(share) if output.tolerance else share


def copies(nbytes: int, device: Gpu) -> list[timing.Candidate]:
    """A kernel and a memcpy that move `nbytes`, half in and half out. The size decides which is faster."""
    chunks = ceil_div(nbytes, 2 * _CHUNK)
    noise = gpu.upload(np.frombuffer(np.random.default_rng(0).bytes(min(_CHUNK * chunks, 2**22)), np.uint8))
    source = gpu.cupy().empty(_CHUNK * chunks, np.uint8)
    for start in range(0, source.size, noise.size):  # zeros can move faster than real data
        source[start : start + noise.size] = noise[: source.size - start]
    pairs = [(source.copy(), source.copy()) for _ in range(timing.copies_needed(nbytes, device))]

    def by_kernel(source: Array, target: Array) -> None:
        _kernel("copy_chunks")(ceil_div(chunks, _THREADS), _THREADS, (source, target, chunks), device=device)

    def by_driver(source: Array, target: Array) -> None:
        target.data.copy_from_device_async(source.data, source.nbytes)

    return [
        timing.Candidate([partial(copy, *pair) for pair in pairs], 2 * source.size)
        for copy in (by_kernel, by_driver)
    ]
