import ml_dtypes
import numpy as np
import pytest
from scipy import ndimage

import workbench as wb
from workbench.ops.operands import as_floats


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, ">i4", bool, np.float16, ml_dtypes.bfloat16])
def test_what_float32_holds_is_widened(dtype):
    values = np.array([0, 1, 200]).astype(dtype)
    widened = as_floats(values, "x")
    assert widened.dtype == np.float32
    assert widened.tolist() == values.tolist()


@pytest.mark.parametrize("value", [np.ones(2), np.array([2**24 + 1]), np.array([-(2**63)]), [1j]])
def test_what_would_be_rounded_is_refused(value):
    with pytest.raises(TypeError, match=r"x must be float32, not .*astype"):
        as_floats(value, "x")


def test_a_photographs_bytes_are_filtered_with_integer_weights():
    image = np.random.default_rng(0).integers(256, size=(9, 11), dtype=np.uint8)
    sobel = np.array([[-1, 0, 1], [-2, 0, 2], [-1, 0, 1]])
    edges = wb.ops.correlate(image[None, None], sobel[None], padding=1, boundary="clamp")
    np.testing.assert_array_equal(edges[0, 0], ndimage.correlate(image.astype(float), sobel, mode="nearest"))
