"""Configurations as points, placed so that those likely to run alike lie close together."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import NDArray

from workbench.tuning.space import Indices, Space

Floats = NDArray[np.float64]

MOST_LABELS = 32
SIZE_WEIGHT = 1.0
LABEL_WEIGHT = 0.15
SWITCH_WEIGHT = 0.3
POWER_WEIGHT = 0.15


@dataclass(frozen=True)
class Aspect:
    """One way in which a parameter's values differ. The model learns how much each aspect matters."""

    parameter: int
    coordinates: Floats  # a row for each value
    weight: float  # expected before any trial


class Features:
    def __init__(self, space: Space) -> None:
        self._levels = space.levels
        self._aspects = [
            Aspect(parameter, coordinates.reshape(len(values), -1), weight)
            for parameter, values in enumerate(space.values.values())
            for coordinates, weight in _aspects(values)
        ]
        self.weights = np.array([aspect.weight for aspect in self._aspects])
        widths = [aspect.coordinates.shape[1] for aspect in self._aspects]
        self.aspect_of_column = np.repeat(np.arange(len(widths)), widths)

    def __getitem__(self, indices: Indices) -> Floats:
        levels = self._levels[:, indices]
        return np.hstack([aspect.coordinates[levels[aspect.parameter]] for aspect in self._aspects])


def _aspects(values: list[Any]) -> list[tuple[Floats, float]]:
    count = len(values)
    if count <= 2:
        return [(np.arange(count, dtype=float), SWITCH_WEIGHT)]
    labels = np.eye(min(count, MOST_LABELS))[np.arange(count) % MOST_LABELS] * math.sqrt(0.5)
    if not all(isinstance(value, Real) and math.isfinite(value) for value in values):
        return [(labels, SWITCH_WEIGHT)]
    numbers = np.array(values, float)
    sizes = np.log(numbers) if numbers.min() > 0 else np.arcsinh(numbers)
    aspects = [((sizes - sizes.min()) / np.ptp(sizes), SIZE_WEIGHT), (labels, LABEL_WEIGHT)]
    powers = np.frexp(numbers)[0] <= 0.5
    if powers.any() and not powers.all():
        aspects.append((powers.astype(float), POWER_WEIGHT))
    return aspects
