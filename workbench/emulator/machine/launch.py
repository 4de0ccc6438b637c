"""One run of a kernel over its grid. It works on copies: nothing reaches the caller before `commit`."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from workbench.emulator.errors import Dim3
from workbench.emulator.hazards.access_log import AccessLog
from workbench.emulator.hazards.ordering import History
from workbench.emulator.hazards.unwritten import UnwrittenReads
from workbench.emulator.limits import MULTIPROCESSORS, round_up
from workbench.emulator.machine.batch import Batch
from workbench.emulator.machine.memory import Memory
from workbench.emulator.machine.scheduler import run_kernel
from workbench.emulator.machine.threads import WARP
from workbench.emulator.placement import Placement

if TYPE_CHECKING:
    from workbench.emulator.profiler import Profiler
    from workbench.emulator.program import Program

BATCH_THREADS = 1 << 15
# Blocks may wait for each other only if they run together. This many do on an H100.
RESIDENT_THREADS, RESIDENT_BLOCKS = MULTIPROCESSORS * 2048, MULTIPROCESSORS * 32
_BATCH_BYTES = 1 << 26
BASE_STEPS, _STEPS_PER_BYTE = 6_000_000, 2


@dataclass(frozen=True)
class Shape:
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int
    max_steps: int | None


class Launch:
    grid: Dim3
    block: Dim3
    dynamic_shared_bytes: int

    def __init__(
        self,
        program: "Program",
        shape: Shape,
        placement: Placement,
        finds_races: bool,
        unwritten: UnwrittenReads | None,
        profiler: "Profiler | None" = None,
    ) -> None:
        self.program = program
        self.grid, self.block, self.stride = shape.grid, shape.block, round_up(prod(shape.block), WARP)
        self.dynamic_shared_bytes = shape.dynamic_shared_bytes
        # Few threads with much data have honest reason to run long.
        batches = -(-max(1, prod(shape.grid)) * self.stride // BATCH_THREADS)
        data_bytes = sum(allocation.size for allocation in placement.allocations)
        self.max_steps = shape.max_steps or BASE_STEPS + _STEPS_PER_BYTE * data_bytes // batches
        self.parameters = placement.parameters
        self.finds_races, self.unwritten, self.profiler = finds_races, unwritten, profiler
        self.history = History()
        self.published: dict[tuple[int, int], int] = {}  # (place, block or all) -> Knowledge left there
        self.effects = 0  # rises whenever something outside the registers changes
        self.output: list[str] = []
        regions = placement.regions() + program.storage.regions(
            placement.parameters, shape.dynamic_shared_bytes
        )
        for region in regions:
            if finds_races and region.base in program.read_then_written:
                region.log = AccessLog(region.size)
        self.memory = Memory(self, regions)

    def run(self) -> None:
        program, memory, total = self.program, self.memory, prod(self.grid)
        block_bytes = (
            program.static_shared_bytes + self.dynamic_shared_bytes + program.local_bytes * self.stride
        )
        threads = RESIDENT_THREADS if program.may_wait_for_blocks else BATCH_THREADS
        most = max(1, min(threads // self.stride, RESIDENT_BLOCKS, _BATCH_BYTES // max(block_bytes, 1)))
        with np.errstate(all="ignore"):
            for first in range(0, total, most):
                batch = Batch(self, first, min(most, total - first))
                memory.begin(batch)
                run_kernel(program.blocks[program.entry], batch)
                memory.check_races(memory.shared)
                batch.close()
            memory.check_races(memory.regions)
