"""Two small ops for testing the framework: one sound, and one whose higher rungs are broken."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from workbench.ops import (
    AMPERE_AND_LATER,
    Arguments,
    Launch,
    Output,
    Problem,
    Scratch,
    Unserved,
    Variant,
    as_array,
    define_op,
)

PATH = Path(__file__).with_name("toy.cu")
SPACE = {"THREADS": (32, 64)}


@dataclass(frozen=True)
class Shift(Problem):
    count: int
    factor: float

    def outputs(self):
        return {"y": Output((self.count,), np.float32, 1e-5)}

    def reference(self, x):
        return x.astype(np.float64) * self.factor + x.sum(dtype=np.float64)

    def bytes_moved(self):
        return 8 * self.count


def one_pass(problem, config, target, skip=0, stray=0):
    blocks, arguments = -(-problem.count // config["THREADS"]), ("x", "y", problem.count, problem.factor)
    return [Launch("in_one_pass", blocks, config["THREADS"], arguments, {"SKIP": skip, "STRAY": stray})]


def two_passes(problem, config, target):
    if problem.count == 7:
        raise Unserved("it does not take seven values")
    shape, macros = (-(-problem.count // config["THREADS"]), config["THREADS"]), {"SKIP": 0, "STRAY": 0}
    total, operands = Scratch("sum", (1,), np.float32), ("x", problem.count, problem.factor)
    return [
        Launch("add_up", *shape, ("x", total, problem.count), macros, zeroed=("sum",)),
        Launch("finish", *shape, (operands, total, np.ones(1, np.float32), "y"), macros),
    ]


def sized(size, rng):
    return Arguments(rng.random(size, np.float32), factor=3)


def examples(rng):
    return {"ragged": sized(37, rng)}


ONE_PASS = Variant("one-pass", "Every thread adds up all of x.", PATH, one_pass, space=SPACE)
TWO_PASSES = Variant("two-passes", "One launch adds up x.", PATH, two_passes, AMPERE_AND_LATER, SPACE)
SHORT = Variant("short", "Leaves out the last value.", PATH, partial(one_pass, skip=1), space=SPACE)
WILD = Variant("wild", "Reads far outside x.", PATH, partial(one_pass, stray=1 << 20), space=SPACE)


@define_op(variants=[ONE_PASS, TWO_PASSES], examples=examples, sized=sized)
def shift(x, factor=2.0):
    """Scales x and adds its sum."""
    x = as_array(x, "x")
    return Shift(x.size, factor), {"x": x}


@define_op(variants=[ONE_PASS, SHORT, WILD], examples=examples, sized=sized)
def shaky(x, factor=2.0):
    return shift.describe(x, factor)
