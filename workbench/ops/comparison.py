"""Judging an op's outputs against its reference."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from workbench.emulator.run import Run
from workbench.runtime.arrays import HostArray
from workbench.runtime.staging import as_bytes


class WrongResult(RuntimeError):
    """A variant disagreed with the reference, crashed or hung, so it is neither used nor timed."""


@dataclass(frozen=True, eq=False)
class Verification:
    """One variant's outputs beside the reference's. The mappings are by output name.

    An error is a relative L2 norm or, where the tolerance is 0, the share of elements whose bits differ.
    """

    variant: str
    device: str
    outputs: Mapping[str, HostArray]
    reference: Mapping[str, HostArray]
    errors: Mapping[str, float]
    tolerances: Mapping[str, float]
    run: Run | None = None

    @property
    def worst(self) -> str:
        """The output that uses up most of its tolerance."""
        return max(self.errors, key=lambda name: self.errors[name] / (self.tolerances[name] or 1e-30))

    @property
    def error(self) -> float:
        return self.errors[self.worst]

    @property
    def tolerance(self) -> float:
        return self.tolerances[self.worst]

    @property
    def ok(self) -> bool:
        return self.error <= self.tolerance

    def __repr__(self) -> str:
        if self.tolerance:
            detail = (
                f"{self.worst} has a relative error of {self.error:.2g}, against {self.tolerance:g} allowed"
            )
        else:
            wrong = round(self.error * self.outputs[self.worst].size)
            detail = f"{wrong:,} of the {self.outputs[self.worst].size:,} elements of {self.worst} differ"
        return f"{self.variant} is {'right' if self.ok else 'WRONG'} on {self.device}: {detail}"


def error_of(output: HostArray, reference: HostArray, tolerance: float) -> float:
    if output.shape != reference.shape:
        raise ValueError(f"the output has shape {output.shape}, and its reference {reference.shape}")
    if output.size == 0:
        return 0.0
    with np.errstate(all="ignore"):
        rounded = reference.astype(output.dtype, order="C")
        return _relative_error(output, reference, rounded) if tolerance else _share_different(output, rounded)


def _share_different(output: HostArray, expected: HostArray) -> float:
    different = (as_bytes(output) != as_bytes(expected)).reshape(output.size, -1).any(axis=1)
    if different.any() and output.dtype.type is not np.void:
        different &= ~((output != output) & (expected != expected)).reshape(-1)  # NaNs differ in payload
    return float(different.mean())


def _relative_error(output: HostArray, reference: HostArray, rounded: HostArray) -> float:
    """Infinities and NaNs have no distance, so they must stand in the same places."""
    actual, exact, expected = (array.astype(np.float64) for array in (output, reference, rounded))
    finite = np.isfinite(expected)
    if not np.array_equal(actual[~finite], expected[~finite], equal_nan=True):
        return math.inf
    distance, size = np.linalg.norm((actual - exact)[finite]), np.linalg.norm(exact[finite])
    if distance == 0:
        return 0.0
    return float(distance / size) if np.isfinite(distance) else math.inf
