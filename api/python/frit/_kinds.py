"""The kinds of tensor that a caller may pass, and get back.

A kind knows how to borrow one of its tensors as a DLTensor, and how to make a
new one. PyTorch is never imported here: whoever passes its tensors has done so.
"""

import ctypes
import math
import sys
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import numpy as np

from frit import _dlpack
from frit._dlpack import CUDA, HOST, Location, get_pointer
from frit._errors import ArgumentError

# The address of a DLTensor, and the object that keeps it valid.
Borrowed = tuple[int, object]


class Layout(NamedTuple):
    """What a new tensor must be like. Strides count elements."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    alignment: int


class Kind(ABC):
    @abstractmethod
    def locate(self, tensor: Any) -> Location: ...

    @abstractmethod
    def borrow(self, tensor: Any, stream: int, written: bool) -> Borrowed:
        """Raises BufferError, with the reason, if the tensor cannot serve."""

    @abstractmethod
    def allocate(self, layout: Layout, location: Location, stream: int) -> Any: ...

    def mark_written(self, tensor: Any) -> None:  # noqa: B027
        """Tells the tensor's library that a call has changed it."""

    def adopts(self, like: Any) -> bool:
        """Whether the library of `like` takes over what `allocate` makes."""
        return False

    def adopt(self, results: list[Any], like: Any) -> list[Any]:
        """Turns what `allocate` made, now filled, into what the caller gets."""
        return results


def numpy_dtype(name: str) -> np.dtype[Any]:
    if name not in _dlpack.ML_DTYPES:
        return np.dtype(name)
    try:
        import ml_dtypes
    except ImportError:
        raise ArgumentError(
            f"NumPy has no {name}: install ml_dtypes, or use PyTorch tensors"
        ) from None
    dtype: np.dtype[Any] = np.dtype(getattr(ml_dtypes, name))
    return dtype


