"""GGUF model files. The file is mapped and only its header is read, so a model of any size opens at once.

model = read_gguf("model.gguf")
tensor = model["blk.0.attn_q.weight"]
tensor.type, tensor.shape, tensor.data.shape      # GgmlType.Q4_0, (128, 512), (128, 288)
tensor.type.decode(tensor.data[:4])               # four rows, as f32[4, 512]
"""

import difflib
import math
import mmap
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from .gguf_header import UINT32, UINT64, Cursor, GgufError, Metadata
from .integers import ceil_div
from .quant import GgmlType

__all__ = ["GgufError", "GgufFile", "GgufTensor", "read_gguf"]

MAX_TENSORS = 1 << 16
MAX_KEYS = 1 << 16
MAX_DIMS = 8
MAX_ELEMENTS = 1 << 48
DEFAULT_ALIGNMENT = 32

_ADMITTED = {q.id: q for q in GgmlType}
# By id: the name, a block's elements and its bytes. Knowing sizes lets a cut-off file be noticed.
_TYPES = {q.id: (q.name, q.block_size, q.block_bytes) for q in GgmlType} | {
    16: ("IQ2_XXS", 256, 66),
    17: ("IQ2_XS", 256, 74),
    18: ("IQ3_XXS", 256, 98),
    19: ("IQ1_S", 256, 50),
    20: ("IQ4_NL", 32, 18),
    21: ("IQ3_S", 256, 110),
    22: ("IQ2_S", 256, 82),
    23: ("IQ4_XS", 256, 136),
    24: ("I8", 1, 1),
    25: ("I16", 1, 2),
    26: ("I32", 1, 4),
    27: ("I64", 1, 8),
    28: ("F64", 1, 8),
    29: ("IQ1_M", 256, 56),
    34: ("TQ1_0", 256, 54),
    35: ("TQ2_0", 256, 66),
    39: ("MXFP4", 32, 17),
    40: ("NVFP4", 64, 36),
    41: ("Q1_0", 128, 18),
}


@dataclass(frozen=True, eq=False)
class GgufTensor:
    """A tensor that cannot be decoded has no `type`, and `reason` says why.

    `shape` is row-major. `data` is a read-only view of the file, u8[*shape[:-1], row bytes]; it is empty
    when the rows' size is not known. `offset` is where it starts in the file.
    """

    name: str
    type: GgmlType | None
    type_name: str
    shape: tuple[int, ...]
    offset: int
    reason: str | None
    data: NDArray[np.uint8] = field(repr=False)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def decode(self) -> NDArray[np.float32]:
        """All the values. For a few rows of a large tensor, use `type.decode(data[rows])`."""
        if self.type is None:
            raise ValueError(f"{self.name!r} cannot be decoded: {self.reason}")
        return self.type.decode(self.data).reshape(self.shape)


@dataclass(frozen=True, eq=False, repr=False)
class GgufFile(Mapping[str, GgufTensor]):
    """Every tensor by name, in the file's order. The mapping ends with the last reference to its data."""

    path: Path
    metadata: Mapping[str, Any]
    _tensors: Mapping[str, GgufTensor]

    __eq__, __hash__ = object.__eq__, object.__hash__

    @property
    def undecodable(self) -> dict[str, str]:
        """The reason for each tensor that has no `type`."""
        return {name: tensor.reason for name, tensor in self.items() if tensor.reason}

    def __getitem__(self, name: str) -> GgufTensor:
        if name not in self._tensors:
            nearest = difflib.get_close_matches(str(name), self._tensors, cutoff=0.3)
            raise KeyError(f"{self.path.name} has no tensor {name!r}; the nearest names are {nearest}")
        return self._tensors[name]

    def __contains__(self, name: object) -> bool:
        return name in self._tensors

    def __iter__(self) -> Iterator[str]:
        return iter(self._tensors)

    def __len__(self) -> int:
        return len(self._tensors)

    def __repr__(self) -> str:
        return f"<GgufFile {str(self.path)!r}: {len(self):,} tensors, {len(self.undecodable):,} undecodable>"


