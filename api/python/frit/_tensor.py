"""Tensors in memory that Frit owns, and those of libraries that it knows only by DLPack."""

import ctypes
from typing import Any

import numpy as np

from frit import _dlpack
from frit._device import Device, find_device, get_device
from frit._dlpack import CPU, CUDA, CUDA_HOST, CUDA_MANAGED, HOST, VULKAN, DLTensor, Location
from frit._errors import ArgumentError
from frit._kinds import KINDS, NUMPY, Borrowed, Kind, Layout, numpy_dtype
from frit._library import check, create, lib

_BACKENDS = {CPU: "cpu", CUDA: "cuda", VULKAN: "vulkan"}


def read_layout(tensor: DLTensor) -> Layout:
    """Raises BufferError for a tensor that Frit cannot hold."""
    dtype = tensor.dtype.name
    if dtype is None:
        raise BufferError("Frit has no elements of its type")
    shape = tuple(tensor.shape[: tensor.ndim])
    strides = tensor.strides[: tensor.ndim] if tensor.strides else _dlpack.row_major(shape)
    if 0 not in shape and any(s < 0 and n > 1 for s, n in zip(strides, shape, strict=True)):
        raise BufferError(f"expected no negative strides, found {list(strides)}")
    return Layout(dtype, shape, tuple(max(stride, 0) for stride in strides), 1)


class Tensor:
    """A tensor that stays on a device between calls.

    `Tensor(array, "vulkan")` copies a host array of any kind, keeping its strides.
    """

    _memory = 0
    # The module's globals may be gone by the time that a tensor is collected.
    _free = staticmethod(lib.fritMemoryFree)

    def __init__(self, array: Any, device: Device | str = "cpu") -> None:
        kind = KINDS[type(array)]
        if kind is None or kind.locate(array) != HOST:
            raise ArgumentError(f"expected an array on the host, found {type(array).__name__}")
        try:
            address, _owner = kind.borrow(array, 0, False)
            source = DLTensor.from_address(address)
            self._allocate(read_layout(source), find_device(device))
        except BufferError as failure:
            raise ArgumentError(f"cannot copy the array: {failure}") from None
        self._write(source)

    @classmethod
    def _empty(cls, layout: Layout, device: Device) -> "Tensor":
        tensor = cls.__new__(cls)
        tensor._allocate(layout, device)
        return tensor

    def _allocate(self, layout: Layout, device: Device) -> None:
        self.dtype, self.shape, self.strides, _ = layout
        self.device = device
        self._bytes = _dlpack.span(self.shape, self.strides) * _dlpack.item_size(self.dtype)
        self._memory = create(lib.fritMemoryAllocate, device.handle, self._bytes)
        self._described = _dlpack.describe(self._memory, device.location, *layout[:3])
        #: The CUDA stream that last wrote it.
        self._stream = 0

    def __del__(self) -> None:
        if self._memory:
            self._free(self.device.handle, self._memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.numpy(), str(self.device))

    def __repr__(self) -> str:
        return f"frit.Tensor({self.dtype}{list(self.shape)} on {self.device})"

    def _copy(self, function: Any, host: DLTensor) -> None:
        address = (host.data or 0) + host.byte_offset
        check(function(self.device.handle, self._memory, 0, address, self._bytes, self._stream))

    def _write(self, source: DLTensor) -> None:
        """Copies from a host tensor of the same layout."""
        self._copy(lib.fritMemoryWrite, source)

    def _read(self, destination: DLTensor) -> None:
        """Copies to a host tensor of the same layout."""
        self._copy(lib.fritMemoryRead, destination)

    def _to_host(self, kind: Kind) -> Any:
        array = kind.allocate(Layout(self.dtype, self.shape, self.strides, 1), HOST, 0)
        address, _owner = kind.borrow(array, 0, True)
        self._read(DLTensor.from_address(address))
        return array

    def numpy(self) -> Any:
        """A copy on the host."""
        return self._to_host(NUMPY)

    def torch(self) -> Any:
        """A copy on the host, for PyTorch."""
        import torch

        kind = KINDS[torch.Tensor]
        assert kind is not None
        return self._to_host(kind)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        if copy is False:
            raise ValueError("a frit.Tensor becomes a NumPy array only as a copy")
        return self.numpy().astype(dtype or numpy_dtype(self.dtype), copy=False)

    def _wait(self) -> None:
        """Waits for the stream that last wrote it, as any copy does."""
        byte = ctypes.byref(ctypes.c_char())
        check(lib.fritMemoryRead(self.device.handle, self._memory, 0, byte, 1, self._stream))

    def __dlpack_device__(self) -> Location:
        return self.device.location

    def __dlpack__(
        self,
        *,
        stream: int | None = None,
        max_version: tuple[int, int] | None = None,
        dl_device: Location | None = None,
        copy: bool | None = None,
    ) -> Any:
        location = self.device.location
        if location[0] == VULKAN or copy or dl_device not in (None, location):
            raise BufferError(f"cannot export {self!r} that way; use numpy() or torch()")
        if location[0] == CUDA and stream != -1 and (stream or 1) != (self._stream or 1):
            self._wait()
        # A capsule needs a deleter in C. NumPy lends one: it exports a stand-in
        # that keeps this tensor alive, which is then given the true type and device.
        stand_in: Any = np.asarray(_StandIn(self))
        capsule = (
            stand_in.__dlpack__(max_version=max_version)
            if max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
            else stand_in.__dlpack__()
        )
        exported = DLTensor.from_address(_dlpack.unwrap(capsule)[0])
        exported.device, exported.dtype = self._described.device, self._described.dtype
        return capsule