class NumpyKind(Kind):
    #: What NumPy's allocator guarantees, in bytes.
    ALIGNMENT = 16
    CACHE_LINE = 64
    #: Below this many elements, aligning to a cache line costs more than it gains.
    SMALL = 1 << 13

    def locate(self, tensor: Any) -> Location:
        return HOST

    def borrow(self, tensor: Any, stream: int, written: bool) -> Borrowed:
        try:
            capsule = tensor.__dlpack__()
        except (BufferError, TypeError, AttributeError):
            return self._describe(tensor, written)
        return get_pointer(capsule, b"dltensor"), capsule

    def _describe(self, tensor: Any, written: bool) -> Borrowed:
        """Serves what NumPy will not export: ml_dtypes, read-only arrays and scalars."""
        if written and not tensor.flags.writeable:
            raise BufferError("it is written, but the array is read-only")
        array = np.asarray(tensor)
        dtype = array.dtype
        if dtype.name not in _dlpack.DTYPES or not dtype.isnative:
            raise BufferError(f"Frit has no elements of type {dtype}")
        steps = zip(array.strides, array.shape, strict=True)
        if any(stride % dtype.itemsize for stride, extent in steps if extent > 1):
            raise BufferError(f"strides of {array.strides} bytes are not whole elements")
        strides = [stride // dtype.itemsize for stride in array.strides]
        described = _dlpack.describe(array.ctypes.data, HOST, dtype.name, array.shape, strides)
        return ctypes.addressof(described), (described, array)

    def allocate(self, layout: Layout, location: Location, stream: int) -> Any:
        dtype = numpy_dtype(layout.dtype)
        if (
            layout.alignment <= self.ALIGNMENT
            and math.prod(layout.shape) < self.SMALL
            and _dlpack.is_row_major(layout.shape, layout.strides)
        ):
            return np.empty(layout.shape, dtype)
        alignment = max(layout.alignment, self.CACHE_LINE)
        size = _dlpack.span(layout.shape, layout.strides) * dtype.itemsize
        memory = np.empty(size + alignment, np.uint8)
        offset = -ctypes.addressof(ctypes.c_char.from_buffer(memory.data)) % alignment
        strides = [stride * dtype.itemsize for stride in layout.strides]
        return np.ndarray(layout.shape, dtype, memory, offset, strides)


class TorchKind(Kind):
    #: What PyTorch's allocators guarantee, in bytes.
    ALIGNMENT = 64

    def __init__(self) -> None:
        self._torch = torch = sys.modules["torch"]
        self._to_dlpack = torch.utils.dlpack.to_dlpack
        self._devices = {HOST: torch.device("cpu")}
        # The public way builds a Stream object, which takes longer than a launch.
        self._get_stream = getattr(
            torch._C,
            "_cuda_getCurrentRawStream",
            lambda index: torch.cuda.current_stream(index).cuda_stream,
        )

    def locate(self, tensor: Any) -> Location:
        # Borrowing refuses any other device.
        return (CUDA, tensor.get_device()) if tensor.is_cuda else HOST

    def is_plain(self, value: Any, backend: str) -> bool:
        """Whether `value` is a tensor of no subclass, in that back end's memory."""
        plain = (self._torch.Tensor, self._torch.nn.Parameter)
        return type(value) in plain and value.device.type == backend

    def borrow(self, tensor: Any, stream: int, written: bool) -> Borrowed:
        if tensor.is_neg():
            raise BufferError("the tensor is a lazy negation; call resolve_neg()")
        if written and tensor.requires_grad:
            raise BufferError("it is written, but the tensor requires a gradient")
        capsule = self._to_dlpack(tensor)
        return get_pointer(capsule, b"dltensor"), capsule

    def allocate(self, layout: Layout, location: Location, stream: int) -> Any:
        torch = self._torch
        name, shape, strides, alignment = layout
        device = self._devices.get(location)
        if device is None:
            device = self._devices[location] = torch.device("cuda", location[1])
        dtype = getattr(torch, name)
        if alignment <= self.ALIGNMENT:
            return torch.empty_strided(shape, strides, dtype=dtype, device=device)
        memory = torch.empty(_dlpack.span(shape, strides) + alignment, dtype=dtype, device=device)
        offset = -memory.data_ptr() % alignment // memory.element_size()
        return memory.as_strided(shape, strides, offset)

    def current_stream(self, location: Location) -> int:
        return int(self._get_stream(location[1]))

    def use_stream(self, location: Location, stream: int) -> AbstractContextManager[Any]:
        cuda, index = self._torch.cuda, location[1]
        wrapped = cuda.ExternalStream(stream, index) if stream else cuda.default_stream(index)
        context: AbstractContextManager[Any] = cuda.stream(wrapped)
        return context

    def mark_written(self, tensor: Any) -> None:
        # Autograd then refuses a backward pass that saved the old values.
        self._torch.autograd.graph.increment_version(tensor)


class _Kinds(dict[type, Kind | None]):
    """The kind of each Python type; None for one that is no tensor."""

    #: Serves any other type that speaks DLPack.
    foreign: Kind

    def __missing__(self, cls: type) -> Kind | None:
        torch = sys.modules.get("torch")
        kind: Kind | None = None
        if issubclass(cls, np.ndarray | np.generic):
            kind = NUMPY
        elif torch and issubclass(cls, torch.Tensor):
            kind = TorchKind()
        elif hasattr(cls, "__dlpack__"):
            kind = self.foreign
        self[cls] = kind
        return kind


NUMPY = NumpyKind()
KINDS = _Kinds()


def is_misaligned(tensor: Any) -> bool:
    """Whether a CUDA tensor of PyTorch's lacks the 16 bytes' alignment that a GPU assumes."""
    # Under a transform of `torch.func`, a tensor has an offset but no address.
    is_cuda = getattr(tensor, "is_cuda", False)
    return bool(is_cuda and tensor.storage_offset() * tensor.element_size() % 16)


def current_stream(location: Location) -> int:
    """PyTorch's current stream if it uses that CUDA device, and else the default stream."""
    torch = sys.modules.get("torch")
    if location[0] == CUDA and torch and torch.cuda.is_initialized():
        kind = KINDS[torch.Tensor]
        assert isinstance(kind, TorchKind)
        return kind.current_stream(location)
    return 0


def count_threads() -> int:
    """PyTorch's number of threads if it is imported, and else 0."""
    count = getattr(sys.modules.get("torch"), "get_num_threads", None)
    return int(count()) if count else 0
