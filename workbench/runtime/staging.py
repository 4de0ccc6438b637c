"""Kernels take dense arrays. Any other array is copied for the launch, and its changes are copied back."""

from typing import Any

import numpy as np

from workbench.runtime.arrays import Array, on_gpu, to_host


def address(array: Array) -> int:
    pointer: int = array.data.ptr if on_gpu(array) else array.__array_interface__["data"][0]
    return pointer


def as_bytes(dense: Array) -> Array:
    return dense.reshape(-1).view(np.uint8)


def dense_copy(array: Array) -> Array:
    """C-contiguous, in the machine's byte order, and where `array` is."""
    return (
        array.copy(order="C")
        if array.dtype.isnative
        else array.astype(array.dtype.newbyteorder("="), order="C")
    )


def changed_elements(dense: Array, before: Array) -> Array:
    """Where the bits differ, so that NaNs and signed zeros count as any other value."""
    return (as_bytes(dense) != as_bytes(before)).reshape(*dense.shape, dense.itemsize).any(axis=-1)


class Staging:
    """The copies made for one launch. `to_host` brings CuPy arrays to the host, for the emulator."""

    __slots__ = ("_copies", "_to_host")

    def __init__(self, to_host: bool) -> None:
        self._to_host = to_host
        self._copies: dict[tuple[Any, ...], tuple[Array, Array, Array]] = {}

    @property
    def arrays(self) -> list[Array]:
        return [array for copies in self._copies.values() for array in copies]

    def original(self, placed: Array) -> Array:
        """The caller's array that `placed` stands for."""
        return next((array for array, copy, _ in self._copies.values() if copy is placed), placed)

    def place(self, array: Array) -> Array:
        on_host = isinstance(array, np.ndarray)
        if array.flags.c_contiguous and array.dtype.isnative and (on_host or not self._to_host):
            return array
        # One view passed twice gets one copy, so that the two pointers still alias.
        key = (address(array), array.shape, array.strides, array.dtype)
        if key not in self._copies:
            copy = dense_copy(to_host(array) if self._to_host else array)
            self._copies[key] = array, copy, copy.copy()
            if on_host:
                copy.flags.writeable = array.flags.writeable
        elif on_host and array.flags.writeable:
            _, copy, before = self._copies[key]
            copy.flags.writeable = True
            self._copies[key] = array, copy, before
        return self._copies[key][1]

    def write_back(self) -> None:
        """Only changed elements go back, so that a copy never undoes a write through an alias."""
        for array, copy, before in self._copies.values():
            if not copy.size or (isinstance(array, np.ndarray) and not array.flags.writeable):
                continue
            changed = changed_elements(copy, before)
            if on_gpu(array):
                import cupy

                cupy.copyto(array, cupy.asarray(copy), where=cupy.asarray(changed))
            else:
                np.copyto(array, copy, where=changed)
