"""Seeded random layouts, for the model's tests and the kernels'."""

from math import prod

import numpy as np

from workbench.geometry.tiling import TiledLayout

EXTENTS = (1, 2, 2, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 16, 24, 32, 33, 64)


def random_layout(rng: np.random.Generator, most: int, least: int = 1) -> TiledLayout:
    """Rank 1 to 4 and depth 1 to 3; half have a shuffled memory order, and a third are padded."""
    while True:
        fragments = [rng.choice(EXTENTS, rng.integers(1, 4)).tolist() for _ in range(rng.integers(1, 5))]
        if least <= prod(map(prod, fragments)) <= most:
            break
    order = rng.permutation(sum(map(len, fragments))) if rng.random() < 1 / 2 else None
    padded = [prod(extents) - rng.integers(prod(extents[1:])) for extents in fragments]
    return TiledLayout(fragments, order, padded if rng.random() < 1 / 3 else None)
