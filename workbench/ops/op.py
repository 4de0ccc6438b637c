"""An op: one computation, with a ladder of variants that run on either device."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np

from workbench.ops.problem import Arguments, Problem
from workbench.ops.variant import Variant
from workbench.runtime.arrays import Array

Describe: TypeAlias = Callable[..., tuple[Problem, Mapping[str, Array]]]
Examples: TypeAlias = Callable[[np.random.Generator], Mapping[str, Arguments]]
Sized: TypeAlias = Callable[[int, np.random.Generator], Arguments]


class Op:
    def __init__(
        self,
        describe: Describe,
        variants: Sequence[Variant[Any]],
        examples: Examples,
        sized: Sized,
        emulated: str | None,
    ) -> None:
        functools.update_wrapper(self, describe)
        self.describe = describe
        self.variants = tuple(variant.name for variant in variants)


def define_op(
    *, variants: Sequence[Variant[Any]], examples: Examples, sized: Sized, emulated: str | None = None
) -> Callable[[Describe], Op]:
    return lambda describe: Op(describe, variants, examples, sized, emulated)
