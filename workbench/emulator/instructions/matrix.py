"""Warp-wide matrix instructions. In an 8×8 fragment, lane l holds pair l % 4 of row l / 4."""

from collections.abc import Callable

import numpy as np

from workbench.emulator.decoder import SHARED, Decoder
from workbench.emulator.errors import UnsupportedInstruction
from workbench.emulator.forms.matrix import lookup_mma
from workbench.emulator.hazards.access_log import Kind
from workbench.emulator.instructions.rendezvous import aligned
from workbench.emulator.machine.flow import Action
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.memory import Port
from workbench.emulator.machine.threads import WARP, Threads, pick
from workbench.emulator.ptx.syntax import U16, U32, U64, Array, Operand


def _transposed(matrices: Array) -> Array:
    return np.ascontiguousarray(matrices.swapaxes(-1, -2))


def _row_access(
    decoder: Decoder, address: Operand, kind: Kind
) -> tuple[int, Port, Callable[[Group], tuple[Threads, Array]]]:
    """Lanes 8i to 8i + 7 give the addresses of the 16-byte rows of matrix i."""
    decoder.require("m8n8")
    decoder.require("b16")
    count = int(decoder.require("x1", "x2", "x4")[1])
    port, read_address = decoder.address(address, kind, decoder.take_space(*SHARED), U64, 2)
    decoder.cost = 16

    def rows(group: Group) -> tuple[Threads, Array]:
        if count == 4:
            return group.threads, read_address(group)
        givers = np.flatnonzero(group.threads.lanes < 8 * count)
        return group.threads.select(givers), pick(read_address(group), givers)

    return count, port, rows


def load_matrix(decoder: Decoder) -> Action:
    target, address = decoder.operands(2)
    transposes = decoder.take("trans")
    count, port, rows = _row_access(decoder, address, Kind.READ)
    writers = [decoder.target(item, U32) for item in decoder.items(target, count)]

    def run(group: Group) -> None:
        threads, addresses = rows(group)
        halves = np.empty((threads.count, 2), U64)
        halves[:, 0], halves[:, 1] = group.batch.memory.load(port, threads, addresses)
        matrices = halves.view(U16).reshape(-1, count, 8, 8)
        fragments = (_transposed(matrices) if transposes else matrices).view(U32)
        for number, write in enumerate(writers):
            write(group, fragments[:, number].ravel())

    return aligned(decoder, run)


def store_matrix(decoder: Decoder) -> Action:
    address, source = decoder.operands(2)
    transposes = decoder.take("trans")
    count, port, rows = _row_access(decoder, address, Kind.WRITE)
    readers = [decoder.source(item, U32) for item in decoder.items(source, count)]

    def run(group: Group) -> None:
        fragments = np.stack([group.threads.by_warp(read(group)) for read in readers], axis=1)
        matrices = fragments.view(U16).reshape(-1, count, 8, 8)
        halves = (_transposed(matrices) if transposes else matrices).view(U64).reshape(-1, 2)
        group.batch.memory.store(port, *rows(group), list(halves.T))

    return aligned(decoder, run)


def move_matrix(decoder: Decoder) -> Action:
    for modifier in ("m8n8", "trans", "b16"):
        decoder.require(modifier)
    target, source = decoder.operands(2)
    read, write = decoder.source(source, U32), decoder.target(target, U32)

    def run(group: Group) -> None:
        matrices = np.ascontiguousarray(group.threads.by_warp(read(group))).view(U16).reshape(-1, 8, 8)
        write(group, _transposed(matrices).view(U32).ravel())

    return aligned(decoder, run)


def multiply(decoder: Decoder) -> Action:
    instruction = decoder.instruction
    try:
        form = lookup_mma(instruction.opcode)
    except UnsupportedInstruction as refusal:
        raise UnsupportedInstruction(str(refusal), instruction.ptx_line) from None
    target, *sources = (decoder.items(*pair) for pair in zip(decoder.operands(4), form.counts, strict=True))
    writers = [decoder.target(item, form.dtypes[0]) for item in target]
    readers = [
        [decoder.source(item, dtype) for item in items]
        for items, dtype in zip(sources, form.dtypes[1:], strict=True)
    ]
    decoder.cost = 30

    def run(group: Group) -> None:
        threads = group.threads
        results = form.compute(*([threads.by_warp(read(group)) for read in each] for each in readers))
        for write, result in zip(writers, results, strict=True):
            write(group, result.ravel())
        if profiler := group.batch.launch.profiler:
            profiler.counters(instruction).tensor_flops += form.flops * threads.count // WARP

    action = aligned(decoder, run)
    decoder.modifiers.clear()
    return action
