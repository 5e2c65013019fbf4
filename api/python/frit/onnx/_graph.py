"""A graph whose nodes know their sizes, and may have values that the importer knows."""

import collections
import functools
import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias

import numpy as np

from frit import _library, ops
from frit._device import Device
from frit._graph import Body, Graph, Node, Operand
from frit._module import compile
from frit.onnx import _shapes
from frit.onnx._calls import Call, NeedsValue, Questioner, Reader
from frit.onnx._sizes import GREATEST, Extent, Operation, Size, Symbol, evaluate

#: A `Sized`. Node's methods give one too, though their annotations cannot say so.
Tensor: TypeAlias = Any
Array: TypeAlias = np.ndarray[Any, Any]

#: A constant of the model with more elements is a weight: an argument, and no part of the module.
_MOST_EMBEDDED = 16


class Sized(Node):
    """A tensor whose run-time extents are `Size`s."""

    graph: "SizedGraph"
    #: For a type that Frit lacks, its name. The elements are then its codes, as uint8.
    coding: str | None = None

    def __init__(self, node: Node, shape: _shapes.Shape) -> None:
        self.graph, self._id, self.dtype = node.graph, node._id, node.dtype  # type: ignore[assignment]
        self.extents, self._is_scalar = node.extents, False
        given = shape if len(shape) == node.ndim else [None] * node.ndim
        self._shape = [a if a is not None else b for a, b in zip(node.extents, given, strict=True)]

    @property
    def shape(self) -> tuple[Extent, ...]:
        for axis, extent in enumerate(self._shape):
            if extent is None:
                self._shape[axis] = Size.of(Symbol(self.apply("size", axis=axis)))
        return tuple(self._shape)


class Known(Sized):
    """A tensor of numbers or sizes that the importer has. It enters the graph if an op reads it."""

    def __init__(self, graph: "SizedGraph", array: Array, dtype: str, name: str = "") -> None:
        self.graph, self.array, self.dtype, self.name = graph, array, dtype, name
        self.extents, self._shape, self._is_scalar = array.shape, list(array.shape), False

    @property
    def _id(self) -> int:  # type: ignore[override]
        node: Node = self.graph.embed(self)
        return node._id


def to_numpy(tensor: Any) -> Array:
    """Of any kind and device."""
    if hasattr(tensor, "detach"):
        tensor = tensor.detach().cpu()
    return np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)


def _is_ordinary(size: int) -> bool:
    """Ops give other sizes a meaning of their own: "from the end", "all", "broadcast"."""
    return 1 < size < GREATEST // 2**17


