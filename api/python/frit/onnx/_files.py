"""Reads a model, and its tensors wherever they are stored."""

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message

from frit._bundle import ALIGNMENT
from frit._errors import ArgumentError, CompileError
from frit._files import PathLike
from frit.onnx._graph import Array
from frit.onnx._types import get_type

Source = onnx.ModelProto | bytes | str | os.PathLike[str]
_UNREAD = {"doc_string", "metadata_props", "producer_name", "value_info"}


def _has_valid_text(message: Any) -> bool:
    """Protobuf gives bytes for a string that is not UTF-8."""
    for field in message.DESCRIPTOR.fields:
        if field.type not in (field.TYPE_STRING, field.TYPE_MESSAGE) or field.name in _UNREAD:
            continue
        # No property of a field says in all releases of protobuf whether it is repeated.
        value = getattr(message, field.name)
        if isinstance(value, str | bytes | Message):
            value = [value] if message.HasField(field.name) else []
        for each in value:
            if isinstance(each, bytes) or not (isinstance(each, str) or _has_valid_text(each)):
                return False
    return True


def _copy_aligned(array: Array) -> Array:
    memory = np.empty(array.nbytes + ALIGNMENT, np.uint8)
    copy: Array = np.ndarray(array.shape, array.dtype, memory, -memory.ctypes.data % ALIGNMENT)
    copy[...] = array
    return copy


class ModelFile:
    def __init__(self, source: Source) -> None:
        self._path = Path(source) if isinstance(source, str | os.PathLike) else None
        self.name = "the model" if self._path is None else os.fspath(self._path)
        if self._path is not None:
            source = self._path.read_bytes()
        if isinstance(source, bytes):
            try:
                source = onnx.ModelProto.FromString(source)
            except DecodeError:
                raise CompileError(f"{self.name} is not ONNX, or is damaged or cut short") from None
        elif isinstance(source, onnx.ModelProto):
            # The caller may change theirs before the next program is compiled.
            source = source.__deepcopy__()
        else:
            raise ArgumentError(
                f"expected a ModelProto, its bytes or a path, found {type(source).__name__}"
            )
        self.model: onnx.ModelProto = source
        for part, is_there in ("outputs", source.graph.output), ("opsets", source.opset_import):
            if not is_there:
                raise CompileError(f"{self.name} is not ONNX, or is cut short: it has no {part}")
        if not _has_valid_text(source):
            raise CompileError(f"{self.name} is damaged: a name in it is not UTF-8")
        #: The files that have been read.
        self._paths = {self._path.resolve()} if self._path else set()
        #: Holds each message too, so that no other takes its identity.
        self._arrays: dict[int, tuple[Any, Array]] = {}

    def protect(self, *outputs: PathLike) -> None:
        for each in outputs:
            if Path(each).resolve() in self._paths:
                raise ArgumentError(f"writing {os.fspath(each)} would replace a file of the model")

    def read(self, tensor: onnx.TensorProto | onnx.SparseTensorProto) -> Array:
        """The same array each time."""
        if id(tensor) not in self._arrays:
            is_dense = isinstance(tensor, onnx.TensorProto)
            array = (self._read_dense if is_dense else self._read_sparse)(tensor)
            self._arrays[id(tensor)] = tensor, array
        return self._arrays[id(tensor)][1]

    def _read_sparse(self, tensor: Any) -> Array:
        values, places = self._read_dense(tensor.values), self._read_dense(tensor.indices)
        try:
            dense = np.zeros(tensor.dims, values.dtype)
            shape = dense.size if places.ndim == 1 else dense.shape
            dense.flat[np.ravel_multi_index(np.atleast_2d(places.T), shape)] = values.reshape(
                len(places)
            )
        except (MemoryError, TypeError, ValueError) as failure:
            raise CompileError(f"the tensor '{tensor.values.name}' is damaged: {failure}") from None
        return dense

    def _read_dense(self, tensor: Any) -> Array:
        get_type(tensor.data_type)
        try:
            if min(tensor.dims, default=0) < 0:
                raise ValueError(f"its shape is {list(tensor.dims)}")
            if tensor.data_location == onnx.TensorProto.EXTERNAL:
                tensor = onnx.TensorProto(
                    name=tensor.name,
                    dims=tensor.dims,
                    data_type=tensor.data_type,
                    raw_data=self._read_external(tensor),
                )
            return _copy_aligned(onnx.numpy_helper.to_array(tensor))
        except (TypeError, ValueError) as failure:
            raise CompileError(f"the tensor '{tensor.name}' is damaged: {failure}") from None

    def _read_external(self, tensor: onnx.TensorProto) -> bytes:
        entries = {each.key: each.value for each in tensor.external_data}
        location = entries.get("location", "")
        stored = f"the tensor '{tensor.name}' is stored in '{location}'"
        if self._path is None:
            raise CompileError(f"{stored}: pass the model's path, to say where that is")
        path = Path(os.path.realpath(self._path.parent / location))
        # A download cache keeps links to files that lie together elsewhere.
        folders = self._path.parent.resolve(), self._path.resolve().parent
        if os.path.isabs(location) or not any(map(path.is_relative_to, folders)):
            raise CompileError(f"{stored}, which is outside the model's folder")
        if not os.path.isfile(path):
            raise CompileError(f"{stored}, and there is no such file beside the model")
        total, offset = path.stat().st_size, int(entries.get("offset", 0))
        itemsize = np.dtype(get_type(tensor.data_type)).itemsize
        length = int(entries.get("length", min(math.prod(tensor.dims) * itemsize, total - offset)))
        if not 0 <= offset <= offset + length <= total:
            raise CompileError(
                f"{stored} as {length} bytes from {offset} on, but the file has only {total}"
            )
        self._paths.add(path)
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(length)
