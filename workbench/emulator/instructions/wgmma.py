"""Warpgroup matrix products.

The product is computed when it is issued. Two hidden registers count each warpgroup's committed and
finished groups, and each accumulator has a hidden stamp that says which group it waits for.
"""

import re
from collections.abc import Callable

import ml_dtypes
import numpy as np

from workbench.emulator.decoder import Decoder
from workbench.emulator.hazards.access_log import Kind
from workbench.emulator.hazards.ordering import Knowledge
from workbench.emulator.hazards.reports import hazard, witness
from workbench.emulator.instructions.flights import CHUNK, read_through_async_proxy
from workbench.emulator.instructions.rendezvous import aligned
from workbench.emulator.instructions.tensor_maps import swizzled
from workbench.emulator.machine.batch import Batch
from workbench.emulator.machine.flow import Action
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.memory import Port
from workbench.emulator.machine.threads import Flight, Threads, spread
from workbench.emulator.ptx.syntax import (
    PREDICATE,
    TYPES,
    U8,
    U32,
    U64,
    Array,
    Bundle,
    Immediate,
    Operand,
    Register,
)

WARPGROUP = 128
_ROWS = 64
_K_BYTES = 32
_SWIZZLES = (0, 128, 64, 32)  # by the descriptor's top two bits
_ELEMENTS: dict[str, np.dtype[np.generic]] = {
    "f16": np.dtype(np.float16),
    "bf16": np.dtype(ml_dtypes.bfloat16),
    "tf32": np.dtype(np.float32),
    "e4m3": np.dtype(ml_dtypes.float8_e4m3fn),
    "e5m2": np.dtype(ml_dtypes.float8_e5m2),
    "s8": np.dtype(np.int8),
    "u8": np.dtype(np.uint8),
}
_FORM = re.compile(r"m64n(\d{1,3})k(\d+)\.(f32|f16|s32)\.(\w+)\.(\w+)")


def hidden(decoder: Decoder, name: str) -> Register:
    return decoder.program.hidden_register(decoder.function, f"wgmma {name}", U32)


