"""An op whose ladder has one sound rung, and one for each way of going wrong."""

from functools import partial
from pathlib import Path

import numpy as np

from tests.ops import toy
from workbench.bench.recipes import Recipe
from workbench.ops import Arguments, Launch, Variant, define_op

HERE = Path(__file__).with_name("unruly.cu")
HANGS = Variant("hangs", "Never ends.", HERE, lambda *_: [Launch("wait_forever", 1, 32, ("x", "y"))])
BROKEN = Variant("broken", "Does not compile.", HERE, lambda *_: [Launch("absent", 1, 32, ("x", "y"))])


@define_op(
    variants=[toy.ONE_PASS, toy.SHORT, toy.WILD, HANGS, BROKEN], examples=toy.examples, sized=toy.sized
)
def unruly(x, factor=2.0):
    return toy.shift.describe(x, factor)


def arguments(count, rng):
    return Arguments(np.zeros(count, np.float32) if rng is None else rng.random(count, np.float32))


def recipe(op, count):
    return Recipe("toy", op, f"{count} values", partial(arguments, count))
