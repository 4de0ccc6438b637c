"""What an op is asked to compute, apart from the data."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from workbench.runtime.arrays import HostArray


@dataclass(frozen=True)
class Output:
    """One result. `tolerance` bounds the relative L2 error; 0 asks for equal bits (any NaN matches a NaN)."""

    shape: tuple[int, ...]
    dtype: DTypeLike
    tolerance: float = 0.0

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * np.dtype(self.dtype).itemsize


class Problem(ABC):
    """The shapes, dtypes and parameters of a call. A subclass is a frozen dataclass: it keys the plans."""

    @abstractmethod
    def outputs(self) -> Mapping[str, Output]:
        """By name, in the order that the op returns them."""

    @abstractmethod
    def reference(self, *args: Any, **inputs: Any) -> HostArray | tuple[HostArray, ...]:
        """The right answer, from NumPy inputs passed by name. It shares no code with a kernel."""

    @abstractmethod
    def bytes_moved(self) -> int:
        """The least traffic to and from global memory: each input and output once."""

    def flops(self) -> int:
        """Useful floating-point operations; a multiply-add is two."""
        return 0

    def uses_tensor_cores(self) -> bool:
        """Whether the roofline's ceiling is the card's 16-bit tensor-core rate, rather than its f32 rate."""
        return False


class Arguments:
    """The arguments of one call, kept for later: `op(*arguments.args, **arguments.kwargs)`."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args
        self.kwargs = kwargs
