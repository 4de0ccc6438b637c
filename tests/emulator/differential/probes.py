"""Small PTX kernels that load operands, run one instruction after another, and store every result."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

import workbench as wb
from tests.emulator.forms.catalog import Case, bits_of

THREADS = 128
POISON = 0xA5A5A5A5A5A5A5A5
_ROW_BYTES = 8 * THREADS
# The oldest PTX that has all that is probed for each target, so that an older driver can load it.
_VERSIONS = {75: "8.2", 80: "8.2", 89: "8.7", 90: "8.2"}

_PROLOGUE = """
.reg .b32 thread, tile;
.reg .b64 source, target, scratch, offset;
.shared .align 16 .b8 staging[2048];
mov.u32 thread, %tid.x;
mov.u32 tile, staging;
mul.wide.u32 offset, thread, 8;
ld.param.u64 source, [probe_param_0];
ld.param.u64 target, [probe_param_1];
ld.param.u64 scratch, [probe_param_2];
cvta.to.global.u64 source, source;
cvta.to.global.u64 target, target;
cvta.to.global.u64 scratch, scratch;
add.u64 source, source, offset;
add.u64 target, target, offset;
"""


@dataclass(frozen=True)
class Probe:
    """`code` finds `operands` in the registers x0, x1, ... and leaves `expected` in y0, y1, ...

    It may also use `thread`, and the addresses of 2,048 free bytes: `tile` (shared) and `scratch` (global).
    """

    name: str
    code: str
    operands: Sequence[np.ndarray]
    expected: Sequence[np.ndarray]
    sm: int = 75  # the oldest card that has it; 101 stands for those of sm_100a and later
    case: Case | None = None


def _declare(name: str, array: np.ndarray) -> str:
    if array.dtype == bool:
        return f".reg .pred {name};"
    return f".reg .{'f' if array.dtype.kind == 'f' else 'b'}{8 * array.itemsize} {name};"


def _statements(probes: Sequence[Probe]) -> Iterator[str]:
    source = target = 0
    for probe in probes:
        yield "{ .reg .b32 flag;"
        for i, operand in enumerate(probe.operands):
            yield _declare(f"x{i}", operand)
            if operand.dtype == bool:
                yield f"ld.global.b32 flag, [source+{source}]; setp.ne.b32 x{i}, flag, 0;"
            else:
                yield f"ld.global.b{8 * operand.itemsize} x{i}, [source+{source}];"
            source += _ROW_BYTES
        yield from (_declare(f"y{i}", result) for i, result in enumerate(probe.expected))
        yield probe.code
        for i, result in enumerate(probe.expected):
            if result.dtype == bool:
                yield f"selp.b32 flag, 1, 0, y{i}; st.global.b32 [target+{target}], flag;"
            else:
                yield f"st.global.b{8 * result.itemsize} [target+{target}], y{i};"
            target += _ROW_BYTES
        yield "}"


def _body(probes: Sequence[Probe]) -> str:
    return _PROLOGUE + "\n".join(_statements(probes))


def assemble(probes: Sequence[Probe], arch: str) -> bytes:
    """NVRTC has the only assembler at hand, and takes PTX as inline text."""
    text = json.dumps("{" + _body(probes) + "}")
    source = f'extern "C" __global__ void probe(void*, void*, void*) {{ asm volatile({text}); }}'
    return wb.Kernel(source, "probe", arch=arch).cubin()


def launch(probes: Sequence[Probe], arch: str, device: str) -> list[list[np.ndarray]]:
    """The bits of each probe's results."""
    parameters = ", ".join(f".param .u64 probe_param_{i}" for i in range(3))
    ptx = (
        f".version {_VERSIONS.get(probes[0].sm, '8.8')}\n.target {arch}\n.address_size 64\n"
        f".visible .entry probe({parameters})\n{{{_body(probes)}\nret;\n}}\n"
    )
    source = np.array([bits_of(operand) for probe in probes for operand in probe.operands], np.uint64)
    target = np.full((sum(len(probe.expected) for probe in probes), THREADS), POISON, np.uint64)
    wb.Kernel.from_ptx(ptx, "probe")(1, THREADS, (source, target, np.zeros(256, np.uint64)), device=device)
    rows = iter(target)
    return [[next(rows).astype(bits_of(result).dtype) for result in probe.expected] for probe in probes]
