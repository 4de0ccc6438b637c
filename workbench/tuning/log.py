"""The trial log: JSON Lines that one run at a time appends to, and that a crash cannot spoil."""

import json
import os
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

FORMAT, VERSION = "tile-workbench tuning log", 1
_HEADER = json.dumps({"format": FORMAT, "version": VERSION}).encode() + b"\n"


class LogInUse(ValueError):
    """Another run is writing to the log."""


class Log:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self._lock = FileLock(f"{self.path}.lock", timeout=0, thread_local=False)

    def read(self) -> list[dict[str, Any]]:
        """Every whole line. It changes nothing, so it is safe during another run."""
        records = []
        for number, line in enumerate(self._whole_lines().splitlines(), 1):
            if (record := _parse(line)) is not None:
                records.append(record)
            elif line.strip():
                warnings.warn(f"line {number} of {self.path} is damaged, and is skipped", stacklevel=2)
        return records

    def open(self) -> None:
        """Takes the log for this run, and mends its end. The system frees the lock if the process dies."""
        self._whole_lines()  # someone else's file gets no lock beside it
        try:
            self._lock.acquire()
        except Timeout:
            raise LogInUse(f"{self.path} is in use by another run; stop that, or name another log") from None
        try:
            whole = self._whole_lines() or _HEADER
            with self.path.open("ab") as file:
                kept = min(file.tell(), len(whole))
                file.truncate(kept)
                file.write(whole[kept:])
        except BaseException:
            self.close()
            raise

    def append(self, record: Mapping[str, Any]) -> None:
        with self.path.open("ab") as file:
            header = b"" if file.tell() else _HEADER  # the log was moved or deleted during the run
            file.write(header + json.dumps(record, allow_nan=False).encode() + b"\n")
            file.flush()
            os.fsync(file.fileno())

    def close(self) -> None:
        self._lock.release()

    def _whole_lines(self) -> bytes:
        if not self.path.exists():
            return b""
        refusal = ValueError(f"{self.path} is not a tuning log, and is left as it is; name a new file")
        if not self.path.is_file():
            raise refusal
        with self.path.open("rb") as file:
            start = file.read(4096)
            if start != _HEADER and _HEADER.startswith(start):  # empty, or killed while it was created
                return b""
            header = _parse(start.lstrip().partition(b"\n")[0]) or {}
            if header.get("format") != FORMAT:
                raise refusal
            if header.get("version") != VERSION:
                raise ValueError(
                    f"{self.path} is a tuning log of version {header.get('version')!r}, and this package "
                    f"reads version {VERSION}; upgrade it, or name a new file"
                )
            content = start + file.read()
        last = content.rpartition(b"\n")[2]
        return content.removesuffix(last) if _parse(last) is None else content + b"\n"


def _parse(line: bytes) -> dict[str, Any] | None:
    try:
        record = json.loads(line)
    except ValueError:
        return None
    if not isinstance(record, dict):
        return None
    is_trial = isinstance(record.get("config"), dict) and "status" in record
    return record if is_trial or "config" not in record else None
