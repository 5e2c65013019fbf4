"""A call that is described once, and then repeated on other tensors of the same kind.

Borrowing each tensor through DLPack takes longer than many kernels do. A repeated
call differs only in its addresses and its stream, so it writes just those.
"""

from array import array
from collections.abc import Sequence
from typing import Any

import torch

from frit import _dlpack
from frit._call import CALL, encode_scalar
from frit._device import Device
from frit._function import Function
from frit._kinds import KINDS, Kind
from frit._library import VALUE_TENSOR, check, lib

#: The words of a DLTensor, of which the first is its address.
_WORDS = len(bytes(_dlpack.DLTensor())) // 8


class Launch:
    """Serves arguments with the sizes, strides, types and devices of `arguments`, and its numbers.

    One thread may use it at a time.
    """

    def __init__(
        self,
        function: Function,
        device: Device,
        arguments: Sequence[Any],
        results: Sequence[torch.Tensor],
    ) -> None:
        self._function = function
        self._instance, index = function.locate(device)
        self._location = device.location
        self._home = results[0].device
        self._kind: Kind | None = KINDS[torch.Tensor] if results[0].is_cuda else None
        self._results = [
            (parameter.reuses, tuple(each.shape), each.stride(), each.dtype)
            for parameter, each in zip(function.results, results, strict=True)
        ]

        tensors = [each for each in (*arguments, *results) if isinstance(each, torch.Tensor)]
        # These own the sizes and strides that the copies below point to.
        self._described = [
            _dlpack.describe(0, device.location, str(x.dtype)[len("torch.") :], x.shape, x.stride())
            for x in tensors
        ]
        self._tensors = array("q", b"".join(map(bytes, self._described)))
        first = self._tensors.buffer_info()[0]
        addresses = iter(range(first, first + 8 * len(self._tensors), 8 * _WORDS))
        self._values = array("q")
        for parameter, value in zip(function.arguments, arguments, strict=True):
            is_scalar = parameter.shape is None
            self._values.extend(
                encode_scalar(value, parameter.dtype)
                if is_scalar
                else (VALUE_TENSOR, next(addresses))
            )
        self._values.extend(addresses)
        start, count = self._values.buffer_info()[0], len(arguments)
        self._head = (index, start, count, start + 16 * count, len(results))

    def __call__(self, arguments: Sequence[Any], addresses: list[int]) -> list[torch.Tensor]:
        """`addresses` are those of the tensors among `arguments`."""
        home = self._home
        results = [
            torch.empty_strided(shape, strides, dtype=dtype, device=home)
            if reuses is None
            else arguments[reuses]
            for reuses, shape, strides, dtype in self._results
        ]
        self._tensors[::_WORDS] = array("q", addresses + [each.data_ptr() for each in results])
        stream = self._kind.current_stream(self._location) if self._kind else 0
        check(lib.fritRun(self._instance, CALL.pack(*self._head, stream, 0, 0)))
        return results
