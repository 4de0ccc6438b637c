import numpy as np
import pytest
from scipy import spatial, special, stats

from workbench.tuning.model import DOUBT, NOISE, expected_improvement, normal_scores


def matern(a, b):
    """The general Matérn formula, at smoothness 3/2."""
    scaled = np.sqrt(3) * spatial.distance.cdist(a, b) + 1e-12
    return 2**-0.5 / special.gamma(1.5) * scaled**1.5 * special.kv(1.5, scaled)


@pytest.mark.parametrize("in_flight", [0, 3])
def test_it_matches_the_textbook_posterior_integrated_numerically(in_flight):
    rng = np.random.default_rng(0)
    tried, pending, candidates = rng.random((9, 3)), rng.random((in_flight, 3)), rng.random((5, 3))
    scores = rng.normal(size=9)

    centred = scores - scores.mean()
    weights = np.linalg.solve(matern(tried, tried) + NOISE * np.eye(9), centred)
    believed = np.r_[centred, matern(pending, tried) @ weights]
    known = np.vstack([tried, pending])
    cross = matern(candidates, known)
    gains = cross @ np.linalg.inv(matern(known, known) + NOISE * np.eye(len(known)))
    spreads = DOUBT * np.sqrt((1 - (gains * cross).sum(axis=1)) * (centred @ weights) / 9)
    expected = [
        stats.norm.expect(lambda score: believed.min() - score, loc=mean, scale=spread, ub=believed.min())
        for mean, spread in zip(gains @ believed, spreads, strict=True)
    ]

    np.testing.assert_allclose(expected_improvement(tried, scores, pending, candidates), expected, rtol=1e-6)


def test_scores_depend_only_on_the_order_and_failures_come_last():
    scores = normal_scores(np.array([3.0, np.inf, 1e-9, 3.0, 1e9]))
    np.testing.assert_allclose(scores, stats.norm.ppf([0.3, 0.9, 0.1, 0.3, 0.7]))
