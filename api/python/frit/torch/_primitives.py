"""The graph's views and axis ops on Values. Each adds the symbolic shape of its result."""

import math
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch

import frit.ops
from frit._graph import Node
from frit.torch._builder import Builder
from frit.torch._types import FLOAT8, Shape, Size, same, settle, widen
from frit.torch._value import Operand, Value, apply_all, expand, get_nodes, resize, scalar


def _unwrap(builder: Builder, operand: Any) -> Any:
    if isinstance(operand, Value):
        return operand.node
    if isinstance(operand, list | tuple):
        return [_unwrap(builder, each) for each in operand]
    return builder.get_size(operand) if isinstance(operand, torch.SymInt) else operand


def create_all(op: str, shapes: list[Shape], /, *operands: Value, **options: Any) -> list[Value]:
    """Any op of the graph whose results have `shapes`. Its options may hold Values and sizes."""
    builder = operands[0].builder
    options = {key: _unwrap(builder, each) for key, each in options.items()}
    return [*map(Value, builder.apply(op, *get_nodes(operands), **options), shapes)]


def create(op: str, shape: Shape, /, *operands: Value, **options: Any) -> Value:
    return create_all(op, [shape], *operands, **options)[0]


def replace(shape: Shape, axis: int, *sizes: Size) -> list[Size]:
    """`shape` with any number of `sizes` in the place of one axis."""
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


# Sources


def full(builder: Builder, shape: Shape, fill: Operand, dtype: torch.dtype) -> Value:
    (element,) = apply_all(builder, lambda x: [scalar(builder, x, dtype)], fill)
    return expand(element, shape)


def iota(builder: Builder, shape: Shape, axis: int, dtype: torch.dtype = torch.int64) -> Value:
    return Value(builder.iota(_unwrap(builder, shape), axis, dtype), shape)


# Views


def reshape(x: Value, shape: Shape) -> Value:
    return resize("reshape", x, shape)


def unsqueeze(x: Value, axis: int) -> Value:
    return reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])


def with_rank(x: Value) -> Value:
    """PyTorch's ops on an axis take a tensor of rank 0 as a vector."""
    return x if x.rank else reshape(x, [1])


def flatten(x: Value, first: int = 0) -> Value:
    """Merges the axes from `first` on."""
    return reshape(x, [*x.shape[:first], math.prod(x.shape[first:])])


def align(x: Value, axis: int, rank: int) -> Value:
    """Lets `x` broadcast against a tensor of `rank` axes, of which its first is `axis`."""
    return reshape(x, [*x.shape, *[1] * (rank - axis - x.rank)])


