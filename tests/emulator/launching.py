import numpy as np

import workbench as wb


def emulate(source, grid, block, *args, shared_mem=0, arch=None, **options):
    """Profiles the one kernel in `source`, with checks on."""
    return wb.Kernel(source, arch=arch).profile(grid, block, args, shared_mem, **options)


def poisoned(shape, dtype=np.float32):
    return np.full(shape, 0xDB, np.uint8).repeat(np.dtype(dtype).itemsize, axis=-1).view(dtype)


def floats(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(np.float32)


def ints(*shape, low=-1000, high=1000, dtype=np.int32, seed=0):
    return np.random.default_rng([seed, *shape]).integers(low, high, shape).astype(dtype)


def close(actual, expected, tolerance=2e-5):
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol=tolerance, atol=tolerance)


equal = np.testing.assert_array_equal
