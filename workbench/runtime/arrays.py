"""Arrays on the host (NumPy) and on a GPU (CuPy), and conversion between them."""

import sys
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = Any  # a NumPy or CuPy array
HostArray: TypeAlias = NDArray[Any]

_DLPACK_GPU_KINDS = (2, 13)  # kDLCUDA and kDLCUDAManaged


def is_array(value: object) -> bool:
    """Whether `value` has memory of its own that a kernel could write to. Lists and scalars do not."""
    return hasattr(value, "__dlpack__") or hasattr(value, "__cuda_array_interface__")


def on_gpu(array: object) -> bool:
    # Nobody holds a CuPy array without having imported CuPy, and importing it takes half a second.
    cupy = sys.modules.get("cupy")
    return cupy is not None and isinstance(array, cupy.ndarray)


def as_array(value: Any, name: str) -> Array:
    """`value` as a NumPy array, or as a CuPy array if it lives on a GPU. Arrays are not copied."""
    if type(value) is np.ndarray or on_gpu(value):
        return value
    if isinstance(value, np.ma.MaskedArray):
        raise TypeError(
            f"{name} is a masked array, and a kernel cannot see the mask; pass {name}.filled(...)"
        )
    if is_array(value) and not isinstance(value, np.ndarray):
        return _from_other_library(value)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None
    if array.dtype.hasobject or (array.dtype.kind in "US" and not isinstance(value, np.ndarray)):
        raise TypeError(f"{name} must be an array of numbers, not {type(value).__name__} {value!r:.60}")
    return array


def _from_other_library(value: Any) -> Array:
    if getattr(value, "requires_grad", False):  # PyTorch exports no tensor that autograd tracks
        value = value.detach()
    if hasattr(value, "__dlpack__") and value.__dlpack_device__()[0] not in _DLPACK_GPU_KINDS:
        return np.from_dlpack(value)
    import cupy

    return cupy.from_dlpack(value) if hasattr(value, "__dlpack__") else cupy.asarray(value)


def to_host(array: Array) -> HostArray:
    """A NumPy array with the same values. For a CuPy array this copies, and waits for the GPU."""
    host: HostArray = array.get() if on_gpu(array) else array
    return host
