"""The two devices, and the choice between them."""

import ctypes
import functools
import os
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import ClassVar, TypeAlias

from workbench.runtime.arrays import on_gpu
from workbench.runtime.target import Target, normalise_arch

CHOICES = ("auto", "gpu", "emulator")


class NoGpuError(RuntimeError):
    """Something needs a GPU, and there is none to use."""


@dataclass(frozen=True)
class Emulator:
    """Executes PTX with NumPy, standing in for a card with this architecture and number of SMs."""

    arch: str = Target.arch
    sm_count: int = Target.sm_count
    reason: str = field(default="", compare=False)  # why "auto" chose it

    is_gpu: ClassVar[bool] = False
    name: ClassVar[str] = "emulator"

    def __post_init__(self) -> None:
        object.__setattr__(self, "arch", normalise_arch(self.arch))
        if not isinstance(self.sm_count, int) or self.sm_count < 1:
            raise ValueError(f"sm_count must be a positive integer, not {self.sm_count!r}")

    @property
    def target(self) -> Target:
        return Target(self.arch, self.sm_count)


@dataclass(frozen=True)
class Gpu:
    """A card, by CUDA's index. Get one from `choose_device("gpu")` or `choose_device("gpu:1")`."""

    index: int
    name: str = field(compare=False)
    arch: str = field(compare=False)
    sm_count: int = field(compare=False)
    l2_bytes: int = field(compare=False)

    is_gpu: ClassVar[bool] = True
    reason: ClassVar[str] = ""

    @property
    def target(self) -> Target:
        return Target(self.arch, self.sm_count)


Device: TypeAlias = Emulator | Gpu
DeviceChoice: TypeAlias = Device | str | None

_EMULATOR = Emulator()


@functools.cache
def why_no_gpu() -> str | None:
    """None if a GPU can be used."""
    if sys.modules.get("cupy") is None:
        try:  # asked first because it takes a millisecond, and importing CuPy takes half a second
            ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
        except OSError:
            return "no NVIDIA driver is installed"
    try:
        import cupy
    except ImportError as error:
        return f"CuPy did not load ({str(error).strip()}); install tile-workbench[cuda12] or [cuda13]"
    try:
        return None if cupy.cuda.runtime.getDeviceCount() else "the NVIDIA driver sees no GPU"
    except RuntimeError as error:
        return f"CUDA did not start ({error})"


@functools.cache
def gpu(index: int) -> Gpu:
    import cupy

    count = cupy.cuda.runtime.getDeviceCount()
    if index >= count:
        raise ValueError(f"there is no gpu:{index}; the last is gpu:{count - 1}")
    properties = cupy.cuda.runtime.getDeviceProperties(index)
    sm = 10 * properties["major"] + properties["minor"]
    arch = f"sm_{sm}a" if sm == 90 else f"sm_{sm}"  # wgmma needs the "a"
    return Gpu(
        index, properties["name"].decode(), arch, properties["multiProcessorCount"], properties["l2CacheSize"]
    )


@functools.cache
def _fall_back(reason: str) -> Emulator:
    print(f"workbench: running on the emulator, because {reason}.", file=sys.stderr)
    return Emulator(reason=reason)


def choose_device(device: DeviceChoice = None, arguments: Iterable[object] = ()) -> Device:
    """The one that `device`, or else WORKBENCH_DEVICE, names. CuPy arrays in `arguments` pick their GPU."""
    if isinstance(device, Emulator | Gpu):
        return device
    choice, index = _parse(os.environ.get("WORKBENCH_DEVICE") or "auto" if device is None else device)
    if choice == "emulator":
        return _EMULATOR
    if reason := why_no_gpu():
        if choice == "gpu":
            raise NoGpuError(f"there is no GPU to use: {reason}. `workbench doctor` says more")
        return _fall_back(reason)
    if index is not None:
        return gpu(index)
    for argument in arguments:
        if on_gpu(argument):
            return gpu(argument.device.id)  # type: ignore[attr-defined]
    return gpu(sys.modules["cupy"].cuda.runtime.getDevice())


@functools.lru_cache(maxsize=64)
def _parse(device: str) -> tuple[str, int | None]:
    choice, colon, index = "".join(str(device).lower().split()).partition(":")
    if choice not in CHOICES or (colon and not (choice == "gpu" and index.isdecimal())):
        raise ValueError(f"device (or WORKBENCH_DEVICE) must be auto, gpu, gpu:N or emulator, not {device!r}")
    return choice, int(index) if colon else None


def require_gpu(device: DeviceChoice, arguments: Iterable[object] = ()) -> Gpu:
    chosen = choose_device(device, arguments)
    if isinstance(chosen, Emulator):
        why = f" ({chosen.reason})" if chosen.reason else ""
        raise NoGpuError(
            f"timing needs a GPU, and the device is the emulator{why}, whose speed says nothing of one. "
            "Use .profile(...) for counted traffic"
        )
    return chosen


def require_emulator(device: DeviceChoice) -> Emulator:
    """The device for a profile: the emulator, even where the default is a GPU."""
    if isinstance(device, Emulator):
        return device
    if device is None or (isinstance(device, str) and _parse(device)[0] != "gpu"):
        return _EMULATOR
    raise ValueError(
        "a profile is recorded by the emulator, not by a GPU; leave `device` out, or use .time(...)"
    )
