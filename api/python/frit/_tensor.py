"""Tensors in memory that Frit owns, and those of libraries that it knows only by DLPack."""

import contextlib
import ctypes
from types import SimpleNamespace
from typing import Any

import numpy as np

from frit import _dlpack, _streams
from frit._device import Device, find_device, get_device
from frit._dlpack import CPU, CUDA, CUDA_HOST, CUDA_MANAGED, HOST, VULKAN, DLTensor, Location
from frit._errors import ArgumentError
from frit._kinds import KINDS, NUMPY, Borrowed, Kind, Layout, current_stream, numpy_dtype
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
        self._write(source.address)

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
        #: The CUDA stream of the last call that wrote it, and all streams that follow that call.
        self._writer: int | None = None
        self._users: set[int] = set()
        #: Whether another library or a graph may use it too.
        self._is_shared = False

    def __del__(self) -> None:
        if self._memory:
            self._free(self.device.handle, self._memory)

    def __reduce__(self) -> tuple[Any, ...]:
        return Tensor, (self.numpy(), str(self.device))

    def __repr__(self) -> str:
        return f"frit.Tensor({self.dtype}{list(self.shape)} on {self.device})"

    def _move_to(self, stream: int, written: bool) -> None:
        """Makes `stream` follow the work that must end before it reads or writes this."""
        if self.device.backend != "cuda":
            return
        earlier = {current_stream(self.device.location)} if self._is_shared else set()
        if written:
            earlier |= self._users
        elif self._writer is not None and stream not in self._users:
            earlier.add(self._writer)
        for each in earlier - {stream}:
            _streams.follow(self.device, stream, each)
        if written:
            self._writer, self._users = stream, set()
        self._users.add(stream)

    def _write(self, address: int) -> None:
        """Fills a new tensor from host memory of the same layout."""
        stream = self._writer or 0
        check(
            lib.fritMemoryWrite(self.device.handle, self._memory, 0, address, self._bytes, stream)
        )

    def _read(self, address: int) -> None:
        """Copies its whole span to host memory."""
        stream = self._writer or 0
        self._move_to(stream, written=False)
        check(lib.fritMemoryRead(self.device.handle, self._memory, 0, address, self._bytes, stream))
        _streams.release_passed(thoroughly=True)

    def _to_host(self, kind: Kind) -> Any:
        array = kind.allocate(Layout(self.dtype, self.shape, self.strides, 1), HOST, 0)
        address, _owner = kind.borrow(array, 0, True)
        self._read(DLTensor.from_address(address).address)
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

    def _share(self, stream: int | None) -> None:
        """Hands it to another library, which works on `stream` as DLPack numbers them."""
        if self._writer is not None:
            _streams.follow(self.device, self._writer, self._writer)
        if stream != -1:
            self._move_to(_streams.normalise(stream or 0), written=True)
        self._is_shared = True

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
        if location[0] == CUDA:
            self._share(stream)
        # A capsule needs a deleter in C. NumPy lends one: it exports a stand-in
        # that keeps this tensor alive, which is then given the true type and device.
        stand_in = view_memory(self._memory, Layout(self.dtype, self.shape, self.strides, 1), self)
        capsule = (
            stand_in.__dlpack__(max_version=max_version)
            if max_version and np.lib.NumpyVersion(np.__version__) >= "2.1.0"
            else stand_in.__dlpack__()
        )
        exported = DLTensor.from_address(_dlpack.unwrap(capsule)[0])
        exported.device, exported.dtype = self._described.device, self._described.dtype
        return capsule


def view_memory(address: int, layout: Layout, owner: object = None) -> Any:
    """A NumPy array of unsigned integers at `address`, which keeps `owner` alive."""
    size = _dlpack.item_size(layout.dtype)
    interface = {
        "version": 3,
        "data": (address, False),
        "typestr": f"<u{size}",
        "shape": layout.shape,
        "strides": tuple(stride * size for stride in layout.strides),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=owner))


class TensorKind(Kind):
    def locate(self, tensor: Tensor) -> Location:
        return tensor.device.location

    def borrow(self, tensor: Tensor, stream: int, written: bool) -> Borrowed:
        tensor._move_to(stream, written)
        return ctypes.addressof(tensor._described), tensor

    def allocate(self, layout: Layout, location: Location, stream: int) -> Any:
        tensor = Tensor._empty(layout, get_device(_BACKENDS[location[0]], location[1]))
        tensor._move_to(stream, written=True)
        return tensor


def _export(tensor: Any, options: dict[str, int], written: bool) -> Any:
    """A capsule, asked for with as many of DLPack's later keywords as its library knows."""
    if written:
        with contextlib.suppress(TypeError):
            return tensor.__dlpack__(max_version=(1, 0), copy=False, **options)
    with contextlib.suppress(TypeError):
        return tensor.__dlpack__(max_version=(1, 0), **options)
    return tensor.__dlpack__(**options)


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
        capsule = _export(tensor, options, written)
        address, flags = _dlpack.unwrap(capsule)
        if written and flags is None:
            # An older capsule cannot say that it holds a copy, but a second one shows it.
            again = _export(tensor, options, written)
            first, second = (DLTensor.from_address(_dlpack.unwrap(x)[0]) for x in (capsule, again))
            is_same = first.address == second.address or 0 in first.shape[: first.ndim]
            flags = 0 if is_same else _dlpack.IS_COPIED
        if written and flags and flags & _dlpack.READ_ONLY:
            raise BufferError("it is written, but the tensor is read-only")
        if written and flags and flags & _dlpack.IS_COPIED:
            raise BufferError("it is written, but its library gives only a copy of it")
        return address, capsule

    def adopts(self, like: Any) -> bool:
        return hasattr(like, "__array_namespace__")

    def adopt(self, results: list[Any], like: Any) -> list[Any]:
        if not self.adopts(like):
            return results
        convert = like.__array_namespace__().from_dlpack
        return [convert(each) if isinstance(each, Tensor) else each for each in results]


KINDS[Tensor] = TENSOR = TensorKind()
KINDS.foreign = ForeignKind()