def permute(x: Value, order: Iterable[int]) -> Value:
    order = list(order)
    if order == sorted(order):
        return x
    return create("permute", [x.shape[axis] for axis in order], x, axes=order)


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def move(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return permute(x, order)


def flip(x: Value, axes: Iterable[int]) -> Value:
    axes = sorted(axes)
    return create("flip", x.shape, x, axes=axes) if axes else x


def narrow(x: Value, axis: int, start: Size, size: Size, step: Size = 1) -> Value:
    if same(start, 0) and same(size, x.shape[axis]):
        return x
    shape = replace(x.shape, axis, size)
    if not isinstance(step := settle(step), int):
        return gather(x, {axis: iota(x.builder, shape, axis) * step + start})
    return create("narrow", shape, x, axis=axis, start=start, size=size, step=step)


def select(x: Value, axis: int, index: Size) -> Value:
    return reshape(narrow(x, axis, index, 1), replace(x.shape, axis))


def pad(x: Value, margins: dict[int, tuple[Size, Size]], fill: Operand = 0) -> Value:
    """Adds (low, high) elements to some axes. A negative amount crops."""
    if all(same(amount, 0) for pair in margins.values() for amount in pair):
        return x
    low, high = zip(*(margins.get(axis, (0, 0)) for axis in range(x.rank)), strict=True)
    shape = [sum(each) for each in zip(low, x.shape, high, strict=True)]
    return create("pad", shape, x, low=low, high=high, fill=scalar(x.builder, fill, x.dtype))


def dilate(x: Value, axis: int, step: Size) -> Value:
    """Follows each element on `axis` with `step` - 1 zeros."""
    if same(step, 1):
        return x
    spaced = pad(unsqueeze(x, axis + 1), {axis + 1: (0, step - 1)})
    return reshape(spaced, replace(x.shape, axis, x.shape[axis] * step))


def repeat(x: Value, axis: int, times: Size, size: Size) -> Value:
    """Has each element on `axis` stand so many times in a row, up to `size` in all."""
    count = x.shape[axis]
    copies = expand(unsqueeze(x, axis + 1), replace(x.shape, axis, count, times))
    return narrow(reshape(copies, replace(x.shape, axis, count * times)), axis, 0, size)


def concat(parts: list[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    shape = replace(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return create("concat", shape, *parts, axis=axis)


def window(x: Value, axis: int, size: Size, stride: Size = 1, dilation: Size = 1) -> Value:
    """Sliding windows along `axis`, whose elements lie along a new last axis."""
    size, stride, dilation = map(settle, (size, stride, dilation))
    count = (x.shape[axis] - (size - 1) * dilation - 1) // stride + 1
    shape = [*replace(x.shape, axis, count), size]
    if all(isinstance(each, int) for each in (size, stride, dilation)) and size > 0:
        return create("window", shape, x, axis=axis, size=size, stride=stride, dilation=dilation)
    index = iota(x.builder, shape, axis) * stride + iota(x.builder, shape, x.rank) * dilation
    return gather(expand(unsqueeze(x, x.rank), [*x.shape, size]), {axis: index})


def windows(
    x: Value,
    sizes: Shape,
    strides: Shape,
    margins: list[tuple[Size, Size]],
    dilations: Shape,
) -> Value:
    """Windows along the last axes of `x`, padded with zeros. Their taps lie on new last axes."""
    axes = range(x.rank - len(sizes), x.rank)
    x = pad(x, dict(zip(axes, margins, strict=True)))
    for axis, *steps in zip(axes, sizes, strides, dilations, strict=True):
        x = window(x, axis, *steps)
    return x


def transpose(linear: Callable[[Value], Value], shape: Shape, cotangent: Value) -> Value:
    """The gradient of a `linear` function of tensors of `shape`, in the cotangent's wide type."""
    cotangent = cotangent.to(widen(cotangent.dtype))

    def apply(x: Node) -> Node:
        return reshape(linear(Value(x, shape)), cotangent.shape).node

    # Any input has the same gradient.
    zeros = full(cotangent.builder, shape, 0, cotangent.dtype)
    return Value(frit.ops.vjp(apply, [zeros.node], [cotangent.node])[0], shape)


def gather(x: Value, indices: dict[int, Value]) -> Value:
    """Reads `x` at the indices given for some axes. They have the result's shape."""
    values = list(indices.values())
    # As in eager, a bad index is a failure even if a `where` discards what it reads.
    return create("gather", values[0].shape, x, axes=[*indices], indices=values, strict=True)


def update(x: Value, part: Value, axis: int, start: Operand) -> Value:
    """`x` with `part` from `start` on, which is a size or a tensor of rank 0."""
    return create("update", x.shape, x, part, axis=axis, start=start)


# Ops along an axis


def _adapt(combiner: str, x: Value) -> str:
    """To PyTorch, a sum of booleans is their disjunction."""
    return "any" if combiner == "sum" and x.dtype == torch.bool else combiner


def reduce(combiner: str, x: Value, axes: Iterable[int], keep: bool = False) -> Value:
    """Combines the elements along `axes`, which stay with the extent 1 if `keep`."""
    if not (axes := sorted(axes)):
        return full(x.builder, x.shape, 0, torch.int64) if combiner.startswith("arg") else x
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    result = create(_adapt(combiner, x), shape, x, axes=axes)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return reshape(result, kept) if keep else result


def contract(
    a: Value,
    b: Value,
    over: Iterable[tuple[int, int]],
    batch: Iterable[tuple[int, int]] = (),
    dtype: torch.dtype | None = None,
    tf32: bool = False,
) -> Value:
    """Sums products over pairs of axes. The result has the batch axes, then a's, then b's."""
    over, batch, dtype = list(over), list(batch), dtype or a.dtype
    if a.dtype != b.dtype and {a.dtype, b.dtype} != set(FLOAT8):
        a, b = a.to(dtype), b.to(dtype)
    shape = [a.shape[i] for i, _ in batch]
    axes: dict[str, list[int]] = {}
    for side, (name, x) in enumerate((("lhs", a), ("rhs", b))):
        summed, shared = ([pair[side] for pair in pairs] for pairs in (over, batch))
        shape += [size for axis, size in enumerate(x.shape) if axis not in summed + shared]
        axes |= {f"{name}_over": summed, f"{name}_batch": shared}
    return create("contract", shape, a, b, dtype=dtype, tf32=tf32, **axes)


def scatter(x: Value, indices: dict[int, Value], updates: Value, combiner: str = "") -> Value:
    """`x` with `updates` written at the indices given for some axes, or combined with it there."""
    places = dict(axes=[*indices], indices=[*indices.values()])
    return create("scatter", x.shape, x, updates, combiner=_adapt(combiner, x), **places)


def scan(
    step: Callable[[list[Value], list[Value]], tuple[list[Value], list[Value]]],
    inputs: list[Value],
    states: list[Value],
    axis: int,
    associative: bool = False,
) -> tuple[list[Value], list[Value]]:
    """Loops along `axis`. Both `step` and the loop take (inputs, states) to (outputs, states)."""
    builder, length = inputs[0].builder, inputs[0].shape[axis]
    carried = [x.shape for x in states]
    stacked: list[list[Size]] = []

    def body(*arguments: Node) -> list[Node]:
        values = [*map(Value, arguments, [replace(x.shape, axis) for x in inputs] + carried)]
        with builder.looping():
            outputs, following = step(values[: len(inputs)], values[len(inputs) :])
        stacked.extend([*x.shape[:axis], length, *x.shape[axis:]] for x in outputs)
        return get_nodes([*outputs, *(reshape(*x) for x in zip(following, carried, strict=True))])

    options = dict(init=get_nodes(states), axis=axis, associative=associative)
    nodes = builder.apply_with_body("scan", body, *get_nodes(inputs), **options)
    results = [*map(Value, nodes, stacked + carried)]
    return results[: len(stacked)], results[len(stacked) :]
