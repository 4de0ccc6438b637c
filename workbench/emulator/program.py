"""A kernel, decoded once and launched many times."""

import sys
from collections.abc import Iterable, Sequence
from math import prod
from pathlib import PurePath

import numpy as np

from workbench.emulator import declarations, limits
from workbench.emulator.arguments import Argument
from workbench.emulator.builder import build
from workbench.emulator.decoder import encode
from workbench.emulator.errors import Dim3, PtxError, UnsupportedInstruction
from workbench.emulator.hazards.unwritten import UnwrittenReads, check_unwritten
from workbench.emulator.machine.flow import Block
from workbench.emulator.machine.launch import Launch, Shape
from workbench.emulator.machine.memory import ReadThenWritten
from workbench.emulator.machine.regions import FUNCTIONS_BASE, UNTYPED, WINDOWS, Layout, Region, round_up
from workbench.emulator.placement import Placement
from workbench.emulator.profiler import Profiler
from workbench.emulator.ptx.parser import parse
from workbench.emulator.ptx.syntax import (
    TYPES,
    U8,
    Address,
    Array,
    Bundle,
    DType,
    Function,
    Immediate,
    Instruction,
    Negated,
    Operand,
    Register,
    Symbol,
    Variable,
)
from workbench.emulator.run import ArrayInfo, Launched, Run

MAX_STEPS = 10_000_000
TRACED_THREADS = 1 << 16
_HARMLESS_DIRECTIVES = (".maxntid", ".reqntid", ".minnctapersm", ".maxnctapersm", ".maxnreg", ".pragma")


def read_signature(ptx: str, entry: str | None = None) -> Function:
    """The kernel's name, parameters and launch bounds. Its instructions are not judged."""
    kernels = {name: each for name, each in parse(ptx).functions.items() if each.is_entry and each.body is not None}
    if entry is None and len(kernels) == 1:
        (entry,) = kernels
    if entry not in kernels:
        wanted = "name one of the kernels" if entry is None else f"there is no kernel {entry!r}"
        raise PtxError(f"{wanted}; the PTX has {', '.join(kernels) or 'none'}")
    return kernels[entry]


def _leaves(operands: Iterable[Operand | None]) -> Iterable[Operand]:
    for operand in operands:
        if isinstance(operand, Bundle):
            yield from _leaves(operand.items)
        elif isinstance(operand, Address):
            yield from _leaves((operand.base, *operand.coordinates))
        elif operand is not None:
            yield operand.operand if isinstance(operand, Negated) else operand


def _instructions(function: Function) -> list[Instruction]:
    return [item for item in function.body or () if isinstance(item, Instruction)]


