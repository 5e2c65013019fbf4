"""Turns Python's objects into one FritCall."""

import numbers
import struct
from array import array
from typing import Any, NoReturn

import numpy as np

from frit._dlpack import ML_DTYPES, DLTensor
from frit._errors import ArgumentError, Error
from frit._kinds import KINDS
from frit._library import VALUE_INTEGER, VALUE_REAL, VALUE_TENSOR
from frit._signature import Parameter
from frit._staging import Staging

# function, arguments, numArguments, results, numResults, stream, workspace, workspaceBytes
CALL = struct.Struct("8Q")
_REAL, _BITS = struct.Struct("d"), struct.Struct("q")
# What Frit's kinds, and the libraries behind them, raise for an object that cannot serve.
_REFUSALS = (BufferError, OverflowError, RuntimeError, TypeError, ValueError)


def encode_scalar(value: Any, dtype: str) -> tuple[int, int]:
    """The two words of a FritValue."""
    if isinstance(value, int | numbers.Integral | np.bool_):
        low = 0 if dtype == "uint64" else -(2**63)
        if low <= (integer := int(value)) < low + 2**64:
            return VALUE_INTEGER, integer - 2**64 if integer >= 2**63 else integer
        if "float" not in dtype:
            raise BufferError(f"{value} does not fit {dtype}")
    elif isinstance(value, np.ndarray) and not value.shape:
        return encode_scalar(value[()], dtype)
    elif not isinstance(value, float | numbers.Real) and type(value).__name__ not in ML_DTYPES:
        raise BufferError(f"expected a number, found {type(value).__name__}")
    return VALUE_REAL, _BITS.unpack(_REAL.pack(float(value)))[0]


def _refuse(value: object) -> NoReturn:
    raise BufferError(f"expected a tensor, found {type(value).__name__}")


class Call:
    """Collects the arguments and then the results, and keeps all it has borrowed alive."""

    __slots__ = ("_name", "_num_arguments", "_packed", "_staging", "_stream", "_words", "owners")

    def __init__(self, name: str, stream: int, staging: Staging | None) -> None:
        self._name = name
        self._stream = stream
        self._staging = staging
        self._words: list[int] = []
        #: What keeps each tensor valid.
        self.owners: list[object] = []
        self._num_arguments = 0

    def add_arguments(self, parameters: tuple[Parameter, ...], values: tuple[Any, ...]) -> None:
        # This loop is most of a call's time on the host, so it calls as little as it can.
        words, owners, stream, staging = self._words, self.owners, self._stream, self._staging
        try:
            for parameter, value in zip(parameters, values, strict=False):
                if parameter.shape is None:
                    words += encode_scalar(value, parameter.dtype)
                    continue
                kind = KINDS[type(value)] or _refuse(value)
                address, owner = kind.borrow(value, stream, parameter.donated)
                owners.append(owner)
                if staging:
                    name = f"argument '{parameter.name}'"
                    address = staging.stage(address, name, defined=True, written=parameter.donated)
                words += VALUE_TENSOR, address
        except _REFUSALS as why:
            raise self._blame("argument", parameter, why) from None
        self._num_arguments = len(values)

    def add_result(self, parameter: Parameter, value: Any, defined: bool) -> None:
        try:
            kind = KINDS[type(value)] or _refuse(value)
            address, owner = kind.borrow(value, self._stream, True)
            self.owners.append(owner)
            if self._staging:
                name = f"result '{parameter.name}'"
                address = self._staging.stage(address, name, defined=defined, written=True)
        except _REFUSALS as why:
            raise self._blame("result", parameter, why) from None
        self._words.append(address)

    def check_overlap(self) -> None:
        """Holds host arrays to the rule that the runtime can apply only to their copies."""
        if names := self._staging and self._staging.find_overlap():
            raise ArgumentError(f"{self._name}: {names[0]}: it is written, and overlaps {names[1]}")

    def list_extents(self) -> list[int]:
        """Those of the tensors among the arguments."""
        words = self._words[: 2 * self._num_arguments]
        values = zip(words[::2], words[1::2], strict=True)
        tensors = (DLTensor.from_address(word) for kind, word in values if kind == VALUE_TENSOR)
        return [extent for each in tensors for extent in each.shape[: each.ndim]]

    def _blame(self, role: str, parameter: Parameter, why: Exception) -> Exception:
        if isinstance(why, Error):
            return why
        return ArgumentError(f"{self._name}: {role} '{parameter.name}': {why}")

    def pack(self, function: int) -> bytes:
        """The FritCall, valid until the next is packed."""
        self._packed = array("q", self._words)
        address, length = self._packed.buffer_info()
        count = self._num_arguments
        results = address + 16 * count
        return CALL.pack(function, address, count, results, length - 2 * count, self._stream, 0, 0)
