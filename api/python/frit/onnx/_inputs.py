"""A model's inputs: what it declares of them, and what a call gives."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx

from frit._errors import ArgumentError, CompileError
from frit._kinds import KINDS, is_misaligned
from frit.onnx._graph import SizedGraph, Tensor
from frit.onnx._rules import Value
from frit.onnx._sizes import Size, Symbol
from frit.onnx._types import CODED, get_type, with_coding


class Declared(NamedTuple):
    """A tensor's type. An extent is a number, the name of a dimension, or None."""

    dtype: str
    #: None if not even the rank is known.
    shape: tuple[int | str | None, ...] | None

    def __str__(self) -> str:
        extents = ["..."] if self.shape is None else ["?" if n is None else n for n in self.shape]
        return f"{self.dtype}[{', '.join(map(str, extents))}]"


def _read_extent(dimension: Any) -> int | str | None:
    if dimension.HasField("dim_value"):
        return int(dimension.dim_value) if dimension.dim_value >= 0 else None
    return None if dimension.dim_param in ("", "?") else str(dimension.dim_param)


class Input:
    def __init__(self, value: onnx.ValueInfoProto, sizes: Mapping[str, int]) -> None:
        self.name, kind = value.name, value.type
        self.is_optional = kind.HasField("optional_type")
        kind = kind.optional_type.elem_type if self.is_optional else kind
        self.is_sequence = kind.HasField("sequence_type")
        tensor = (kind.sequence_type.elem_type if self.is_sequence else kind).tensor_type
        if not tensor.elem_type:
            raise CompileError(f"the input '{self.name}' has no element type")
        shape = [_read_extent(each) for each in tensor.shape.dim]
        self.dimensions = {each for each in shape if isinstance(each, str)}
        fixed = tuple(sizes.get(n, n) if isinstance(n, str) else n for n in shape)
        self.type = Declared(
            get_type(tensor.elem_type), fixed if tensor.HasField("shape") else None
        )
        #: Whether the declaration is all that a program needs to know.
        self.is_plain = not (self.is_optional or self.is_sequence or self.type.shape is None)

    def _accept_tensor(self, given: Any) -> Any:
        dtype, shape = self.type
        if isinstance(given, np.ndarray | np.generic):
            given = np.require(np.asarray(given), requirements=["C", "A"])
        elif KINDS[type(given)] is None:
            raise ArgumentError(f"{self.name}: expected a tensor, found {type(given).__name__}")
        elif hasattr(given, "contiguous"):
            given = given.detach().contiguous()
            given = given.clone() if is_misaligned(given) else given
        found = Declared(str(given.dtype).rpartition(".")[2], tuple(given.shape))
        fits = shape is None or (
            len(shape) == len(given.shape)
            and all(a == b for a, b in zip(shape, given.shape, strict=True) if isinstance(a, int))
        )
        if found.dtype != dtype or not (fits or self.is_sequence):
            raise ArgumentError(f"{self.name}: expected {self.type}, found {found}")
        return np.asarray(given).view(np.uint8) if dtype in CODED else given

    def accept(self, given: Any) -> Any:
        """Checks what a call gives, and lays it out as a program takes it."""
        if given is None and self.is_optional:
            return None
        if not self.is_sequence:
            return self._accept_tensor(given)
        if not isinstance(given, list | tuple):
            raise ArgumentError(f"{self.name}: expected a list, found {type(given).__name__}")
        return [self._accept_tensor(each) for each in given]

    def describe(self, accepted: Any) -> Hashable:
        """Its type with all extents, or a tuple of those for a sequence."""
        if isinstance(accepted, list):
            return tuple(map(self.describe, accepted))
        return None if accepted is None else Declared(self.type.dtype, tuple(accepted.shape))


def flatten(values: Sequence[Any]) -> Iterator[Any]:
    for each in values:
        if each is not None:
            yield from each if isinstance(each, list) else [each]


def declare(graph: SizedGraph, types: Mapping[str, Any]) -> dict[str, Value]:
    """Makes the graph's inputs, of the types that `Input.type` or `Input.describe` gives."""
    named: dict[str, Size] = {}

    def add_tensor(name: str, declared: Declared) -> Tensor:
        position, extents = len(graph.readers), declared.shape or ()
        stored = "uint8" if declared.dtype in CODED else declared.dtype
        x = graph.add_input(name, stored, [n if isinstance(n, int) else None for n in extents])
        shape = list(x.shape)
        for axis, n in enumerate(extents):
            if not isinstance(n, int):
                symbol: Symbol = shape[axis].symbols[0]
                symbol.read = lambda call, axis=axis: call.inputs[position].shape[axis]
                shape[axis] = shape[axis] if n is None else named.setdefault(n, shape[axis])
        # Where two inputs share a dimension, the program checks that they do.
        return with_coding(x if shape == list(x.shape) else graph.restate(x, shape), declared.dtype)

    def add(name: str, kind: Any) -> Value:
        if kind is None or isinstance(kind, Declared):
            return kind and add_tensor(name, kind)
        return [add_tensor(f"{name}[{i}]", each) for i, each in enumerate(kind)]

    return {name: add(name, kind) for name, kind in types.items()}
