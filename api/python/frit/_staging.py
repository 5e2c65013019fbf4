"""Lets a GPU work on host arrays, by copying them there and back."""

from dataclasses import dataclass

import numpy as np

from frit import _dlpack
from frit._device import Device
from frit._dlpack import CPU, CUDA_HOST, DLTensor
from frit._kinds import Layout
from frit._tensor import TENSOR, Tensor, read_layout, view_memory

#: How hard NumPy tries to prove that two arrays share no byte.
_MAX_WORK = 1 << 16
_TooHardError = getattr(np, "exceptions", np).TooHardError


@dataclass
class _Staged:
    name: str
    #: The host's array.
    address: int
    layout: Layout
    copy: Tensor
    is_written: bool = False

    def overlaps(self, other: "_Staged") -> bool:
        end, other_end = (each.address + each.copy._bytes for each in (self, other))
        if max(self.address, other.address) >= min(end, other_end):
            return False
        first, second = (view_memory(each.address, each.layout) for each in (self, other))
        try:
            return bool(np.shares_memory(first, second, _MAX_WORK))  # type: ignore[arg-type]
        except _TooHardError:
            return True

    def copy_back(self) -> None:
        """Writes the array's elements, and nothing between them."""
        shape, strides = self.layout.shape, self.layout.strides
        if self.copy._bytes == 0 or _dlpack.is_dense(shape, strides):
            return self.copy._read(self.address)
        memory = np.empty(self.copy._bytes, np.uint8)
        self.copy._read(memory.ctypes.data)
        view_memory(self.address, self.layout)[...] = view_memory(memory.ctypes.data, self.layout)


class Staging:
    """The device's copies of the host arrays of one call."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._staged: dict[tuple[int, Layout], _Staged] = {}

    def stage(self, address: int, name: str, *, defined: bool, written: bool) -> int:
        """The DLTensor that stands for the one at `address` on the device."""
        host = DLTensor.from_address(address)
        if host.device.type not in (CPU, CUDA_HOST):
            return address
        start, layout = host.address, read_layout(host)
        # A tensor that is passed twice is still one tensor on the device.
        staged = self._staged.get((start, layout))
        if staged is None:
            copy = TENSOR.allocate(layout, self._device.location, self._stream)
            staged = self._staged[start, layout] = _Staged(name, start, layout, copy)
            if defined:
                copy._write(start)
        staged.is_written |= written
        return TENSOR.borrow(staged.copy, self._stream, written)[0]

    def find_overlap(self) -> tuple[str, str] | None:
        """An array that is written and another that it overlaps, which their copies hide."""
        for written in self._staged.values():
            for other in self._staged.values() if written.is_written else ():
                if other is not written and written.overlaps(other):
                    return written.name, other.name
        return None

    def finish(self) -> None:
        """Copies back what the call wrote."""
        for staged in self._staged.values():
            if staged.is_written:
                staged.copy_back()
