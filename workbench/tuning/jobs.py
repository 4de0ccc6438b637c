"""What runs in a worker process: compile, verify, then time."""

import math
import pickle
from collections.abc import Sequence
from dataclasses import replace

from workbench import emulator
from workbench.emulator.errors import HazardError
from workbench.emulator.limits import MAX_STATIC_SHARED_BYTES
from workbench.runtime import machine_code, timing
from workbench.runtime.compiler import CompileError
from workbench.runtime.devices import Device, Gpu
from workbench.runtime.machine_code import Resources
from workbench.tuning.estimate import card_like, estimate_ms
from workbench.tuning.trial import Status, Trial
from workbench.tuning.workloads import Recipe, Workload

_LONGEST_CAUSE = 2000
_workloads: dict[str, Workload] = {}


class WorkloadLost(Exception):
    """The process that was given the workload has been replaced."""


def failure(recipe: Recipe, status: Status, cause: object) -> Trial:
    return Trial(recipe.config, status, cause=str(cause)[:_LONGEST_CAUSE])


def holds(ticket: str) -> bool:
    return ticket in _workloads


def hold(ticket: str, workload: bytes) -> None:
    _workloads.clear()
    _workloads[ticket] = pickle.loads(workload)


def build(recipe: Recipe, device: Device) -> Trial | None:
    """Compiles into the cache. Gives a failed trial if the compiler's report rules a launch out."""
    for step in recipe.launched:
        try:
            compiled = recipe.compiled(step, cubin=True)
        except CompileError as error:
            too_large = "too much shared data" in str(error)
            return failure(recipe, "unlaunchable" if too_large else "compile-error", error)
        used, threads = machine_code.resources(compiled), math.prod(step.block)
        signature = emulator.read_signature(compiled.ptx, compiled.symbol)
        shared, most_shared = used.shared_bytes + step.shared_bytes, device.target.max_shared_bytes
        if shared > most_shared:
            reason = f"a block needs {shared:,} bytes of shared memory; {device.arch} has {most_shared:,}"
        elif (
            used.shared_bytes > MAX_STATIC_SHARED_BYTES and not device.is_gpu
        ):  # sm_90a's assembler allows it
            reason = f"it declares {used.shared_bytes:,} shared bytes; above 48 KiB, use extern __shared__"
        elif not card_like(device.target).occupancy(threads, used.registers).blocks:
            reason = f"{threads} threads of {used.registers} registers each do not fit in one SM"
        elif signature.max_threads and threads > math.prod(signature.max_threads):
            reason = f"{threads} threads is above the launch bound of {math.prod(signature.max_threads)}"
        else:
            continue
        return replace(failure(recipe, "unlaunchable", reason), registers=used.registers or None)
    return None


def attempt(ticket: str, recipe: Recipe, device: Device, samples: int) -> Trial:
    workload = _held(ticket)
    try:
        mistake, runs = workload.verify(recipe, device)
        if mistake:
            return failure(recipe, "wrong", mistake)
        if isinstance(device, Gpu):
            return race(ticket, [recipe], device, samples)[0]
    except HazardError as hazard:
        return failure(recipe, "timeout" if hazard.kind == "timeout" else "hazard", hazard)
    except Exception as error:
        return failure(recipe, "error", f"{type(error).__name__}: {error}")
    costs = (estimate_ms(run, used, device.target) for run, used in zip(runs, _used(recipe), strict=True))
    return replace(_passed(recipe), ms=sum(costs), estimate=True)


def race(ticket: str, recipes: Sequence[Recipe], device: Gpu, samples: int) -> list[Trial]:
    """Times recipes that have been verified, in turn."""
    candidates = {recipe: _held(ticket).candidate(recipe, device) for recipe in recipes}
    return [
        replace(_passed(recipe), ms=each.median_ms, q1_ms=each.q1_ms, q3_ms=each.q3_ms, warm=each.warm)
        for recipe, each in timing.measure(candidates, device, samples).items()
    ]


def _held(ticket: str) -> Workload:
    if not holds(ticket):
        raise WorkloadLost(ticket)
    return _workloads[ticket]


def _used(recipe: Recipe) -> list[Resources]:
    return [machine_code.resources(recipe.compiled(step, cubin=True)) for step in recipe.launched]


def _passed(recipe: Recipe) -> Trial:
    used = _used(recipe)
    registers = max(each.registers for each in used) or None
    return Trial(recipe.config, "ok", registers=registers, spill_bytes=max(u.spill_store_bytes for u in used))
