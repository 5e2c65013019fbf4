"""Lets a GPU work on host arrays, by copying them there and back."""

from frit._device import Device
from frit._dlpack import CPU, CUDA_HOST, DLTensor
from frit._tensor import TENSOR, Tensor, read_layout


class Staging:
    """The device's copies of the host arrays of one call."""

    def __init__(self, device: Device, stream: int) -> None:
        self._device = device
        self._stream = stream
        self._copies: dict[object, Tensor] = {}
        self._written: list[tuple[Tensor, DLTensor]] = []

    def stage(self, address: int, *, defined: bool, written: bool) -> int:
        """The DLTensor that stands for the one at `address` on the device."""
        host = DLTensor.from_address(address)
        if host.device.type not in (CPU, CUDA_HOST):
            return address
        layout = read_layout(host)
        # A tensor that is passed twice is still one tensor on the device.
        key = (host.data, host.byte_offset, layout)
        copy = self._copies.get(key)
        if copy is None:
            copy = TENSOR.allocate(layout, self._device.location, self._stream)
            self._copies[key] = copy
            if defined:
                copy._write(host)
        if written:
            self._written.append((copy, host))
        return TENSOR.borrow(copy, self._stream, written)[0]

    def finish(self) -> None:
        """Copies back what the call wrote."""
        for copy, host in self._written:
            copy._read(host)
