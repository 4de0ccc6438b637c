"""The built-in ops, and the types that define one. A subject's folder loads when its op is first used."""

from importlib import import_module

from workbench.ops.case import Case
from workbench.ops.comparison import Verification, WrongResult
from workbench.ops.op import Op, define_op
from workbench.ops.problem import Arguments, Output, Problem
from workbench.ops.variant import (
    AMPERE_AND_LATER,
    HOPPER,
    Config,
    Launch,
    Scratch,
    TensorMapOf,
    Unserved,
    Variant,
)
from workbench.runtime.arrays import Array, HostArray, as_array, to_host
from workbench.runtime.target import ARCHS, Target

SUBJECTS = {
    "grouped": ("grouped_backward",),
    "tiling": ("tile", "untile"),
    "window": ("gather", "correlate", "pool"),
    "lines": ("read_lines", "scaled_matvec"),
    "quant": ("dequantize", "quant_matvec"),
}
SUBJECT_OF = {name: subject for subject, names in SUBJECTS.items() for name in names}

__all__ = [
    "AMPERE_AND_LATER",
    "ARCHS",
    "HOPPER",
    "SUBJECTS",
    "SUBJECT_OF",
    "Arguments",
    "Array",
    "Case",
    "Config",
    "HostArray",
    "Launch",
    "Op",
    "Output",
    "Problem",
    "Scratch",
    "Target",
    "TensorMapOf",
    "Unserved",
    "Variant",
    "Verification",
    "WrongResult",
    "as_array",
    "define_op",
    "to_host",
]


def __getattr__(name: str) -> Op:
    if name not in SUBJECT_OF:
        raise AttributeError(f"there is no op {name!r}; the ops are {', '.join(SUBJECT_OF)}")
    op: Op = getattr(import_module(f"{__name__}.{SUBJECT_OF[name]}"), name)
    globals()[name] = op
    return op


def __dir__() -> list[str]:
    return sorted([*__all__, *SUBJECT_OF])
