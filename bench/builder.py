"""Writes Frit's primitives as MLIR text, by tracing NumPy-like Python.

    trace(lambda x, b: (x + b).exp().sum(1), "?x8xf32", "8xf32")

gives a `func.func`. Each operator becomes one op, as a frontend would emit it, and
broadcasting becomes `view.expand`. The benchmarks and the tests share this.
"""

from __future__ import annotations

import itertools
import math
import re
import struct
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

Size: TypeAlias = "int | Scalar"
TensorType: TypeAlias = "tuple[tuple[Size, ...], str]"
Operand: TypeAlias = "Tensor | Scalar | float"

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
BITS |= {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}


def is_float(dtype: str) -> bool:
    return "f" in dtype


def join(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))


def literal(value: float, dtype: str) -> str:
    """A number as `arith.constant` spells it. NaN and the infinities need their bits."""
    if dtype == "i1":
        return "true" if value else "false"
    if not is_float(dtype):
        return f"{int(value)} : {dtype}"
    if math.isfinite(value):
        return f"{value:.17e} : {dtype}"
    packed = struct.pack({"f16": ">e", "f64": ">d"}.get(dtype, ">f"), value)
    return f"0x{packed[: BITS[dtype] // 8].hex().upper()} : {dtype}"


class Function:
    """The body of the function being traced."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.names = (f"%v{i}" for i in itertools.count())

    def emit(self, op: str, results: int = 1) -> list[str]:
        names = list(itertools.islice(self.names, results))
        self.lines.append(f"  {join(names)} = {op}")
        return names

    def constant(self, value: float, dtype: str) -> Scalar:
        return Scalar(self, self.emit(f"arith.constant {literal(value, dtype)}")[0], dtype)

    def scalar(self, value: Scalar | float, dtype: str) -> Scalar:
        return value if isinstance(value, Scalar) else self.constant(value, dtype)

    def tensor(self, op: str, shape: Iterable[Size], dtype: str) -> Tensor:
        """Emits `op`, which ends where its result type is due."""
        shape = tuple(shape)
        return Tensor(self, self.emit(f"{op} {tensor_type(shape, dtype)}")[0], shape, dtype)

    def tensors(self, op: str, types: Sequence[TensorType], region: str = "") -> list[Tensor]:
        """Likewise for several results. A region may follow their types."""
        op = f"{op} ({join(tensor_type(*each) for each in types)}){region}"
        names = self.emit(op, len(types))
        return [Tensor(self, name, *each) for name, each in zip(names, types, strict=True)]


def tensor_type(shape: Iterable[Size], dtype: str) -> str:
    extents = "".join(f"{n}x" if isinstance(n, int) else "?x" for n in shape)
    return f"tensor<{extents}{dtype}>"


@dataclass(eq=False)
class Scalar:
    """A run-time scalar. Those of type `index` are sizes, and have arithmetic."""

    function: Function
    name: str
    type: str

    def __str__(self) -> str:
        return self.name

    def _arith(self, op: str, other: Size) -> Scalar:
        rhs = self.function.scalar(other, self.type)
        (name,) = self.function.emit(f"arith.{op} {self}, {rhs} : {self.type}")
        return Scalar(self.function, name, self.type)

    def __add__(self, other: Size) -> Scalar:
        return self._arith("addi", other)

    def __sub__(self, other: Size) -> Scalar:
        return self._arith("subi", other)

    def __mul__(self, other: Size) -> Scalar:
        return self._arith("muli", other)

    def __floordiv__(self, other: Size) -> Scalar:
        return self._arith("floordivsi", other)

    __radd__ = __add__
    __rmul__ = __mul__


def _binary(on_floats: str, on_integers: str = "", swap: bool = False) -> Callable[..., Tensor]:
    def apply(self: Tensor, other: Operand) -> Tensor:
        op = on_floats if is_float(self.dtype) else on_integers
        return pointwise(op, other, self) if swap else pointwise(op, self, other)

    return apply


def _compare(on_floats: str, on_integers: str) -> Callable[..., Tensor]:
    def apply(self: Tensor, other: Operand) -> Tensor:
        op = f"cmpf {on_floats}" if is_float(self.dtype) else f"cmpi {on_integers}"
        return pointwise(f"arith.{op},", self, other, dtype="i1")

    return apply


def _unary(op: str) -> Callable[..., Tensor]:
    return lambda self: pointwise(op, self)


def _reduction(combiner: str) -> Callable[..., Tensor]:
    return lambda self, *axes, **options: self.reduce(combiner, *axes, **options)


@dataclass(eq=False)
class Tensor:
    function: Function
    name: str
    shape: tuple[Size, ...]
    dtype: str

    def __str__(self) -> str:
        return self.name

    @property
    def type(self) -> str:
        return tensor_type(self.shape, self.dtype)

    @property
    def rank(self) -> int:
        return len(self.shape)

    # Maps.

    __add__ = __radd__ = _binary("arith.addf", "arith.addi")
    __mul__ = __rmul__ = _binary("arith.mulf", "arith.muli")
    __sub__ = _binary("arith.subf", "arith.subi")
    __rsub__ = _binary("arith.subf", "arith.subi", swap=True)
    __truediv__ = _binary("arith.divf")
    __rtruediv__ = _binary("arith.divf", swap=True)
    __floordiv__ = _binary("", "arith.floordivsi")
    __and__ = _binary("", "arith.andi")
    __or__ = _binary("", "arith.ori")
    __xor__ = _binary("", "arith.xori")
    maximum = _binary("arith.maximumf", "arith.maxsi")
    minimum = _binary("arith.minimumf", "arith.minsi")
    eq = _compare("oeq", "eq")
    __lt__ = _compare("olt", "slt")
    __gt__ = _compare("ogt", "sgt")
    exp = _unary("math.exp")
    tanh = _unary("math.tanh")
    cos = _unary("math.cos")
    log1p = _unary("math.log1p")
    rsqrt = _unary("math.rsqrt")

    def __neg__(self) -> Tensor:
        return pointwise("arith.negf", self) if is_float(self.dtype) else 0 - self

    def __abs__(self) -> Tensor:
        return pointwise("math.absf" if is_float(self.dtype) else "math.absi", self)

    def to(self, dtype: str) -> Tensor:
        """Casts. Integers are signed, but for i1."""
        if dtype == self.dtype:
            return self
        sign, wider = "u" if self.dtype == "i1" else "s", BITS[dtype] > BITS[self.dtype]
        match is_float(self.dtype), is_float(dtype):
            case True, True if BITS[dtype] == BITS[self.dtype]:
                return self.to("f32").to(dtype)
            case True, True:
                op = "extf" if wider else "truncf"
            case True, False:
                op = "fptosi"
            case False, True:
                op = f"{sign}itofp"
            case _:
                op = f"ext{sign}i" if wider else "trunci"
        return scalar_map([self], dtype, f"arith.{op} %a0 : {self.dtype} to {dtype}")

    # Views.

    def _view(self, op: str, details: str, shape: Iterable[Size]) -> Tensor:
        return self.function.tensor(
            f"view.{op} {self} {details} : {self.type} ->", shape, self.dtype
        )

    def _resized(self, axis: int, size: Size) -> list[Size]:
        return [size if i == axis else n for i, n in enumerate(self.shape)]

    def reshape(self, *shape: Size) -> Tensor:
        return self._view("reshape", f"to [{join(shape)}]", shape)

    def expand(self, *shape: Size) -> Tensor:
        return self._view("expand", f"to [{join(shape)}]", shape)

    def permute(self, *order: int) -> Tensor:
        return self._view("permute", f"[{join(order)}]", (self.shape[i] for i in order))

    @property
    def T(self) -> Tensor:
        """With the last two axes exchanged."""
        return self.permute(*range(self.rank - 2), self.rank - 1, self.rank - 2)

    def flip(self, *axes: int) -> Tensor:
        op = f"view.flip {self} axes [{join(axes)}] :"
        return self.function.tensor(op, self.shape, self.dtype)

    def narrow(self, axis: int, start: Size | Tensor, size: Size, step: int = 1) -> Tensor:
        details = f"axis {axis} start {_start(start)} size {size} step {step}"
        return self._view("narrow", details, self._resized(axis, size))

    def pad(self, low: Sequence[Size], high: Sequence[Size], fill: Scalar | float = 0) -> Tensor:
        value = self.function.scalar(fill, self.dtype)
        shape = [a + n + b for a, n, b in zip(low, self.shape, high, strict=True)]
        return self._view("pad", f"low [{join(low)}] high [{join(high)}] fill {value}", shape)

    def window(self, axis: int, size: int, stride: int = 1, dilation: int = 1) -> Tensor:
        count = (self.shape[axis] - ((size - 1) * dilation + 1)) // stride + 1
        details = f"axis {axis} size {size} stride {stride} dilation {dilation}"
        return self._view("window", details, [*self._resized(axis, count), size])

    def gather(self, indices: dict[int, Tensor]) -> Tensor:
        """Reads along each axis in `indices` at the positions given for it."""
        types = join(t.type for t in (self, *indices.values()))
        op = f"view.gather {self}[{join(indices.values())}] axes [{join(indices)}] : ({types}) ->"
        return self.function.tensor(op, next(iter(indices.values())).shape, self.dtype)

    def update(self, piece: Tensor, axis: int, start: Size | Tensor) -> Tensor:
        op = f"view.update {self} with {piece} axis {axis} start {_start(start)}"
        return self.function.tensor(
            f"{op} : ({self.type}, {piece.type}) ->", self.shape, self.dtype
        )

    # Axis ops.

    def reduce(self, combiner: str, *axes: int, keep: bool = False, dtype: str = "") -> Tensor:
        """Reduces `axes`, by default all. With `keep` they stay, with extent 1."""
        over = sorted(axis % self.rank for axis in axes or range(self.rank))
        result = self.function.tensor(
            f"axis.reduce {combiner} {self} axes [{join(over)}] : ({self.type}) ->",
            (n for i, n in enumerate(self.shape) if i not in over),
            "i64" if "arg" in combiner else dtype or self.dtype,
        )
        kept = (1 if i in over else n for i, n in enumerate(self.shape))
        return result.reshape(*kept) if keep else result

    sum = _reduction("sum")
    max = _reduction("max")
    min = _reduction("min")

    def scatter(self, indices: dict[int, Tensor], updates: Tensor, combiner: str = "") -> Tensor:
        """The transpose of `gather`. With no combiner the last update wins."""
        types = join(t.type for t in (self, *indices.values(), updates))
        op = f"axis.scatter {combiner} {self}[{join(indices.values())}] axes [{join(indices)}]"
        return self.function.tensor(f"{op} with {updates} : ({types}) ->", self.shape, self.dtype)

    def __matmul__(self, other: Tensor) -> Tensor:
        """`other` is a matrix, or has the same batch axes."""
        batch = list(range(other.rank - 2))
        return contract(self, other, ([self.rank - 1], [len(batch)]), (batch, batch))


def _start(start: Size | Tensor) -> str:
    return f"({start} : {start.type})" if isinstance(start, Tensor) else str(start)


def broadcast(tensors: Sequence[Tensor]) -> list[Tensor]:
    rank = max(t.rank for t in tensors)
    axes = zip(*((1,) * (rank - t.rank) + t.shape for t in tensors), strict=True)
    shape = [next((n for n in extents if n != 1), 1) for extents in axes]
    return [t if t.type == tensor_type(shape, t.dtype) else t.expand(*shape) for t in tensors]


def scalar_map(inputs: Sequence[Tensor], dtype: str, op: str) -> Tensor:
    """A `pw.map` of one scalar op, which calls its inputs' elements %a0, %a1, ..."""
    inputs = broadcast(inputs)
    function, shape = inputs[0].function, inputs[0].shape
    (name,) = function.emit(
        f"pw.map ({join(f'%a{i} = {t}' for i, t in enumerate(inputs))})"
        f" : ({join(t.type for t in inputs)}) -> {tensor_type(shape, dtype)}"
        f" {{ %r = {op}  pw.yield %r : {dtype} }}"
    )
    return Tensor(function, name, shape, dtype)


