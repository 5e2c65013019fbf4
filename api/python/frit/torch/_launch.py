"""A call that is described once, and then repeated on other tensors of the same kind.

Borrowing each tensor through DLPack takes longer than many kernels do. A repeated
call differs only in its addresses and its stream, so it writes just those.
"""

import ctypes
import functools
import operator
import struct
from array import array
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._C._dynamo import guards

from frit._call import CALL, encode_scalar
from frit._device import Device
from frit._dlpack import CUDA, DTYPES, HOST, Location
from frit._errors import ArgumentError
from frit._function import Function
from frit._library import VALUE_TENSOR, check, lib

#: A DLTensor. Its first word is its address.
_TENSOR = struct.Struct("Q3i2BH3Q")
_WORDS = _TENSOR.size // 8
_DTYPES = {getattr(torch, name): pair for name, pair in DTYPES.items()}

#: Takes a shape, strides and a dtype.
Allocator = Callable[..., torch.Tensor]
# Those of Inductor's code go past the dispatcher, but know only the current device.
_ON_CPU: Allocator = guards._empty_strided_cpu  # type: ignore[attr-defined]
_ON_CUDA: Allocator = guards._empty_strided_cuda  # type: ignore[attr-defined]


def _locate(words: "array[int]") -> int:
    return words.buffer_info()[0]


def _describe(dtype: torch.dtype, location: Location, rank: int, shape: int, strides: int) -> bytes:
    if dtype not in _DTYPES:
        raise ArgumentError(f"Frit has no elements of type {dtype}")
    return _TENSOR.pack(0, *location, rank, *_DTYPES[dtype], 1, shape, strides, 0)


def _make_empty(
    home: torch.device, shape: Sequence[int], strides: Sequence[int], dtype: torch.dtype
) -> torch.Tensor:
    return torch.empty_strided(shape, strides, dtype=dtype, device=home)


def _choose_allocator(home: torch.device) -> Allocator:
    if home.type == "cpu":
        return _ON_CPU
    if torch._C._cuda_getDevice() == home.index:
        return _ON_CUDA
    return functools.partial(_make_empty, home)


class Arguments:
    """The values of one call. `masks` pick the bits of each address that its code depends on."""

    __slots__ = ("addresses", "masks", "numbers", "tensors", "values")

    def __init__(
        self,
        values: Sequence[Any],
        tensors: Sequence[torch.Tensor],
        numbers: Sequence[Any],
        masks: Sequence[int],
    ) -> None:
        self.values = values
        self.tensors = tensors
        # As text, a NaN equals itself and the two zeros differ.
        self.numbers = repr(numbers) if numbers else ""
        self.addresses = [*map(torch.Tensor.data_ptr, tensors)]
        self.masks = masks

    @property
    def offsets(self) -> list[int]:
        return [*map(operator.and_, self.addresses, self.masks)]


class Launch:
    """Serves calls that are like `first` in all but their addresses, one thread at a time."""

    def __init__(
        self, function: Function, device: Device, home: torch.device, first: Arguments
    ) -> None:
        self._function = function
        self._instance, index = function.locate(device)
        self._home = home
        self._on_cuda = home.type == "cuda"
        #: Those of the last call's tensors: arguments, and results.
        self._inputs, self._outputs = first.addresses, [-1]
        self._numbers, self._offsets = first.numbers, first.offsets
        self._guards = guards.TensorGuards(
            *first.tensors, dynamic_dims_sizes=None, dynamic_dims_strides=None
        )

        # The shapes of the arguments and of the results, and likewise their strides.
        dtypes = [getattr(torch, each.dtype) for each in function.results]
        ranks = [len(each.shape or ()) for each in function.results]
        unknown = [0] * sum(ranks)
        self._shapes = array("q", [n for x in first.tensors for n in x.shape] + unknown)
        self._strides = array("q", [n for x in first.tensors for n in x.stride()] + unknown)
        self._tensors = self._describe_all(
            [
                (x.dtype, (CUDA, x.get_device()) if x.is_cuda else HOST, x.ndim)
                for x in first.tensors
            ]
            + [(dtype, device.location, rank) for dtype, rank in zip(dtypes, ranks, strict=True)]
        )
        self._values = self._list_values(first.values)
        start, count = _locate(self._values), len(first.values)
        self._head = (index, start, count, start + 16 * count, len(ranks))

        position = len(self._shapes) - len(unknown)
        outputs = (_locate(each) + 8 * position for each in (self._shapes, self._strides))
        size = ctypes.c_size_t()
        query = CALL.pack(*self._head, 0, 0, 0)
        check(lib.fritQuery(self._instance, query, *outputs, ctypes.byref(size)))
        self._workspace_bytes = size.value
        self._results = []
        for parameter, dtype, rank in zip(function.results, dtypes, ranks, strict=True):
            shape, strides = (
                tuple(each[position:][:rank]) for each in (self._shapes, self._strides)
            )
            self._results.append((parameter.reuses, shape, strides, dtype))
            position += rank

    def _describe_all(self, tensors: list[tuple[torch.dtype, Location, int]]) -> "array[int]":
        shapes, strides, described = _locate(self._shapes), _locate(self._strides), array("Q")
        for dtype, location, rank in tensors:
            described.frombytes(_describe(dtype, location, rank, shapes, strides))
            shapes, strides = shapes + 8 * rank, strides + 8 * rank
        return described

    def _list_values(self, values: Sequence[Any]) -> "array[int]":
        """A FritValue for each argument, and then the address of each result's DLTensor."""
        start, words = _locate(self._tensors), array("q")
        tensors = iter(range(start, start + 8 * len(self._tensors), _TENSOR.size))
        for parameter, value in zip(self._function.arguments, values, strict=True):
            is_scalar = parameter.shape is None
            words.extend(
                encode_scalar(value, parameter.dtype)
                if is_scalar
                else (VALUE_TENSOR, next(tensors))
            )
        words.extend(tensors)
        return words

    def serves(self, given: Arguments) -> bool:
        return (
            given.numbers == self._numbers
            and (given.addresses == self._inputs or given.offsets == self._offsets)
            and self._guards.check(*given.tensors)
        )

    def __call__(self, given: Arguments) -> list[torch.Tensor]:
        allocate = _choose_allocator(self._home)
        results = [
            allocate(shape, strides, dtype) if reuses is None else given.values[reuses]
            for reuses, shape, strides, dtype in self._results
        ]
        outputs = [*map(torch.Tensor.data_ptr, results)]
        if outputs != self._outputs or given.addresses != self._inputs:
            self._tensors[::_WORDS] = array("Q", given.addresses + outputs)
            self._inputs, self._outputs = given.addresses, outputs
        stream = address = size = 0
        if self._on_cuda:
            stream = torch._C._cuda_getCurrentRawStream(self._home.index)
            # From PyTorch's allocator, all programs share this memory, and a CUDA graph owns it.
            if size := self._workspace_bytes:
                workspace = allocate((size,), (1,), torch.uint8)
                address = workspace.data_ptr()
        check(lib.fritRun(self._instance, CALL.pack(*self._head, stream, address, size)))
        return results
