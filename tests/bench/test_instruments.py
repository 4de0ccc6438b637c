import math

import numpy as np
import pytest
from ml_dtypes import bfloat16

from workbench.bench import instruments
from workbench.bench.entrants import place
from workbench.ops import Output
from workbench.ops.comparison import error_of
from workbench.runtime import Emulator, choose_device


def judged(actual, expected, tolerance, device):
    device = Emulator(sm_count=1) if device == "emulator" else choose_device(device)  # so that threads loop
    output = Output(actual.shape, actual.dtype, tolerance)
    return instruments.error_on(device, place(actual, device), place(expected, device), output)


@pytest.mark.parametrize("dtype", [np.float32, np.float16, bfloat16])
def test_the_relative_error_is_numpys_and_one_unwritten_element_fails(dtype, device):
    expected, noise = np.random.default_rng(0).standard_normal((2, 3, 777), np.float32)
    actual = (expected + noise / 100).astype(dtype)
    assert judged(actual, expected, 1e-3, device) == pytest.approx(error_of(actual, expected, 1e-3), 1e-9)
    actual[-1, -1] = np.nan
    assert judged(actual, expected, 1e-3, device) == math.inf


def test_an_exact_output_fails_by_one_bit(device):
    expected = np.random.default_rng(0).integers(256, size=2501, dtype=np.uint8)
    actual = expected.copy()
    assert judged(actual, expected, 0, device) == 0
    actual[-1] ^= 1
    assert judged(actual, expected, 0, device) == 1 / 2501
    with pytest.raises(ValueError, match="should have"):
        judged(actual[1:], expected, 0, device)


def test_both_ceilings_copy_half_of_the_bytes(cupy):
    for candidate in instruments.copies(10_000, choose_device()):
        source, target = candidate.calls[0].args
        target.set(np.zeros(target.size, np.uint8))
        candidate.calls[0]()
        assert source.size == 5008 and len(set(source.get())) == 256
        np.testing.assert_array_equal(target.get(), source.get())
