"""Files that outlive the process: compiled kernels, and what each card has passed and won."""

import hashlib
import json
import os
import tempfile
from pathlib import Path
from typing import Any


def cache_directory() -> Path:
    if chosen := os.environ.get("WORKBENCH_CACHE"):
        return Path(chosen).expanduser()
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "tile-workbench"


def digest(*parts: object) -> str:
    """A name for `parts`, which are JSON values or have a stable `repr`."""
    return hashlib.sha256(json.dumps(parts, default=repr).encode()).hexdigest()[:32]


def write_record(path: Path, record: dict[str, Any]) -> None:
    """Readers see the old file or the new one, never a part."""
    path.parent.mkdir(parents=True, exist_ok=True)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, suffix=".partial")
    try:
        with os.fdopen(descriptor, "w", encoding="utf-8") as file:
            json.dump({"checksum": digest(record), "record": record}, file)
        Path(temporary).replace(path)
    finally:
        Path(temporary).unlink(missing_ok=True)


def read_record(path: Path) -> dict[str, Any] | None:
    """None if the file is missing, or was damaged by a crash or a full disk."""
    try:
        content = json.loads(path.read_bytes())
        record: dict[str, Any] = content["record"]
        return record if content["checksum"] == digest(record) else None
    except (OSError, ValueError, KeyError, TypeError):
        return None
