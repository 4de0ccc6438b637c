"""What `grouped_backward` computes. The offsets are data, so one plan serves every routing of a shape."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import ml_dtypes
import numpy as np

from workbench.geometry.grouped import BackwardTilePlan
from workbench.ops import HostArray, Output, Problem

ELEMENTS: dict[np.dtype[Any], str] = {
    np.dtype(np.float16): "F16",
    np.dtype(ml_dtypes.bfloat16): "BF16",
    np.dtype(np.float32): "F32",
}
MAX_EXTENT = 2**30  # kernels add a tile or a piece to an int32 coordinate


@dataclass(frozen=True)
class GroupedBackward(Problem):
    plan: BackwardTilePlan
    rows: int
    dtype: np.dtype[Any]

    def __post_init__(self) -> None:
        if self.dtype not in ELEMENTS:
            raise TypeError(f"x, w and dy must be float16, bfloat16 or float32, not {self.dtype}: use astype")
        for name, extent in (("rows", self.rows), ("columns", self.plan.columns), ("inner", self.plan.inner)):
            if extent > MAX_EXTENT:
                raise ValueError(f"{name} is {extent:,}, above the kernels' {MAX_EXTENT:,}: split the call")

    @property
    def element(self) -> str:
        """The kernels' name for the dtype."""
        return ELEMENTS[self.dtype]

    @property
    def weight_shape(self) -> tuple[int, int, int]:
        return self.plan.experts, self.plan.columns, self.plan.inner

    def outputs(self) -> dict[str, Output]:
        return {
            "dx": Output((self.rows, self.plan.inner), self.dtype, 1e-5 if self.element == "F32" else 6e-3),
            "dw": Output(self.weight_shape, np.float32, 1e-5),
        }

    def reference(
        self, x: HostArray, w: HostArray, dy: HostArray, offsets: HostArray
    ) -> tuple[HostArray, HostArray]:
        dx, dw = np.empty(x.shape), np.empty(w.shape)
        with np.errstate(invalid="ignore"):  # an infinity in the input may rightly give NaN
            for expert, (begin, end) in enumerate(pairwise(offsets)):
                gradient = dy[begin:end].astype(np.float64)
                dx[begin:end] = gradient @ w[expert].astype(np.float64)
                dw[expert] = gradient.T @ x[begin:end].astype(np.float64)
        return dx, dw

    def bytes_moved(self) -> int:
        experts, columns, inner = self.weight_shape
        # An expert with no rows needs none of its weights, and at most `rows` experts have any.
        elements = self.rows * (2 * inner + columns) + min(experts, self.rows) * columns * inner
        return elements * self.dtype.itemsize + 4 * experts * columns * inner

    def flops(self) -> int:
        return 4 * self.rows * self.plan.columns * self.plan.inner

    def uses_tensor_cores(self) -> bool:
        return self.element != "F32"
