"""Instructions that only compute. The arithmetic itself is in `forms`."""

import numpy as np

from workbench.emulator import forms
from workbench.emulator.decoder import SHARED, Decoder
from workbench.emulator.errors import UnsupportedInstruction
from workbench.emulator.machine.flow import Action
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.regions import WINDOW_BYTES, WINDOWS
from workbench.emulator.ptx.syntax import PREDICATE, TYPES, U64, UNSIGNED, Bundle, Operand, Register

_SPACES = (*SHARED, "global", "local", "const", "param", "param::entry")


def arithmetic(decoder: Decoder) -> Action:
    instruction = decoder.instruction
    if not instruction.operands:
        raise decoder.unsupported()
    first, *operands = instruction.operands
    results: list[Operand] = (
        list(first.items) if isinstance(first, Bundle) and first.bracket == "|" else [first]
    )
    if decoder.mnemonic in ("addc", "subc", "madc"):
        operands.append(decoder.program.hidden_register(decoder.function, "carry", PREDICATE))
    if "cc" in decoder.modifiers:
        results.append(decoder.program.hidden_register(decoder.function, "carry", PREDICATE))
    try:
        form = forms.lookup(instruction.opcode, len(results), len(operands))
    except UnsupportedInstruction as refusal:
        raise UnsupportedInstruction(str(refusal), instruction.ptx_line) from None
    if form is None:
        raise decoder.unsupported()
    decoder.modifiers.clear()
    compute = form.compute
    readers = [decoder.source(*pair) for pair in zip(operands, form.operands, strict=True)]
    writers = [decoder.target(*pair) for pair in zip(results, form.results, strict=True)]

    def run(group: Group) -> None:
        values = compute(*[read(group) for read in readers])
        for write, value in zip(writers, values if len(writers) > 1 else (values,), strict=True):
            write(group, value)

    if (
        len(results) > 1
        or not isinstance(first, Register)
        or first.dtype.itemsize != form.results[0].itemsize
    ):
        return run

    # Nearly every instruction is one of these, and the general way doubles its overhead.
    a, b, c = [*readers, readers[0], readers[0]][:3]

    def unary(group: Group) -> None:
        group[first] = compute(a(group))

    def binary(group: Group) -> None:
        group[first] = compute(a(group), b(group))

    def ternary(group: Group) -> None:
        group[first] = compute(a(group), b(group), c(group))

    return {1: unary, 2: binary, 3: ternary}.get(len(readers), run)


def move(decoder: Decoder) -> Action:
    dtype = TYPES[decoder.require(*TYPES)]
    target, source = decoder.operands(2)
    bundle = target if isinstance(target, Bundle) else source
    if not isinstance(bundle, Bundle):
        read, write = decoder.source(source, dtype), decoder.target(target, dtype)
        return lambda group: write(group, read(group))

    parts = decoder.items(bundle, *(count for count in (1, 2, 4) if count <= dtype.itemsize))
    count, part_type = len(parts), UNSIGNED[dtype.itemsize // len(parts)]
    if bundle is target:
        read, writers = decoder.source(source, dtype), [decoder.target(part, part_type) for part in parts]

        def unpack(group: Group) -> None:
            pieces = np.ascontiguousarray(read(group)).view(part_type)
            for place, write in enumerate(writers):
                write(group, pieces[place::count].copy())

        return unpack

    write, readers = decoder.target(target, dtype), [decoder.source(part, part_type) for part in parts]

    def pack(group: Group) -> None:
        values = [read(group) for read in readers]
        pieces = np.empty(max(map(len, values)) * count, part_type)
        for place, value in enumerate(values):
            pieces[place::count] = value
        write(group, pieces.view(dtype))

    return pack


def _window(decoder: Decoder) -> int:
    if (space := decoder.take_space(*_SPACES)) is None:
        raise decoder.unsupported()
    return WINDOWS[space]


def convert_address(decoder: Decoder) -> Action:
    convert = np.subtract if decoder.take("to") else np.add
    window = np.array([_window(decoder)], U64)
    decoder.require("u64")
    target, source = decoder.operands(2)
    read, write = decoder.source(source, U64), decoder.target(target, U64)
    if not window:
        return lambda group: write(group, read(group))
    return lambda group: write(group, convert(read(group), window))


def is_in_space(decoder: Decoder) -> Action:
    window = _window(decoder)
    target, source = decoder.operands(2)
    read, write = decoder.source(source, U64), decoder.target(target, PREDICATE)
    if not window:
        return lambda group: write(group, read(group) >= max(WINDOWS.values()) + WINDOW_BYTES)
    return lambda group: write(group, read(group) - window < WINDOW_BYTES)
