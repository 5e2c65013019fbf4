"""Pooling and its gradients, as reductions over windows."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers
from frit.torch._lowerings.windows import Window, make_windows, unfold, unfold_transposed
from frit.torch._types import Shape, Size, widen
from frit.torch._value import Operand, Value, expand, maximum, minimum, where


def _reduce_windows(combiner: str, patches: Value, rank: int) -> Value:
    return ops.reduce(combiner, patches, range(patches.rank - rank, patches.rank))


def _get_starts(like: Value, counts: Shape, axis: int, window: Window) -> Value:
    starts: Value = ops.iota(like.builder, counts, axis) * window.stride - window.padding
    return starts


def _max_pool(
    rank: int, out: Result, x: Value, size: Shape, stride: Shape, padding: Shape, *rest: Any
) -> list[Value]:
    windows = make_windows(rank, size, stride or size, padding, rest[0])
    counts = out[0].shape[-rank:]
    lowest = -math.inf if x.dtype.is_floating_point else torch.iinfo(x.dtype).min
    patches = unfold(x, windows, counts, lowest)
    place, inner = _reduce_windows("argmax", patches, rank), 1
    index: Operand = 0
    for axis, w in reversed(list(enumerate(windows))):
        start = _get_starts(x, counts, axis, w)
        # If all is at the lowest value, the padding wins, and its first successor stands in.
        inside = maximum((w.dilation - 1 - start) / w.dilation, 0)
        index = (start + maximum(place % w.size, inside) * w.dilation) * inner + index
        place, inner = place / w.size, inner * x.shape[axis - rank]
    return [_reduce_windows("max", patches, rank), index]


def _max_pool_backward(rank: int, out: Result, grad: Value, x: Value, *rest: Any) -> Value:
    first, wide = x.rank - rank, widen(x.dtype)
    zeros = ops.flatten(ops.full(x.builder, x.shape, 0, wide), first)
    index, updates = (ops.flatten(each, first) for each in (rest[-1], grad.to(wide)))
    return ops.scatter(zeros, {first: index}, updates, "sum")


def _count_elements(x: Value, windows: list[Window], counts: Shape, settings: Any) -> Operand:
    """What divides each window's sum."""
    _, with_padding, divisor = settings
    if divisor is not None:
        return divisor
    divisor = 1
    for axis, w in enumerate(windows):
        margin, start = w.padding if with_padding else 0, _get_starts(x, counts, axis, w)
        end = minimum(start + w.size, x.shape[axis - len(windows)] + margin)
        divisor = (end - maximum(start, -margin)) * divisor
    return divisor.to(widen(x.dtype))


def _average_pool(
    rank: int, out: Result, x: Value, size: Shape, stride: Shape, padding: Shape, *settings: Any
) -> Value:
    windows, counts = make_windows(rank, size, stride or size, padding, [1]), out.shape[-rank:]
    total = _reduce_windows("sum", unfold(x.to(widen(x.dtype)), windows, counts), rank)
    average: Value = total / _count_elements(x, windows, counts, settings)
    return average


def _average_pool_backward(rank: int, out: Result, grad: Value, x: Value, *rest: Any) -> Value:
    size, stride, padding, *settings = rest
    windows = make_windows(rank, size, stride or size, padding, [1])
    shares = grad.to(widen(x.dtype)) / _count_elements(x, windows, grad.shape[-rank:], settings)
    return _reduce_windows("sum", unfold_transposed(shares, windows, x.shape[-rank:]), rank)


# Adaptive pooling. Of n windows over an extent e, window i runs from ⌊i·e/n⌋ up to ⌈(i+1)·e/n⌉.


def _get_bounds(i: Value, count: Size, extent: Size) -> tuple[Value, Value]:
    return i * extent / count, ((i + 1) * extent + (count - 1)) / count


def _unfold_adaptive(x: Value, axis: int, count: Size) -> tuple[Value, Value, Value]:
    """The elements of each window along a new last axis, their indices, and which are in it."""
    extent = x.shape[axis]
    shape = [*ops.replace(x.shape, axis, count), (extent + count - 1) // count + 1]
    start, end = _get_bounds(ops.iota(x.builder, shape, axis), count, extent)
    index = start + ops.iota(x.builder, shape, x.rank)
    source = expand(ops.unsqueeze(x, x.rank), [*x.shape, shape[-1]])
    clamped = minimum(index, end - 1)
    return ops.gather(source, {axis: clamped}), clamped, index < end


def _get_lengths(y: Value, axis: int, extent: Size) -> Value:
    start, end = _get_bounds(ops.iota(y.builder, y.shape, axis), y.shape[axis], extent)
    return (end - start).to(y.dtype)


def _sum_adaptive(x: Value, axis: int, count: Size) -> Value:
    patches, _, inside = _unfold_adaptive(x, axis, count)
    return ops.reduce("sum", where(inside, patches, 0), [x.rank])


@lowers("_adaptive_avg_pool2d _adaptive_avg_pool3d")
def _adaptive_average(out: Result, x: Value, counts: Shape) -> Value:
    y = x.to(widen(x.dtype))
    for axis in range(x.rank - len(counts), x.rank):
        y = _sum_adaptive(y, axis, out.shape[axis])
        y = y / _get_lengths(y, axis, x.shape[axis])
    return y


def _adaptive_average_backward(rank: int, out: Result, grad: Value, x: Value) -> Value:
    # The windows that hold a position follow from the same rule, with n and e exchanged.
    y = grad.to(widen(x.dtype))
    for axis in range(x.rank - rank, x.rank):
        y = _sum_adaptive(y / _get_lengths(y, axis, x.shape[axis]), axis, x.shape[axis])
    return y


@lowers("adaptive_max_pool2d adaptive_max_pool3d")
def _adaptive_max(out: Result, x: Value, counts: Shape) -> list[Value]:
    first = x.rank - len(counts)
    y, positions = x, ops.iota(x.builder, [math.prod(x.shape[first:])], 0)
    positions = expand(ops.reshape(positions, x.shape[first:]), x.shape)
    for axis, count in enumerate(out[0].shape[first:], first):
        y, positions = (_unfold_adaptive(each, axis, count)[0] for each in (y, positions))
    y, positions = ops.flatten(y, x.rank), ops.flatten(positions, x.rank)
    place = ops.reduce("argmax", y, [x.rank], keep=True)
    return [ops.reduce("max", y, [x.rank]), ops.gather(positions, {x.rank: place})]


def _define(name: str, lowering: Callable[..., Any]) -> None:
    for rank in (2, 3):
        lowers(name.format(rank))(functools.partial(lowering, rank))


_define("max_pool{}d_with_indices", _max_pool)
_define("max_pool{}d_with_indices_backward", _max_pool_backward)
_define("adaptive_max_pool{}d_backward", _max_pool_backward)
_define("avg_pool{}d", _average_pool)
_define("avg_pool{}d_backward", _average_pool_backward)
_define("_adaptive_avg_pool{}d_backward", _adaptive_average_backward)
