"""`as_strided`, which names elements by their places in memory, and its inverse.

A program knows nothing of memory, so it takes these only where the places are
those of the operand's own elements. PyTorch does the rest on the real tensors.
"""

import functools
import math
import operator
from typing import Any

import torch
from torch import fx

from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import Result, lowers, require_shape
from frit.torch._types import Shape, Size, known, same, settle
from frit.torch._value import Value, expand, where


def _find_order(shape: Shape, strides: Shape) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, if there is no gap or overlap."""
    order = [axis for axis, size in enumerate(shape) if same(size, 1)]
    span = 1
    while rest := [axis for axis in range(len(shape)) if axis not in order]:
        axis = next((axis for axis in rest if same(strides[axis], span)), None)
        if axis is None:
            return None
        order.insert(0, axis)
        span *= shape[axis]
    return order


def _is_input(tensor: torch.Tensor, graph: fx.Graph) -> bool:
    inputs = (node.meta.get("val") for node in graph.nodes if node.op != "call_function")
    storage = tensor.untyped_storage()
    return any(
        isinstance(x, torch.Tensor) and x.layout == torch.strided and x.untyped_storage() is storage
        for x in inputs
    )


def _locate(
    out: Result, shape: Shape, strides: Shape, offset: Size | None
) -> tuple[list[int], Size]:
    """The order of the operand's axes in memory, and how far into the operand the view starts."""
    assert out.node is not None
    operand = out.node.all_input_nodes[0].meta["val"]
    if offset is not None and _is_input(operand, out.node.graph):
        raise UnsupportedError("no guard says where an input starts in its storage")
    order = _find_order(operand.shape, operand.stride())
    start = 0 if offset is None else offset - operand.storage_offset()
    last = start + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True))
    if order is None or not (known(start >= 0) and known(last < operand.numel())):
        raise UnsupportedError("it may reach memory that is not its operand's")
    return order, start


def _get_places(x: Value, shape: Shape, strides: Shape, start: Size) -> Value:
    steps = (ops.iota(x.builder, shape, axis) * stride for axis, stride in enumerate(strides))
    places: Value = functools.reduce(
        operator.add, steps, ops.full(x.builder, [], start, torch.long)
    )
    return ops.flatten(places)


@lowers("as_strided.default")
def _as_strided(out: Result, x: Value, shape: Shape, strides: Shape, offset: Size | None) -> Value:
    order, start = _locate(out, shape, strides, offset)
    memory = ops.flatten(ops.permute(x, order))
    distinct = [1 if same(stride, 0) else n for n, stride in zip(shape, strides, strict=True)]
    if (inner := _find_order(distinct, strides)) is None:
        return ops.gather(memory, {0: _get_places(x, shape, strides, start)})
    block = ops.narrow(memory, 0, start, math.prod(distinct))
    block = ops.reshape(block, [distinct[axis] for axis in inner])
    return expand(ops.permute(block, ops.invert(inner)), out.shape)


def _find_nesting(shape: Shape, strides: Shape) -> list[int] | None:
    """The axes from the outermost in memory to the innermost, if each steps over those within."""
    if not all(isinstance(settle(each), int) for each in (*shape, *strides)):
        return None
    order, span = sorted(range(len(shape)), key=lambda axis: -strides[axis]), 1
    for axis in reversed(order):
        if shape[axis] > 1 and strides[axis] < span:
            return None
        span += (shape[axis] - 1) * strides[axis]
    return order


def _spread(part: Value, strides: Shape, order: list[int], start: Size, length: Size) -> Value:
    """A vector with the elements of `part` at their places in memory, and zeros between them."""
    spread = ops.unsqueeze(ops.permute(part, order), part.rank)
    for depth, axis in reversed(list(enumerate(order))):
        count, span = spread.shape[depth:]
        gap = strides[axis] - span if count > 1 else 0
        spread = ops.flatten(ops.pad(spread, {depth + 1: (0, gap)}), depth)
        spread = ops.narrow(spread, depth, 0, spread.shape[depth] - gap)
    return ops.pad(spread, {0: (start, length - start - spread.shape[0])})


@lowers("as_strided_scatter.default")
def _as_strided_scatter(out: Result, x: Value, part: Value, shape: Shape, *place: Any) -> Value:
    require_shape(out, part, shape, "a source")
    if any(same(size, 0) for size in shape):
        return x
    (order, start), strides = _locate(out, shape, *place), place[0]
    stored, part = ops.permute(x, order), part.to(x.dtype)
    memory = ops.flatten(stored)
    if (inner := _find_order(shape, strides)) is not None:
        memory = ops.update(memory, ops.flatten(ops.permute(part, inner)), 0, start)
    elif (inner := _find_nesting(shape, strides)) is not None:
        marks = ops.full(x.builder, part.shape, True, torch.bool)
        spread = (_spread(each, strides, inner, start, memory.shape[0]) for each in (marks, part))
        memory = where(*spread, memory)
    else:
        memory = ops.scatter(memory, {0: _get_places(x, shape, strides, start)}, ops.flatten(part))
    return ops.permute(ops.reshape(memory, stored.shape), ops.invert(order))