def pointwise(op: str, *operands: Operand, dtype: str = "") -> Tensor:
    """Applies an `arith` or `math` op. Numbers take the type of the last tensor."""
    tensors = [x for x in operands if isinstance(x, Tensor)]
    function, element = tensors[-1].function, tensors[-1].dtype
    count = iter(range(len(tensors)))
    names = [
        f"%a{next(count)}" if isinstance(x, Tensor) else function.scalar(x, element)
        for x in operands
    ]
    return scalar_map(tensors, dtype or element, f"{op} {join(names)} : {element}")


def where(condition: Tensor, chosen: Operand, otherwise: Operand) -> Tensor:
    """One of the alternatives must be a tensor."""
    return pointwise("arith.select", condition, chosen, otherwise)


def iota(like: Tensor, shape: Sequence[Size], axis: int, dtype: str = "i32") -> Tensor:
    """`like` is any tensor of the function being traced."""
    return like.function.tensor(f"pw.iota [{join(shape)}] axis {axis} :", shape, dtype)


def full(like: Tensor, shape: Sequence[Size], value: float) -> Tensor:
    """One number everywhere, in the element type of `like`."""
    number = literal(value, like.dtype).split(" :")[0]
    point = like.function.tensor(f"arith.constant dense<{number}> :", (), like.dtype)
    return point.expand(*shape) if shape else point