class SizedGraph(Graph):
    def __init__(
        self,
        name: str,
        target: Device | str,
        questioner: Questioner,
        place: Callable[[Array, str], Any],
    ) -> None:
        """`place` gives a weight as the argument that a module for some back end takes."""
        self.location = name
        super().__init__()
        self._target, self._questioner, self._place = target, questioner, place
        self.readers: list[Reader] = []
        self.inputs: list[Node] = []
        self.weights: dict[str, Array] = {}
        self._names: set[str] = set()
        self._positions: dict[int, int] = {}
        #: The node of each `Known` and `Size`, by the body in which it lives.
        self._embedded: collections.ChainMap[Hashable, Any] = collections.ChainMap()
        self._key: Node | None = None
        self._streams, self._in_loops = itertools.count(), 0
        self._fetched: dict[tuple[int, bool], Array] = {}

    def _encode(self, key: str | None, value: Any) -> _library.Operand:
        return super()._encode(key, self.embed(value) if isinstance(value, Size) else value)

    def apply(self, op: str, /, *operands: Operand, **options: Any) -> list[Any]:
        results = super().apply(op, *_shapes.prepare(op, operands), **options)
        is_open = any(None in each.extents for each in results)
        shape = _shapes.infer(op, operands, options) if is_open else []
        if len(results) == 1 and len(shape) == results[0].ndim and None not in shape:
            # The graph broadcasts only an extent that it knows to be 1.
            pairs = zip(results[0].extents, shape, strict=True)
            if any(a is None and isinstance(b, int) for a, b in pairs):
                results = super().apply("reshape", results[0], shape=shape)
        return [each if each._is_scalar else Sized(each, shape) for each in results]

    def apply_with_body(
        self, op: str, body: Body | tuple[Body, Body], /, *operands: Operand, **options: Any
    ) -> list[Any]:
        def enter(function: Body, *nodes: Node) -> Any:
            self._embedded = self._embedded.new_child()
            self._in_loops += op != "if"
            try:
                given = function(*nodes)
                several = [given] if isinstance(given, Node) else given
                return [self.embed(x) if isinstance(x, Known | Size) else x for x in several]
            finally:
                self._embedded = self._embedded.parents
                self._in_loops -= op != "if"

        bodies = body if isinstance(body, tuple) else (body,)
        entered: Any = tuple(functools.partial(enter, each) for each in bodies)
        return super().apply_with_body(op, entered, *operands, **options)

    def require_equal(self, a: Size, b: Extent) -> None:
        """The shapes that follow rely on it, even if nothing reads the tensors that have met."""
        if (a, b) not in self._embedded:
            self._embedded[a, b] = None
            self.apply("assert", self.embed(a) == b, message="two extents do not broadcast")

    # Arguments and constants.

    def _claim(self, name: str) -> str:
        free = name if name not in self._names else f"{name}#{len(self._names)}"
        self._names.add(free)
        return free

    def add_input(self, name: str, dtype: str, extents: Sequence[int | None]) -> Tensor:
        """The next of a call's tensors. They come before all other arguments."""
        position = len(self.readers)
        self.readers.append(lambda call: call.inputs[position])
        x = self.input(self._claim(name), dtype, extents)
        self.inputs.append(x)
        self._positions[x._id] = position
        return x

    def restate(self, x: Tensor, shape: _shapes.Shape) -> Tensor:
        """The input `x`, in sizes that a call must give it."""
        same = x.expand(shape)
        self._positions[same._id] = self._positions[x._id]
        return same

    def know(self, values: Any, dtype: str) -> Tensor:
        """`values` are numbers and sizes, in lists or in an array."""
        array = np.asarray(values)
        if not any(isinstance(each, Size) for each in array.flat):
            array = array.astype(np.int64 if array.dtype == object else dtype).astype(dtype)
        return Known(self, array, dtype)

    def embed(self, value: Known | Size) -> Any:
        if value not in self._embedded:
            if isinstance(value, Size):
                self._embedded[value] = self._compute(value)
            elif value.array.dtype == object:
                parts = [self.full([], each, value.dtype) for each in value.array.flat]
                self._embedded[value] = ops.stack(parts).reshape(value.extents)
            elif value.array.size == 0:
                self._embedded[value] = self.full(value.shape, 0, value.dtype)
            elif value.name and value.array.size > _MOST_EMBEDDED:
                self._embedded.maps[-1][value] = self._add_weight(value)
            else:
                self._embedded[value] = self.constant(value.array)
        return self._embedded[value]

    def _add_weight(self, weight: Known) -> Node:
        name, array, place = self._claim(weight.name), weight.array, self._place
        self.weights[name] = array
        self.readers.append(lambda call: place(array, call.backend))
        return self.input(name, weight.dtype, array.shape)

    def open_stream(self) -> tuple[Node, int]:
        """The call's key, and a stream of it from which no other op draws."""
        if self._in_loops:
            raise NeedsValue("each trip of a loop would draw the same random numbers")
        if self._key is None:
            self.readers.append(lambda call: np.array([call.key], np.uint64).view(np.uint32))
            self._key = self.input(self._claim("random_key"), "uint32", [2])
        return self._key, next(self._streams)

    def _compute(self, size: Size) -> Node:
        def emit(each: Symbol | Operation) -> Any:
            return each.node if isinstance(each, Symbol) else self.apply(each.op, *each.operands)[0]

        total: Node = size.substitute(emit)
        return total

    # Values that only a call has.

    @property
    def is_in_body(self) -> bool:
        return len(self._embedded.maps) > 1

    def fix(self, size: Size) -> int:
        """Its value in the call at hand."""
        if all(each.read for each in size.symbols):
            return int(self._questioner.ask(lambda: functools.partial(evaluate, size), int))
        return int(self.fetch(self.full([], size, "int64")))

    def _prepare_fetch(self, x: Node) -> Reader:
        if (position := self._positions.get(x._id)) is not None:
            return lambda call: to_numpy(call.inputs[position])
        module, readers = compile(self.source(x), self._target), list(self.readers)
        return lambda call: to_numpy(call.run(module, readers))

    def fetch(self, x: Tensor, as_sizes: bool = False) -> Array:
        """The elements of `x`. With `as_sizes`, those that calls vary may be `Size`s."""
        if isinstance(x, Known):
            is_open = x.array.dtype == object and not as_sizes
            return np.vectorize(int)(x.array).astype(x.dtype) if is_open else x.array
        as_sizes &= x._id not in self._positions and "int" in x.dtype
        if (x._id, as_sizes) not in self._fetched:
            if self.is_in_body and x._id not in self._positions:
                raise NeedsValue("a shape or a setting depends on data within a branch or a loop")
            self._fetched[x._id, as_sizes] = self._fetch_sizes(x) if as_sizes else self._fetch(x)
        return self._fetched[x._id, as_sizes]

    def _fetch(self, x: Node) -> Any:
        return self._questioner.ask(
            lambda: self._prepare_fetch(x), lambda a: (a.shape, a.tobytes())
        )

    def _fetch_sizes(self, x: Node) -> Array:
        def classify(found: Array) -> Hashable:
            return found.shape, *(None if _is_ordinary(n) else n for n in found.ravel().tolist())

        question = len(self._questioner.path)
        sizes: Array = self._questioner.ask(lambda: self._prepare_fetch(x), classify).astype(object)
        for place, value in np.ndenumerate(sizes):
            if _is_ordinary(value):

                def read(call: Call, place: Any = place) -> int:
                    return int(call.answers[question][place])

                node = self.scalar(self._claim("size"), "index")
                self.set_hints(node, [value])
                self.readers.append(read)
                sizes[place] = Size.of(Symbol(node, read, (2, GREATEST)))
        return sizes


def count(x: Tensor) -> Extent:
    return math.prod(x.shape)


def numbers(x: Any) -> Any:
    """The elements of a tensor or an attribute, as a list. None stays None."""
    if isinstance(x, Sized):
        return x.graph.fetch(x).ravel().tolist()
    return x if x is None or isinstance(x, list) else [x]


def sizes(x: Any) -> Any:
    """The same, for a use that can take `Size`s."""
    return x.graph.fetch(x, as_sizes=True).ravel().tolist() if isinstance(x, Sized) else numbers(x)


def number(x: Any) -> Any:
    (only,) = numbers(x)
    return only


def size(x: Any) -> Extent:
    (only,) = sizes(x)
    return only
