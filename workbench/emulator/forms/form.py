"""The meaning of an instruction that only computes: a pure function of arrays, an element per thread."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class Form:
    """`compute(*operands)` gives one array, or a tuple when there are several results.

    Operands arrive viewed as `operands`' dtypes (predicates are bool), each one-dimensional and either an
    element per thread or, when all threads agree, one element long. `compute` never changes them, and may
    return one. A result need only have the width of its dtype. Floating-point warnings are off.
    """

    results: tuple[np.dtype[Any], ...]
    operands: tuple[np.dtype[Any], ...]
    compute: Callable[..., Any]