def _joined(op: str, tensors: Sequence[Tensor], axis: int, shape: Iterable[Size]) -> Tensor:
    text = f"view.{op} {join(tensors)} axis {axis} : ({join(t.type for t in tensors)}) ->"
    return tensors[0].function.tensor(text, shape, tensors[0].dtype)


def concat(tensors: Sequence[Tensor], axis: int) -> Tensor:
    extent = tensors[0].shape[axis]
    for tensor in tensors[1:]:
        extent = extent + tensor.shape[axis]
    return _joined("concat", tensors, axis, tensors[0]._resized(axis, extent))


def stack(tensors: Sequence[Tensor], axis: int) -> Tensor:
    shape = tensors[0].shape
    return _joined("stack", tensors, axis, [*shape[:axis], len(tensors), *shape[axis:]])


AxisPairs: TypeAlias = tuple[Sequence[int], Sequence[int]]


def contract(
    lhs: Tensor, rhs: Tensor, over: AxisPairs, batch: AxisPairs = ((), ()), dtype: str = ""
) -> Tensor:
    shape = [lhs.shape[i] for i in batch[0]]
    for side, operand in enumerate((lhs, rhs)):
        shape += [n for i, n in enumerate(operand.shape) if i not in (*over[side], *batch[side])]
    axes = f"batch [{join(batch[0])}] x [{join(batch[1])}] " if batch[0] else ""
    axes += f"over [{join(over[0])}] x [{join(over[1])}]"
    op = f"axis.contract {lhs}, {rhs} {axes} : ({lhs.type}, {rhs.type}) ->"
    return lhs.function.tensor(op, shape, dtype or lhs.dtype)