def read_gguf(path: str | os.PathLike[str]) -> GgufFile:
    """Open a GGUF file, as a mapping from names to tensors. No weight is read until it is used.

    An empty, cut-off, damaged or foreign file raises `GgufError`, a ValueError, with the cause.
    Do not shorten or rewrite the file while its tensors are in use: they are views of it.
    """
    path = Path(path).expanduser()
    try:
        size = path.stat().st_size
        if not path.is_file():
            raise GgufError("it is a folder or a device. Name the .gguf file itself")
        if not size:
            raise GgufError("it is empty. Download it again")
        with path.open("rb") as file:
            buffer = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        return GgufFile(path, *_parse(buffer))
    except GgufError as error:
        raise GgufError(f"cannot open {path} as GGUF: {error}") from None


def _parse(buffer: Any) -> tuple[Metadata, dict[str, GgufTensor]]:
    cursor = Cursor(buffer)
    _check_format(cursor)
    tensor_count, key_count = cursor.count("tensors", MAX_TENSORS), cursor.count("keys", MAX_KEYS)
    metadata = Metadata(cursor, key_count)
    entries: dict[str, tuple[tuple[int, ...], int, int]] = {}
    for index in range(tensor_count):
        name = cursor.text(f"the name of tensor {index}")
        if name in entries:
            raise GgufError(f"it is damaged: the tensor {name!r} appears twice")
        what = f"the entry of {name!r}"
        dims = [
            cursor.number(UINT64, what) for _ in range(cursor.count(f"dims of {name!r}", MAX_DIMS, UINT32))
        ]
        entries[name] = tuple(dims[::-1]), cursor.number(UINT32, what), cursor.number(UINT64, what)

    alignment = _alignment(metadata)
    start, contents = ceil_div(cursor.at, alignment) * alignment, np.frombuffer(buffer, np.uint8)
    tensors = {}
    for name, (shape, type_id, offset) in entries.items():
        if offset % alignment:
            raise GgufError(f"it is damaged: {name!r} starts at {offset:,}, not at a multiple of {alignment}")
        tensors[name] = _tensor(name, shape, type_id, start + offset, contents)
    return metadata, tensors


def _check_format(cursor: Cursor) -> None:
    opening = bytes(cursor.buffer[:24])
    if opening.startswith(b"version https://git-lfs"):
        raise GgufError("it is a Git LFS pointer, not the model. Run `git lfs pull`")
    if not b"GGUF".startswith(opening[:4]):
        raise GgufError(f"it starts with {opening[:12]!r}, not b'GGUF'. Convert the model to GGUF first")
    cursor.take(4, "the magic")
    version = cursor.number(UINT32, "the version")
    if version in (2 << 24, 3 << 24):
        raise GgufError("it is big-endian. Convert it with `gguf-convert-endian FILE little`")
    if version not in (2, 3):
        raise GgufError(f"it has version {version}, and only 2 and 3 can be read. Convert the model again")


def _alignment(metadata: Metadata) -> int:
    key = "general.alignment"
    if key not in metadata:
        return DEFAULT_ALIGNMENT
    if metadata.kind(key) != UINT32 or metadata[key].bit_count() != 1:
        raise GgufError(f"it is damaged: {key} must be a power of two, stored as a u32")
    return int(metadata[key])


def _tensor(
    name: str, shape: tuple[int, ...], type_id: int, offset: int, contents: NDArray[np.uint8]
) -> GgufTensor:
    if math.prod(max(extent, 1) for extent in shape) > MAX_ELEMENTS:
        raise GgufError(f"it is damaged: {name!r} claims the shape {shape}, above {MAX_ELEMENTS:,} elements")
    type_name, block_size, block_bytes = _TYPES.get(type_id, (f"type {type_id}", 1, 0))
    *rows, columns = shape or (1,)
    reason = None
    if type_id not in _ADMITTED:
        reason = f"{type_name} is not one of the {len(GgmlType)} types that have a decoder here"
    if columns % block_size:
        reason, block_bytes = f"its rows of {columns:,} are not whole {type_name} blocks of {block_size}", 0
    row_bytes = columns // block_size * block_bytes
    end = offset + math.prod(rows) * row_bytes
    if end > len(contents) and 0 not in shape:
        raise GgufError(
            f"it is cut off: {name!r} runs to byte {end:,}, but the file ends at {len(contents):,}. "
            "Download it again"
        )
    data = contents[offset:end].reshape(*rows, row_bytes)
    return GgufTensor(name, None if reason else _ADMITTED[type_id], type_name, shape, offset, reason, data)
