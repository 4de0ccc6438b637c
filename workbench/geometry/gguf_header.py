"""The bytes of a GGUF header: little-endian numbers, strings and arrays, read with every bound checked.

>>> cursor = Cursor(b"\\x02\\0\\0\\0\\0\\0\\0\\0hi\\x07\\0\\0\\0")
>>> cursor.text("a key"), cursor.value(UINT32)
('hi', 7)
"""

import struct
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

MAX_HEADER_BYTES = 1 << 29
MAX_NAME_BYTES = 1024
MAX_STRINGS = 1 << 22
MAX_ARRAYS = 1 << 16
MAX_NESTING = 8

UINT32, STRING, ARRAY, UINT64 = 4, 8, 9, 10
_NUMBERS = {
    kind: struct.Struct(f"<{letter}")
    for kind, letter in zip((0, 1, 2, 3, 4, 5, 6, 7, 10, 11, 12), "BbHhIif?Qqd", strict=True)
}


class GgufError(ValueError):
    """A file that is not a whole, well-formed GGUF file."""


class Cursor:
    """A place in a header. Nothing is allocated for a count until the file is known to have room for it."""

    def __init__(self, buffer: Any, at: int = 0) -> None:
        self.buffer, self.at = buffer, at
        self._strings_left, self._arrays_left = MAX_STRINGS, MAX_ARRAYS

    def take(self, size: int, what: str) -> int:
        """Step over `size` bytes, and return where they start."""
        start, self.at = self.at, self.at + size
        if self.at > len(self.buffer):
            raise GgufError(
                f"it is cut off or damaged: {what} needs {size:,} bytes from byte {start:,}, but the file "
                f"ends at {len(self.buffer):,}. Download it again"
            )
        if self.at > MAX_HEADER_BYTES:
            raise GgufError(f"it is damaged: {what} takes the header past {MAX_HEADER_BYTES:,} bytes")
        return start

    def number(self, kind: int, what: str) -> Any:
        return _NUMBERS[kind].unpack_from(self.buffer, self.take(_NUMBERS[kind].size, what))[0]

    def count(self, what: str, most: int, kind: int = UINT64) -> int:
        count: int = self.number(kind, f"the number of {what}")
        if count > most:
            raise GgufError(f"it is damaged: its header claims {count:,} {what}, and the limit is {most:,}")
        return count

    def text(self, what: str, most: int = MAX_NAME_BYTES) -> str:
        start = self.take(self.count(f"bytes in {what}", most), what)
        return str(self.buffer[start : self.at], "utf-8", "backslashreplace")

    def skip(self, kind: int, what: str, count: int = 1, depth: int = 0) -> None:
        """Step over `count` values of one type, checking them but keeping none."""
        if kind in _NUMBERS:
            self.take(count * _NUMBERS[kind].size, what)
        elif kind == STRING:
            self._skip_strings(count, what)
        elif kind == ARRAY:
            self._arrays_left -= count
            if self._arrays_left < 0 or depth == MAX_NESTING:
                raise GgufError(
                    f"it is damaged: {what} passes the limit of {MAX_ARRAYS:,} arrays, {MAX_NESTING} deep"
                )
            for _ in range(count):
                self.skip(self.number(UINT32, what), what, self.number(UINT64, what), depth + 1)
        else:
            raise GgufError(f"it is damaged: {what} has the type {kind}, and GGUF's go from 0 to 12")

    def value(self, kind: int) -> Any:
        """A value that `skip` has passed. An array of numbers is a view of the file; others are lists."""
        if kind == STRING:
            return self.text("a string", MAX_HEADER_BYTES)
        if kind != ARRAY:
            return self.number(kind, "a number")
        kind, count = self.number(UINT32, "an array"), self.number(UINT64, "an array")
        if kind not in _NUMBERS:
            return [self.value(kind) for _ in range(count)]
        start = self.take(count * _NUMBERS[kind].size, "an array")
        return np.frombuffer(self.buffer, _NUMBERS[kind].format, count, start)

    def _skip_strings(self, count: int, what: str) -> None:
        self._strings_left -= count
        if self._strings_left < 0:
            raise GgufError(
                f"it is damaged: {what} claims {count:,} strings, and a header's limit is {MAX_STRINGS:,}"
            )
        # A vocabulary is nearly all of a header, so this loop is nearly all the time that opening takes.
        buffer, at, length_at = self.buffer, self.at, _NUMBERS[UINT64].unpack_from
        last = min(len(buffer), MAX_HEADER_BYTES) - 8
        for _ in range(count):
            if at > last:
                at += 8
                break
            at += 8 + length_at(buffer, at)[0]
        self.take(at - self.at, what)


class Metadata(Mapping[str, Any]):
    """A header's keys. A value is decoded when it is asked for, so a vocabulary costs no memory till then."""

    def __init__(self, cursor: Cursor, count: int) -> None:
        self._buffer = cursor.buffer
        self._places: dict[str, tuple[int, int]] = {}
        for index in range(count):
            key = cursor.text(f"key {index}")
            if key in self._places:
                raise GgufError(f"it is damaged: the key {key!r} appears twice")
            kind = cursor.number(UINT32, f"the type of {key!r}")
            self._places[key] = kind, cursor.at
            cursor.skip(kind, f"the value of {key!r}")

    def kind(self, key: str) -> int:
        return self._places[key][0]

    def __getitem__(self, key: str) -> Any:
        kind, at = self._places[key]
        return Cursor(self._buffer, at).value(kind)

    def __contains__(self, key: object) -> bool:
        return key in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)

    def __repr__(self) -> str:
        return f"Metadata({', '.join(map(repr, self))})"