class _TensorCores:
    """Names each warpgroup's tensor core as an agent, whose clock counts committed groups."""

    def __init__(self, batch: Batch) -> None:
        self.agents = batch.launch.history.new_agents(batch.slots // WARPGROUP + 1)

    def of(self, threads: Threads) -> Array:
        return np.asarray(self.agents[threads.ids[::WARPGROUP] // WARPGROUP])


def _per_warpgroup(values: Array, threads: Threads) -> Array:
    return spread(values[::WARPGROUP], threads.count // WARPGROUP)


def wgmma(decoder: Decoder) -> Action:
    operation = decoder.require("fence", "commit_group", "wait_group", "mma_async")
    if operation == "mma_async":
        return _multiply(decoder)
    operands = decoder.operands(operation == "wait_group")
    read_committed = decoder.source(hidden(decoder, "committed"), U32)
    if operation != "wait_group":
        write = decoder.target(hidden(decoder, "fenced" if operation == "fence" else "committed"), U32)
        return aligned(decoder, lambda group: write(group, read_committed(group) + 1), warps=4)
    left, finished = decoder.constant(operands[0], *range(64)), hidden(decoder, "finished")
    read_finished, write_finished = decoder.source(finished, U32), decoder.target(finished, U32)

    def wait(group: Group) -> None:
        batch, threads = group.batch, group.threads
        counts = np.maximum(read_finished(group), np.maximum(read_committed(group), left) - left)
        write_finished(group, counts)
        if batch.launch.finds_races:
            pairs = zip(
                batch.state(_TensorCores).of(threads).tolist(),
                _per_warpgroup(counts, threads).tolist(),
                strict=True,
            )
            numbers = [batch.launch.history.add(Knowledge(facts={agent: count})) for agent, count in pairs]
            batch.ordering.acquire(threads.ids, np.repeat(numbers, WARPGROUP))

    return aligned(decoder, wait, warps=4)


def _numbers(raw: Array, element: str) -> Array:
    if element == "tf32":
        raw = raw.view(U32) & 0xFFFFE000
    return raw.view(_ELEMENTS[element]).astype(np.float64 if element[1:] == "8" else np.float32)


def _chunk_addresses(descriptors: Array, rows: int, transposed: bool) -> Array:
    """[warpgroup, ...]: where a tile's 16-byte chunks are; [row, 2], or [16, row / 8] if transposed."""
    start, leading, stride = ((descriptors[:, None, None] >> shift & 0x3FFF) << 4 for shift in (0, 16, 32))
    span = _SWIZZLES[descriptors[0] >> 62 & 3]
    line, chunk = np.ogrid[:16, : rows // 8] if transposed else np.ogrid[:rows, :2]
    if not span:
        down, across = (leading, stride) if transposed else (stride, leading)
        return np.asarray(start + line % 8 * CHUNK + line // 8 * down + chunk * across)
    per_line = span // CHUNK
    linear = (
        start + line % 8 * span + line // 8 * stride + chunk % per_line * CHUNK + chunk // per_line * leading
    )
    return swizzled(linear, span)


def _shared_tile(
    decoder: Decoder, descriptor: Operand, rows: int, element: str, transposed: bool
) -> Callable[[Group], Array]:
    """Reads [warpgroup, row, k] through a matrix descriptor."""
    read_descriptor, read_committed = (
        decoder.source(descriptor, TYPES["s64"]),
        decoder.source(hidden(decoder, "committed"), U32),
    )
    port = Port(decoder.instruction, Kind.READ, "shared", U64, 2)
    decoder.program.reads_through_async_proxy = True

    def read(group: Group) -> Array:
        batch, threads, given = group.batch, group.threads, read_descriptor(group)
        descriptors = _per_warpgroup(given, threads)
        if len(given) > 1 and (given.reshape(-1, WARPGROUP) != descriptors[:, None]).any():
            seen = witness(batch, port.instruction, threads.ids[0], "issues it")
            cure = "Compute the descriptor from the warpgroup's number, not from the warp's or the thread's."
            raise hazard(
                batch.launch, "barrier", "threads of a warpgroup give different descriptors", [seen], cure
            )
        if (descriptors >> 49 & 7).any() or (descriptors >> 62 != descriptors[0] >> 62).any():
            raise decoder.unsupported(
                "a descriptor's base offset, or a swizzle that differs between warpgroups,"
            )
        addresses, pieces = _chunk_addresses(descriptors, rows, transposed), rows * 2
        ids = (threads.ids[::WARPGROUP, None] + np.arange(pieces) * WARPGROUP // pieces).ravel()
        groups = _per_warpgroup(read_committed(group), threads).astype(np.int64)
        flight = Flight(
            batch.state(_TensorCores).of(threads).repeat(pieces), groups.repeat(pieces), bulk=True
        )
        raw = read_through_async_proxy(
            batch, port, Threads(ids, batch.stride, flight), addresses.ravel().view(U64)
        )
        tile = _numbers(raw, element).reshape(*addresses.shape[:2], -1)
        return tile.swapaxes(1, 2) if transposed else tile

    return read


def _from_fragments(registers: list[Array], threads: Threads) -> Array:
    """[warpgroup, row, column]. Registers come in pairs, eight rows apart; lanes sit side by side."""
    table = np.stack([spread(each, threads.count) for each in registers])
    # [column block, row half, warpgroup, warp, lane / 4, lane % 4]
    return (
        table.reshape(-1, 2, threads.count // WARPGROUP, 4, 8, 4)
        .transpose(2, 3, 1, 4, 0, 5)
        .reshape(threads.count // WARPGROUP, _ROWS, -1)
    )


def _multiply(decoder: Decoder) -> Action:
    form = _FORM.fullmatch(".".join(each for each in decoder.modifiers if each not in ("sync", "aligned")))
    if form is None or not {form[4], form[5]} <= _ELEMENTS.keys():
        raise decoder.unsupported()
    columns, depth, (result, a_type, b_type) = int(form[1]), int(form[2]), form.groups()[2:]
    itemsize, is_integer = _ELEMENTS[a_type].itemsize, result == "s32"
    legal = (
        columns in range(8, 257, 8) and depth * itemsize == _K_BYTES and (a_type == b_type or itemsize == 1)
    )
    if not (
        legal
        and _ELEMENTS[b_type].itemsize == itemsize
        and is_integer == (a_type[1:] == "8") == (b_type[1:] == "8")
    ):
        raise decoder.unsupported()
    decoder.modifiers = [each for each in decoder.modifiers if each in ("sync", "aligned")]

    given = decoder.instruction.operands
    in_registers = len(given) > 1 and isinstance(given[1], Bundle)
    flips = (2 - in_registers) * (itemsize == 2)
    target, a, b, keep, *options = decoder.operands(4 + 2 * (not is_integer) + flips)
    sign = 1 if is_integer else decoder.constant(options[0], 1, -1) * decoder.constant(options[1], 1, -1)
    flip_a, flip_b = (
        bool(decoder.constant(each, 0, 1)) for each in [Immediate(0), Immediate(0), *options[2:]][-2:]
    )
    read_b = _shared_tile(decoder, b, columns, b_type, flip_b)
    if in_registers:
        a_readers = [decoder.source(item, U32) for item in decoder.items(a, 4)]

        def read_a(group: Group) -> Array:
            words = _from_fragments([read(group) for read in a_readers], group.threads)
            return _numbers(np.ascontiguousarray(words).view(U8), a_type)
    else:
        read_a = _shared_tile(decoder, a, _ROWS, a_type, flip_a)  # type: ignore[assignment]

    dtype, per_register = TYPES[result], 4 // TYPES[result].itemsize
    accumulators = decoder.items(target, columns // 2 // per_register)
    readers = [decoder.source(item, U32) for item in accumulators]
    writers = [decoder.target(item, U32) for item in accumulators]
    read_keep, read_fenced = decoder.source(keep, PREDICATE), decoder.source(hidden(decoder, "fenced"), U32)
    instruction = decoder.instruction
    decoder.cost = 300

    def run(group: Group) -> None:
        batch, threads = group.batch, group.threads
        if batch.launch.finds_races and not read_fenced(group).all():
            seen = witness(batch, instruction, threads.ids[0], "issues it")
            raise hazard(
                batch.launch,
                "async",
                "a wgmma with no wgmma.fence before it",
                [seen],
                "Run wgmma.fence first.",
            )
        product = read_a(group) @ read_b(group).swapaxes(1, 2)
        # To [column block, row half, pair, thread], the order of the accumulator's registers.
        product = (
            product.reshape(-1, 4, 2, 8, columns // 8, 4, 2)
            .transpose(4, 2, 6, 0, 1, 3, 5)
            .reshape(-1, 2, threads.count)
        )
        held = np.stack([spread(read(group), threads.count) for read in readers]).view(dtype)
        if per_register == 2:
            product = product.swapaxes(1, 2)
        before = (
            held
            if (keeps := read_keep(group)).all()
            else np.where(keeps.repeat(per_register if len(keeps) > 1 else 1), held, 0)
        )
        total = before + sign * product.reshape(held.shape)
        for write, values in zip(
            writers, (total.astype(np.int64) if is_integer else total).astype(dtype).view(U32), strict=True
        ):
            write(group, values)
        if batch.launch.profiler:
            batch.launch.profiler.counters(instruction).tensor_flops += columns * depth * threads.count

    return aligned(decoder, run, warps=4)
