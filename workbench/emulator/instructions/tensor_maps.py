"""Tensor maps. A GPU's encoding is secret, so the emulator has its own, in the same 128 bytes."""

import numpy as np

from workbench.emulator.arguments import TiledMap
from workbench.emulator.decoder import SHARED, Decoder
from workbench.emulator.hazards.access_log import Kind
from workbench.emulator.instructions.flights import CHUNK
from workbench.emulator.instructions.rendezvous import aligned
from workbench.emulator.machine.flow import Action, Reader
from workbench.emulator.machine.groups import Group
from workbench.emulator.machine.memory import Port
from workbench.emulator.machine.threads import WARP, pick, spread
from workbench.emulator.ptx.syntax import TYPES, U8, U64, Array, Operand

SIZE = 128
SWIZZLES = (0, 32, 64, 128)
_MAX_BOX = 256
# Fields carry the names that tensormap.replace gives them. Dimensions run innermost first.
_LAYOUT = np.dtype(
    [
        ("global_address", "u8"),
        ("global_stride", "u8", 4),
        *((name, "u4", 5) for name in ("global_dim", "box_dim", "element_stride")),
        *((name, "u4") for name in ("rank", "elemtype", "interleave_layout", "swizzle_mode", "fill_mode")),
        ("unused", "u8"),
    ]
)
# By elemtype. The types that flush or round values on the way are left out.
_ELEMENT_BYTES = {0: 1, 1: 2, 2: 4, 3: 4, 4: 8, 5: 8, 6: 2, 7: 4, 9: 8, 10: 2}


