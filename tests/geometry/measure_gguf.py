"""Time and memory of opening a sparse 10 GB model: `python -m tests.geometry.measure_gguf`.

Each reader runs in a fresh process, after its imports. Memory is the rise in the process's peak (Linux).
"""

import statistics
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

from tests.geometry.gguf_files import entry, header, key, string

TOKENS, TENSORS, SHAPE, Q4_K = 150_000, 304, (14336, 4096), 12
STRING, ARRAY = 8, 9
OURS, THEIRS = "from workbench import read_gguf as read", "from gguf import GGUFReader as read"
PROGRAM = """
import re, sys, time
{imports}
peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
before, start, cpu = peak(), time.perf_counter(), time.process_time()
try:
    model = read(sys.argv[1])
except ValueError:
    assert "absurd" in sys.argv[1]
print(time.perf_counter() - start, time.process_time() - cpu, peak() - before)
"""


def array(name: str, kind: int, items: list[bytes]) -> bytes:
    return key(f"tokenizer.ggml.{name}", ARRAY, struct.pack("<IQ", kind, len(items)) + b"".join(items))


def write_sparse(path: Path, start: bytes, data_bytes: int) -> Path:
    with path.open("wb") as file:
        file.write(start)
        file.truncate(len(start) + data_bytes)
    return path


def report(label: str, imports: str, path: Path, repeats: int) -> None:
    command = [sys.executable, "-c", PROGRAM.format(imports=imports), path]
    runs = [map(float, subprocess.check_output(command).split()) for _ in range(repeats)]
    seconds, cpu, memory = map(statistics.median, zip(*runs, strict=True))
    print(
        f"{label}: {seconds * 1e3:,.1f} ms ({cpu * 1e3:,.1f} ms of CPU), {memory / 1e6:,.1f} MB", flush=True
    )


def main() -> None:
    size = SHAPE[0] * SHAPE[1] // 256 * 144
    keys = [
        array("tokens", STRING, [string(f"token{index}") for index in range(TOKENS)]),
        array("token_type", 5, [struct.pack("<i", 1)] * TOKENS),
        array("merges", STRING, [string(f"to ken{index}") for index in range(TOKENS)]),
    ]
    entries = [entry(f"blk.{index}.ffn_up.weight", SHAPE, Q4_K, index * size) for index in range(TENSORS)]
    absurd = header([], [key("words", ARRAY, struct.pack("<IQ", STRING, 10**9))])
    with tempfile.TemporaryDirectory() as folder:
        model = write_sparse(Path(folder, "model.gguf"), header(entries, keys), TENSORS * size)
        print(f"{model.stat().st_size / 1e9:.2f} GB, {TENSORS} tensors, {TOKENS:,} tokens and as many merges")
        report("wb.read_gguf", OURS, model, 5)
        report("refusing 10^9 strings", OURS, write_sparse(Path(folder, "absurd.gguf"), absurd, 10**10), 3)
        report("gguf.GGUFReader", THEIRS, model, 1)


if __name__ == "__main__":
    main()