def scan(
    step: Callable[..., Sequence[Tensor]],
    inputs: Sequence[Tensor],
    states: Sequence[Tensor],
    axis: int,
    reverse: bool = False,
) -> list[Tensor]:
    """`step` takes the slices and then the states, and gives the outputs and then the states."""
    function, steps = inputs[0].function, inputs[0].shape[axis]
    types = [(x.shape[:axis] + x.shape[axis + 1 :], x.dtype) for x in inputs]
    types += [(state.shape, state.dtype) for state in states]
    inner = [Tensor(function, next(function.names), *each) for each in types]

    outside, function.lines = function.lines, []
    yielded = step(*inner)
    body = [*function.lines, f"  axis.yield {join(yielded)} : {join(y.type for y in yielded)}", "}"]
    function.lines = outside

    operands, count = [*inputs, *states], len(inputs)
    bound = [f"{name} = {value}" for name, value in zip(inner, operands, strict=True)]
    op = f"axis.scan{' reverse' * reverse} axis {axis} ({join(bound[:count])})"
    op += f" init ({join(bound[count:])}) : ({join(x.type for x in operands)}) ->"
    outputs = yielded[: len(yielded) - len(states)]
    stacked = [((*y.shape[:axis], steps, *y.shape[axis:]), y.dtype) for y in outputs]
    return function.tensors(op, stacked + types[count:], "\n  ".join([" {", *body]))


