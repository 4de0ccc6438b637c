"""A Gaussian process."""

import numpy as np
from scipy import linalg, special

from workbench.tuning.features import Features, Floats
from workbench.tuning.space import Indices

NOISE = 0.01


class Model:
    def __init__(self, features: Features) -> None:
        self._features = features

    def promise(self, tried: Indices, costs: Floats, pending: Indices, candidates: Indices) -> Floats:
        scale = np.sqrt(self._features.weights)[self._features.aspect_of_column]
        known = self._features[np.r_[tried, pending]] * scale
        factor = linalg.cholesky(_correlation(known, known) + NOISE * np.eye(len(known)), lower=True)
        count = len(tried)
        costs = costs - costs.mean()
        white = linalg.solve_triangular(factor[:count, :count], costs, lower=True)
        cross = _correlation(known, self._features[candidates] * scale)
        cross = linalg.solve_triangular(factor, cross, lower=True)
        spread = np.sqrt(np.maximum(1 - (cross**2).sum(axis=0), 1e-9) * (white @ white / count + 1e-12))
        z = (costs.min() - white @ cross[:count]) / spread
        gain: Floats = spread * (z * special.ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
        return gain


def _correlation(a: Floats, b: Floats) -> Floats:
    r = np.sqrt(3 * np.maximum((a * a).sum(axis=1)[:, None] + (b * b).sum(axis=1) - 2 * a @ b.T, 0))
    correlation: Floats = (1 + r) * np.exp(-r)
    return correlation