def swizzled(addresses: Array, span: int) -> Array:
    """Shared addresses after a swizzle of `span` bytes: the 128-byte row's number flips the chunk's."""
    return addresses ^ (addresses >> 7 & span // CHUNK - 1) << 4 if span else addresses


def encode(argument: TiledMap, address: int) -> bytes:
    array, rank = argument.buffer.array, argument.buffer.array.ndim
    record = np.zeros((), _LAYOUT)
    record["global_address"], record["rank"] = address, rank - 1
    record["global_stride"][: rank - 1] = np.cumprod(array.shape[:0:-1]) * array.itemsize
    record["global_dim"][:rank], record["box_dim"][:rank] = array.shape[::-1], argument.box[::-1]
    record["element_stride"], record["swizzle_mode"] = 1, SWIZZLES.index(argument.swizzle)
    record["elemtype"] = next(code for code, size in _ELEMENT_BYTES.items() if size == array.itemsize)
    return record.tobytes()


class Tensor:
    def __init__(self, encoded: bytes) -> None:
        self.fields = fields = np.frombuffer(encoded, _LAYOUT)[0]
        self.rank = int(fields["rank"]) + 1
        self.itemsize = _ELEMENT_BYTES.get(int(fields["elemtype"]), 0)
        self.box = fields["box_dim"][: self.rank].astype(np.int64)
        self.strides = fields["global_stride"][: self.rank - 1].astype(np.int64)

    def problem(self, rank: int, corners: Array, shared: Array) -> str | None:
        fields = self.fields
        if rank != self.rank or not self.box.all() or self.box.max() > _MAX_BOX:
            return f"The operand is no tensor map of rank {rank} with box sides of 1 to {_MAX_BOX}."
        plain = not (
            fields["interleave_layout"] or fields["fill_mode"] or (fields["element_stride"][:rank] != 1).any()
        )
        if not (plain and self.itemsize and fields["swizzle_mode"] < len(SWIZZLES)):
            return "The emulator has no interleaving, element strides, NaN fill, or ftz and tf32 types."
        row_bytes, swizzle = self.box[0] * self.itemsize, SWIZZLES[fields["swizzle_mode"]]
        if swizzle not in (0, row_bytes):
            return f"The emulator needs box rows ({row_bytes} bytes) as wide as the swizzle ({swizzle})."
        if row_bytes % CHUNK or (self.strides % CHUNK).any() or (corners[:, 0] * self.itemsize % CHUNK).any():
            return f"Box rows, strides and the innermost coordinate must be multiples of {CHUNK} bytes."
        if (shared % 128).any():
            return "The shared address must be a multiple of 128 bytes."
        return None

    def pieces(self, corners: Array, shared: Array) -> tuple[Array, Array, Array]:
        """[box, piece]: shared address, global address, and how many of its bytes lie inside the tensor."""
        dims = self.fields["global_dim"].astype(np.int64)
        *outer, chunk = np.indices((*self.box[:0:-1], self.box[0] * self.itemsize // CHUNK)).reshape(
            self.rank, -1
        )
        byte = corners[:, :1] * self.itemsize + chunk * CHUNK
        sizes = np.clip(dims[0] * self.itemsize - byte, 0, CHUNK) * (byte >= 0)
        in_global = byte + self.fields["global_address"].astype(np.int64)
        for dim, within in enumerate(reversed(outer), 1):
            position = corners[:, dim, None] + within
            sizes *= (position >= 0) & (position < dims[dim])
            in_global += position * self.strides[dim - 1]
        linear = shared[:, None] + np.arange(len(chunk)) * CHUNK
        return swizzled(linear, SWIZZLES[self.fields["swizzle_mode"]]), in_global, sizes


def reader(decoder: Decoder, address: Operand, space: str | None) -> Reader:
    """Reads [thread, byte]: the tensor map at each thread's address, which is a multiple of 64."""
    half, read_address = decoder.address(address, Kind.READ, space, U64, 8)
    ports = [half, Port(half.instruction, half.kind, half.space, U64, 8, half.offset + SIZE // 2)]

    def read(group: Group) -> Array:
        memory, threads, words = group.batch.memory, group.threads, []
        for port in ports:
            words += [spread(each, threads.count) for each in memory.load(port, threads, read_address(group))]
        return np.stack(words, axis=1).view(U8)

    return read


def edit(decoder: Decoder) -> Action:
    return (
        _replace(decoder) if decoder.require("replace", "cp_fenceproxy") == "replace" else _publish(decoder)
    )


def _replace(decoder: Decoder) -> Action:
    decoder.require("tile")
    decoder.require("b1024")
    assert _LAYOUT.fields is not None
    field_type, offset = _LAYOUT.fields[decoder.require(*list(_LAYOUT.fields)[:-1])][:2]
    dtype = TYPES[decoder.require(f"b{8 * field_type.base.itemsize}")]
    address, *place, value = decoder.operands(2 + field_type.ndim)
    offset += decoder.constant(place[0], *range(field_type.shape[0])) * dtype.itemsize if place else 0
    start, read_address = decoder.address(address, Kind.WRITE, decoder.take_space("global", *SHARED), dtype)
    port = Port(start.instruction, start.kind, start.space, dtype, 1, start.offset + offset)
    read_value = decoder.source(value, dtype)
    return lambda group: group.batch.memory.store(
        port, group.threads, read_address(group), [read_value(group)]
    )


def _publish(decoder: Decoder) -> Action:
    for options in (
        ("global",),
        SHARED,
        ("tensormap::generic",),
        ("release",),
        ("cta", "cluster", "gpu", "sys"),
    ):
        decoder.require(*options)
    target, source, size = decoder.operands(3)
    decoder.constant(size, SIZE)
    to_port, read_to = decoder.address(target, Kind.WRITE, "global", U64, SIZE // 8)
    from_port, read_from = decoder.address(source, Kind.READ, "shared", U64, SIZE // 8)

    def run(group: Group) -> None:
        batch, leaders = group.batch, np.arange(0, group.threads.count, WARP)
        threads = group.threads.select(leaders)
        # The warp makes the copy as one: it is ordered after what its lanes did, and before what they do.
        batch.ordering.sync_warps(group.threads)
        words = batch.memory.load(from_port, threads, pick(read_from(group), leaders))
        batch.memory.store(to_port, threads, pick(read_to(group), leaders), words)
        batch.ordering.sync_warps(group.threads)

    return aligned(decoder, run)