def recurrence(name: str, *operands: Tensor) -> list[Tensor]:
    """A `fused` recurrence's output and final state. A sixth operand is the initial state."""
    first, third = operands[0], operands[2]
    if name == "selective_scan":
        output, state = first.shape, (first.shape[0], *third.shape)
    else:
        output, state = third.shape, (first.shape[0], *first.shape[2:], third.shape[3])
    op = f"fused.{name} {join(operands[:5])}" + "".join(f" state {h}" for h in operands[5:])
    types = [(output, first.dtype), (state, "f64" if first.dtype == "f64" else "f32")]
    return first.function.tensors(f"{op} : ({join(x.type for x in operands)}) ->", types)


def fused(syntax: str, *operands: Tensor, shape: Sequence[Size] | None = None) -> Tensor:
    """A `fused` op, as in `fused("rms_norm {} gamma {}", x, gamma)`.

    The result has the first operand's element type, and by default its shape.
    """
    first, name = operands[0], syntax.split()[0]
    types = join(t.type for t in operands)
    if name not in ("activation", "softmax", "swiglu"):
        types = f"({types})"
    op = f"fused.{syntax.format(*operands)} : {types} ->"
    return first.function.tensor(op, first.shape if shape is None else shape, first.dtype)


def _argument(function: Function, name: str, spec: str) -> tuple[Tensor | Scalar, str]:
    """Returns the value and its declaration."""
    spelled, _, attributes = spec.partition(" ")
    value: Tensor | Scalar
    if spelled in BITS or spelled == "index":
        value = Scalar(function, name, spelled)
    else:
        *extents, dtype = re.sub(r"^tensor<|>$", "", spelled).split("x")
        shape: list[Size] = []
        for axis, extent in enumerate(extents):
            if extent == "?":
                dim = f"tensor.dim {name}, {function.constant(axis, 'index')}"
                (size,) = function.emit(f"{dim} : tensor<{'x'.join([*extents, dtype])}>")
                shape.append(Scalar(function, size, "index"))
            else:
                shape.append(int(extent))
        value = Tensor(function, name, tuple(shape), dtype)
    return value, f"{name}: {value.type} {attributes}".rstrip()


def trace(body: Callable[..., Any], *arguments: str, name: str = "main") -> str:
    """The `func.func` that `body` computes.

    An argument is a tensor type, "?x8xf32" or "tensor<f32>", or a scalar type, "f32" or
    "index". Its attributes may follow a space.
    """
    function = Function()
    declared = [_argument(function, f"%arg{i}", spec) for i, spec in enumerate(arguments)]
    returned = body(*(value for value, _ in declared))
    results = [returned] if isinstance(returned, Tensor) else list(returned)
    types = join(result.type for result in results)
    head = f"func.func @{name}({join(text for _, text in declared)}) -> ({types}) {{"
    return "\n".join([head, *function.lines, f"  return {join(results)} : {types}", "}", ""])
