"""The devices that Frit can run on."""

import ctypes
import functools
from dataclasses import dataclass, field
from typing import Any

from frit._dlpack import Location
from frit._errors import ArgumentError
from frit._library import BACKENDS, create, decode, lib


@dataclass(frozen=True, eq=False)
class Device:
    """A CPU, a CUDA device or a Vulkan device. `str` gives its address: "cuda:0"."""

    backend: str
    index: int
    name: str
    #: The target spec that compiles for exactly this device.
    target: str
    location: Location = field(repr=False)
    handle: int = field(repr=False)

    def __str__(self) -> str:
        return f"{self.backend}:{self.index}"

    def __reduce__(self) -> tuple[Any, ...]:
        # The handle is an address in this process.
        return get_device, (self.backend, self.index)


@functools.cache
def get_device(backend: str, index: int) -> Device:
    handle = create(lib.fritDeviceGet, BACKENDS.index(backend), index)
    info = lib.fritDeviceInfo(handle).contents
    location = (info.dl_device.type, info.dl_device.id)
    return Device(backend, index, decode(info.name), decode(info.target), location, handle)


def find_device(device: Device | str) -> Device:
    """The device that "vulkan" or "cuda:1" stands for."""
    if isinstance(device, Device):
        return device
    backend, colon, index = str(device).partition(":")
    if backend not in BACKENDS or (colon and not (index.isdecimal() and len(index) < 10)):
        raise ArgumentError(f"expected a device like 'cpu', 'cuda:1' or 'vulkan', found {device!r}")
    return get_device(backend, int(index or 0))


def devices() -> list[Device]:
    """All devices of all back ends. The first of each is its default."""
    found = []
    for number, backend in enumerate(BACKENDS):
        count = ctypes.c_size_t()
        # A back end without its driver counts none.
        lib.fritDeviceCount(number, count)
        found += [get_device(backend, index) for index in range(count.value)]
    return found
