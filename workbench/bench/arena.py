"""The jobs of the worker process that owns the device. It holds one case at a time.

After a crash or a hang the worker is new and holds nothing, so each job loads whatever it lacks.
"""

import gc
import statistics
from collections.abc import Sequence
from dataclasses import replace

from workbench.bench import instruments
from workbench.bench.entrants import Entrant, load_torch, place, torch_entrant, try_peer, try_variant
from workbench.bench.peers import peers_of
from workbench.bench.peers.peer import EXPECTED
from workbench.bench.shelf import Shelf
from workbench.ops import WrongResult
from workbench.runtime import Device, Timing, gpu, timing
from workbench.runtime.devices import Gpu

COPIES = ("copy kernel", "memcpy")
_SLOW_MS = 20  # the harness makes some forty calls, which a first rung on a large case cannot afford
_GEMM_SIDE = 8192


class _Arena:
    def __init__(self, shelf: Shelf, device: Device) -> None:
        self.shelf, self.device = shelf, device
        inputs = shelf.inputs()
        self.case = shelf.recipe.blank().with_inputs(inputs)
        self.placed = {name: place(array, device) for name, array in inputs.items()}
        self.expected = [place(array, device) for array in shelf.reference(inputs).values()]
        self.entrants: dict[str, Entrant] = {}

    def enter(self, name: str) -> tuple[float, float]:
        outputs, expected = list(self.case.problem.outputs().values()), self.expected
        if name in self.case.op.variants:
            attempt = try_variant(self.case, name, self.device, self.placed)
        else:
            peer = peers_of(self.case, self.device.target)[name]
            operands = dict(self.shelf.operands(peer, self.case.inputs))
            if EXPECTED in operands:
                expected = [place(operands.pop(EXPECTED), self.device)]
            outputs = [replace(output, tolerance=peer.tolerance or output.tolerance) for output in outputs]
            attempt = try_peer(peer, operands, outputs, self.device)
        errors = [
            (instruments.error_on(self.device, actual, right, output), output.tolerance)
            for actual, right, output in zip(attempt.outputs, expected, outputs, strict=True)
        ]
        error, tolerance = max(errors, key=lambda pair: pair[0] / (pair[1] or 1e-30))
        if attempt.entrant and error <= tolerance:
            self.entrants[name] = attempt.entrant
        return error, tolerance

    def entrant(self, name: str, device: Gpu) -> Entrant:
        if name in COPIES and name not in self.entrants:
            copies = instruments.copies(self.case.problem.bytes_moved(), device)
            self.entrants |= dict(zip(COPIES, map(Entrant, copies), strict=True))
        if name not in self.entrants:
            self.enter(name)
        if name not in self.entrants:
            raise WrongResult(f"{name} was right once, and wrong the next time")
        return self.entrants[name]


_held: list[_Arena] = []


def load(shelf: Shelf, device: Device) -> None:
    if _held and _held[0].shelf.folder == shelf.folder:
        return
    _held.clear()
    if device.is_gpu:
        gc.collect()  # a graph that is collected during a later capture would spoil it
        gpu.cupy().get_default_memory_pool().free_all_blocks()  # PyTorch cannot use what CuPy keeps
    _held.append(_Arena(shelf, device))


def enter(shelf: Shelf, device: Device, name: str) -> tuple[float, float]:
    """Runs a variant or a peer once, and returns the error and the tolerance of its worst output."""
    load(shelf, device)
    return _held[0].enter(name)


def race(shelf: Shelf, device: Gpu, names: Sequence[str], samples: int) -> dict[str, Timing]:
    load(shelf, device)
    entrants = {name: _held[0].entrant(name, device) for name in names}
    slow = {name: found for name, each in entrants.items() if (found := _if_slow(each.candidate, device))}
    quick = {name: each.candidate for name, each in entrants.items() if name not in slow}
    timings = slow | (timing.measure(quick, device, samples) if quick else {})
    return {name: each.per_call(timings[name]) for name, each in entrants.items()}


def gemm_tflops(device: Gpu, tensor_cores: bool) -> float:
    """The rate of a large square product of random values in PyTorch."""
    torch = load_torch(device)
    half = torch.bfloat16 if device.target.sm >= 80 else torch.float16
    side, dtype = (_GEMM_SIDE, half) if tensor_cores else (_GEMM_SIDE // 2, torch.float32)
    a, b = torch.randn((2, side, side), dtype=dtype, device="cuda")
    entrant, _ = torch_entrant(torch.mm, [{"input": a, "mat2": b}], 3 * a.nbytes, device, capturable=False)
    measured = timing.measure({"gemm": entrant.candidate}, device)["gemm"]
    return 2 * side**3 / entrant.per_call(measured).median_ms / 1e9


def _if_slow(candidate: timing.Candidate, device: Gpu) -> Timing | None:
    """Three single calls, if each is so long that launching it and the cache do not matter."""
    cuda = gpu.cupy().cuda
    cuda.runtime.deviceSynchronize()
    times: list[float] = []
    with cuda.Stream(non_blocking=True):
        start, end = cuda.Event(), cuda.Event()
        for turn in range(3):
            start.record()
            candidate.calls[turn % len(candidate.calls)]()
            end.record()
            end.synchronize()
            times.append(cuda.get_elapsed_time(start, end))
            if times[-1] < _SLOW_MS:
                return None
    q1, median, q3 = statistics.quantiles(times, method="inclusive")
    warm = min(len(times), len(candidate.calls)) * candidate.nbytes < 3 * device.l2_bytes
    return Timing(median, q1, q3, len(times), device.name, warm, graph=False)