class _StandIn:
    """Shows NumPy a tensor's address and layout. The memory is never touched."""

    def __init__(self, tensor: Tensor) -> None:
        size = _dlpack.item_size(tensor.dtype)
        self.tensor = tensor
        self.__array_interface__ = {
            "version": 3,
            "data": (tensor._memory, False),
            "typestr": f"<u{size}",
            "shape": tensor.shape,
            "strides": tuple(stride * size for stride in tensor.strides),
        }


class TensorKind(Kind):
    def locate(self, tensor: Tensor) -> Location:
        return tensor.device.location

    def borrow(self, tensor: Tensor, stream: int, written: bool) -> Borrowed:
        if tensor._stream != stream:
            tensor._wait()
            tensor._stream = stream
        return ctypes.addressof(tensor._described), tensor

    def allocate(self, layout: Layout, location: Location, stream: int) -> Any:
        tensor = Tensor._empty(layout, get_device(_BACKENDS[location[0]], location[1]))
        tensor._stream = stream
        return tensor


class ForeignKind(TensorKind):
    """Results are Frit's tensors, which the caller's library takes over if it can."""

    def locate(self, tensor: Any) -> Location:
        kind, index = map(int, tensor.__dlpack_device__())
        return HOST if kind in (CPU, CUDA_HOST) else (CUDA if kind == CUDA_MANAGED else kind, index)

    def borrow(self, tensor: Any, stream: int, written: bool) -> Borrowed:
        if isinstance(tensor, Tensor):
            return super().borrow(tensor, stream, written)
        # To DLPack, the default stream is 1.
        options = {"stream": stream or 1} if self.locate(tensor)[0] == CUDA else {}
        try:
            capsule = tensor.__dlpack__(max_version=(1, 0), **options)
        except TypeError:
            capsule = tensor.__dlpack__(**options)
        address, read_only = _dlpack.unwrap(capsule)
        if written and read_only:
            raise BufferError("it is written, but the tensor is read-only")
        return address, capsule

    def adopt(self, results: list[Any], like: Any) -> list[Any]:
        if not hasattr(like, "__array_namespace__"):
            return results
        convert = like.__array_namespace__().from_dlpack
        return [convert(each) if isinstance(each, Tensor) else each for each in results]


KINDS[Tensor] = TENSOR = TensorKind()
KINDS.foreign = ForeignKind()