class Program:
    def __init__(
        self, ptx: str, entry: str | None = None, source: str | None = None, source_name: str | None = None
    ) -> None:
        self.ptx, self.source = ptx, source
        self.module, self.entry = parse(ptx), read_signature(ptx, entry)
        self.name, self.parameters = self.entry.name, self.entry.parameters
        self.title = declarations.function_name(self.name)
        for directive in self.entry.directives.keys() - _HARMLESS_DIRECTIVES:
            raise UnsupportedInstruction(f"the emulator does not implement {directive}, on kernel {self.title}")

        # Decoding fills these in.
        self.has_fences = self.has_named_barriers = self.reads_through_async_proxy = False
        self.blocks: dict[Function, list[Block]] = {}
        self.read_then_written: set[int] = set()  # bases of the global arrays whose reads must be logged
        self._layout = Layout()
        self._addresses: dict[Variable | Function, int] = {}
        self._data: dict[Variable, Array] = {}
        self._hidden: dict[tuple[Function, str], Register] = {}
        self._registers_read: dict[Function, set[Operand]] = {}
        self._descriptions: dict[tuple[Variable, int], tuple[str, ArrayInfo]] = {}
        self._user_file = self._find_user_file(source_name)
        self._place_variables()
        self._undecoded = [(self.entry, 0)]
        for function, caller_line in self._undecoded:
            self._assign_lines(function, caller_line)
            self.blocks[function] = build(self, function)

        self.local_bytes = sum(round_up(each.size, 32) for function in self.blocks for each in function.variables)
        if self.local_bytes > limits.MAX_LOCAL_BYTES:
            raise PtxError(f"a thread needs {self.local_bytes:,} bytes of local memory; a GPU has {limits.MAX_LOCAL_BYTES:,}")
        self.static_shared_bytes = sum(each.size for each in self._used_shared if not each.extern)
        loops = [block.turns for blocks in self.blocks.values() for block in blocks if block.turns]
        self.may_wait_for_blocks = any(loop.polls for loop in loops) and not self.reads_through_async_proxy

    def launch(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[Argument],
        shared_mem: int = 0,
        check: bool = True,
        max_steps: int | None = None,
    ) -> None:
        self._run(self._shape(grid, block, shared_mem, max_steps), arguments, check, None)

    def profile(
        self,
        grid: Dim3,
        block: Dim3,
        arguments: Sequence[Argument],
        shared_mem: int = 0,
        check: bool = True,
        max_steps: int | None = None,
        blocks: Iterable[int] | None = None,
    ) -> Run:
        """Launch, counting for all blocks and tracing `blocks`: by default the first 65,536 threads' worth."""
        shape = self._shape(grid, block, shared_mem, max_steps)
        traced = tuple(range(min(prod(grid), TRACED_THREADS // prod(block))) if blocks is None else sorted(set(blocks)))
        if traced and not 0 <= traced[0] <= traced[-1] < prod(grid):
            raise ValueError(f"blocks to trace must lie in 0 to {prod(grid) - 1}, not {traced[0]} to {traced[-1]}")
        shared_bytes = self.static_shared_bytes + shared_mem
        launched = Launched(self.title, self.source or self.ptx, self.ptx, grid, block, shared_bytes, traced)
        launch = self._run(shape, arguments, check, launched)
        assert launch.profiler is not None
        run = launch.profiler.finish()
        run.output = "".join(launch.output)
        shown = [each for each in launch.memory.regions if each.space == "shared" or isinstance(each.origin, tuple)]
        run.arrays |= dict(self.describe(region) for region in shown if region.base)
        return run

    def _shape(self, grid: Dim3, block: Dim3, shared_mem: int, max_steps: int | None) -> Shape:
        limits.check_shape(self.entry, grid, block)
        limits.check_shared(self.module.architecture, self.static_shared_bytes, shared_mem)
        return Shape(grid, block, shared_mem, MAX_STEPS if max_steps is None else max_steps)

    def _run(self, shape: Shape, arguments: Sequence[Argument], check: bool, launched: Launched | None) -> Launch:
        placement = Placement(self.parameters, arguments)

        def run_again(reads: UnwrittenReads) -> Launch:
            other = Launch(self, shape, placement, finds_races=False, unwritten=reads)
            other.run()
            return other

        while True:
            profiler = launched and Profiler(Run(launched), in_source=self.source is not None)
            launch = Launch(self, shape, placement, check, UnwrittenReads() if check else None, profiler)
            try:
                launch.run()
                break
            except ReadThenWritten as restart:
                self.read_then_written.add(restart.args[0])
                launch.output.clear()
            finally:
                if launch.output:
                    sys.stdout.write("".join(launch.output))
        check_unwritten(launch, run_again)

        written = {region.base: region.data for region in launch.memory.regions if region.is_copy}
        placement.commit(written)
        for variable, data in self._data.items():
            data[:] = written.get(self._addresses[variable], data)
        return launch

    @property
    def variables(self) -> dict[str, Array]:
        """The bytes of each __device__ and __constant__ variable, by PTX name and by plain name."""
        plain = {declarations.variable_name(variable.name): data for variable, data in self._data.items()}
        return plain | {variable.name: data for variable, data in self._data.items()}

    def source_line(self, line: int) -> str:
        has_own_lines = self.source is None and self._user_file is not None
        lines = [] if has_own_lines else (self.source if self._user_file is not None else self.ptx).split("\n")  # type: ignore[union-attr]
        return lines[line - 1].strip() if 0 < line <= len(lines) else ""

    def describe(self, region: Region) -> tuple[str, ArrayInfo]:
        variable = region.origin
        if not isinstance(variable, Variable):
            return variable
        if (variable, region.size) not in self._descriptions:
            shape, dtype = declarations.declared_layout(variable, region.size, self.source or "")
            name, address = declarations.variable_name(variable.name), region.base - WINDOWS[region.space]
            if any(name == taken and other is not variable for (other, _), (taken, _) in self._descriptions.items()):
                name = variable.name
            self._descriptions[variable, region.size] = name, ArrayInfo(region.space, shape, dtype, address)
        return self._descriptions[variable, region.size]

    def variable_regions(self, parameters: list[bytes], dynamic_shared_bytes: int) -> list[Region]:
        empty = np.empty(0, U8)
        regions = [Region("global", 0, 0, ("null", ArrayInfo("global", (0,), UNTYPED, 0)), empty)]
        regions += [Region(each.space, self._addresses[each], each.size, each, data) for each, data in self._data.items()]
        for each in self._used_shared:
            size = dynamic_shared_bytes if each.extern else each.size
            regions.append(Region("shared", self._addresses[each], size, each, empty))
        for each, value in zip(self.parameters, parameters, strict=True):
            if each in self._addresses:
                regions.append(Region("param", self._addresses[each], each.size, each, np.frombuffer(value, U8)))
        return regions

    # What decoders ask for.

    def needs(self, function: Function, caller_line: int) -> None:
        if all(function is not queued for queued, _ in self._undecoded):
            self._undecoded.append((function, caller_line))

    def address_of(self, target: Variable | Function) -> int:
        if target not in self._addresses:
            if isinstance(target, Function):
                self._addresses[target] = FUNCTIONS_BASE + 16 * len(self._addresses)
            else:
                self._addresses[target] = self._layout.place(target.space, target.size)
        return self._addresses[target]

    def hidden_register(self, function: Function, name: str, dtype: DType) -> Register:
        if (function, name) not in self._hidden:
            self._hidden[function, name] = function.new_register(name, dtype)
        return self._hidden[function, name]

    def registers_read(self, function: Function) -> set[Operand]:
        """Every register that is used other than as the result of an atomic."""
        if function not in self._registers_read:
            operands = [each.operands[each.opcode.startswith("atom.") :] for each in _instructions(function)]
            self._registers_read[function] = {leaf for each in operands for leaf in _leaves(each) if isinstance(leaf, Register)}
        return self._registers_read[function]

    def _place_variables(self) -> None:
        reached, used = [self.entry], {}
        for function in reached:
            for instruction in _instructions(function):
                for leaf in _leaves(instruction.operands):
                    if isinstance(leaf, Symbol):
                        used[leaf.target] = True
                if instruction.opcode.startswith("call"):
                    reached += [each for each in self.module.functions.values() if not each.is_entry and each not in reached]
        shared = [each for each in self.module.variables if each.space == "shared" and each in used]
        dynamic = [each for each in shared if each.extern]
        self._used_shared = [each for each in shared if not each.extern] + dynamic[:1]
        for variable in self._used_shared:
            self.address_of(variable)
        self._addresses |= {variable: self._addresses[dynamic[0]] for variable in dynamic}
        for variable in self.module.variables:
            if variable.space != "shared":
                self.address_of(variable)
                self._data[variable] = self._initial_bytes(variable)

    def _initial_bytes(self, variable: Variable) -> Array:
        dtype, data = TYPES[variable.type], np.zeros(variable.size, U8)
        for place, value in enumerate(variable.initial):
            if isinstance(value, Symbol):
                window = WINDOWS[value.target.space] if isinstance(value.target, Variable) and not value.generic else 0
                value = Immediate(self.address_of(value.target) - window + value.offset)
            if not isinstance(value, Immediate):
                raise UnsupportedInstruction(f"the emulator cannot read the initial value of {variable.name}", variable.line)
            data[place * dtype.itemsize :][: dtype.itemsize] = encode(value, dtype).view(U8)
        return data

    def _find_user_file(self, source_name: str | None) -> int | None:
        for number, path in self.module.files.items():
            if source_name and PurePath(path).name == PurePath(source_name).name:
                return number
        location = next((each.location for each in _instructions(self.entry) if each.location), None)
        while location and location.inlined_at:
            location = location.inlined_at
        return location.file if location else None

    def _assign_lines(self, function: Function, line: int) -> None:
        """Code from a header takes the line that it was inlined at, else the line before, else its caller's."""
        for instruction in _instructions(function):
            location = instruction.location
            while location and (location.file != self._user_file or not location.line):
                location = location.inlined_at
            line = location.line if location else line
            instruction.line = instruction.ptx_line if self._user_file is None else line or 1
