"""Ops that move elements to places that data gives."""

import math
from typing import Any

from frit import ops
from frit.onnx._graph import Tensor, count, numbers, size
from frit.onnx._rules.table import (
    RULES,
    accumulate,
    align,
    choose,
    move,
    pad,
    pick,
    positions,
    rule,
    take,
    unsqueeze,
    wrap,
    wrap_indices,
)
from frit.onnx._shapes import replace
from frit.onnx._sizes import minimum
from frit.onnx._types import is_float

_COMBINERS = {"none": None, "add": "sum", "mul": "product", "max": "max", "min": "min"}
_ON_BOOLEANS = {"none": None, "add": "any", "mul": "all", "max": "any", "min": "all"}


def _scatter(x: Tensor, axes: list[int], places: list[Tensor], updates: Tensor, how: str) -> Tensor:
    if how != "mean":
        combiners = _ON_BOOLEANS if x.dtype == "bool" else _COMBINERS
        return x.scatter(axes, places, updates, choose("reduction", how, combiners))
    wide = "float64" if x.dtype == "float64" else "float32" if is_float(x) else "int64"
    ones = [x.graph.full(each.shape, 1, wide) for each in (x, updates)]
    counts = ones[0].scatter(axes, places, ones[1], "sum")
    sums = x.to(wide).scatter(axes, places, updates.to(wide), "sum")
    return (sums / counts if is_float(x) else sums // counts).to(x.dtype)


RULES["Gather"] = lambda x, at, *, axis: take(x, axis, wrap_indices(at, x.shape[axis]))


@rule("GatherElements")
def _gather_elements(x: Tensor, indices: Tensor, *, axis: int) -> Tensor:
    axis = wrap(axis, x.ndim)
    for other, n in enumerate(indices.shape):
        if other != axis and n != x.shape[other]:
            x = x.narrow(other, 0, n)
    return x.gather(axis, wrap_indices(indices, x.shape[axis]))


@rule("ScatterElements", "Scatter")
def _scatter_elements(
    x: Tensor, indices: Tensor, updates: Tensor, *, axis: int, reduction: str = "none"
) -> Tensor:
    axis = wrap(axis, x.ndim)
    places = {i: positions(updates, i) for i, n in enumerate(updates.shape) if n != x.shape[i]}
    places[axis] = wrap_indices(indices, x.shape[axis]).to("int64")
    return _scatter(x, sorted(places), [places[i] for i in sorted(places)], updates, reduction)


def _split_coordinates(x: Tensor, indices: Tensor, batch: int) -> tuple[list[int], list[Tensor]]:
    """The indexed axes of `x`, and their indices, which all lie along the first of those axes."""
    axes, outer = list(range(batch, batch + int(indices.shape[-1]))), indices.shape[:batch]
    rows = indices.reshape(*outer, math.prod(indices.shape[batch:-1]), len(axes))
    columns = [wrap_indices(pick(rows, -1, axis - batch), x.shape[axis]) for axis in axes]
    return axes, [align(each, 0, x.ndim) for each in columns]


@rule("GatherND")
def _gather_nd(x: Tensor, indices: Tensor, *, batch_dims: int = 0) -> Tensor:
    axes, places = _split_coordinates(x, indices, batch_dims)
    shape = [*indices.shape[:-1], *x.shape[batch_dims + len(axes) :]]
    if not axes:
        return unsqueeze(x, *range(batch_dims, indices.ndim - 1)).expand(shape)
    return x.gather(axes, places).reshape(shape)


@rule("ScatterND")
def _scatter_nd(x: Tensor, indices: Tensor, updates: Tensor, *, reduction: str = "none") -> Tensor:
    if indices.shape[-1] == 0:
        first = x.graph.full([*indices.shape[:-1], 1], 0, "int64")
        return pick(_scatter_nd(unsqueeze(x, 0), first, updates, reduction=reduction), 0, 0)
    axes, places = _split_coordinates(x, indices, 0)
    updates = updates.reshape(*places[0].shape[: len(axes)], *x.shape[len(axes) :])
    return _scatter(x, axes, places, updates, reduction)


@rule("TensorScatter")
def _tensor_scatter(
    cache: Tensor, update: Tensor, starts: Tensor = None, *, axis: int, mode: str
) -> Tensor:
    places = positions(update, axis) + (0 if starts is None else align(starts, 0, cache.ndim))
    if choose("mode", mode, {"linear": False, "circular": True}):
        places %= cache.shape[axis]
    return cache.scatter(axis, places, update)


@rule("OneHot")
def _one_hot(indices: Tensor, depth: Tensor, values: Tensor, *, axis: int, version: int) -> Tensor:
    n, indices = int(numbers(depth)[0]), indices.to("int64")
    hot = unsqueeze(wrap_indices(indices, n) if version >= 11 else indices, axis)
    classes = align(indices.graph.iota([n], 0, "int64"), wrap(axis, hot.ndim), hot.ndim)
    return ops.where(hot == classes, pick(values, 0, 1), pick(values, 0, 0))


def reverse_sequences(x: Tensor, lengths: Tensor, *, batch_axis: int, time_axis: int) -> Tensor:
    time, end = positions(x, time_axis), align(lengths.to("int64"), batch_axis, x.ndim)
    return x.gather(time_axis, ops.where(time < end, end - 1 - time, time))


RULES["ReverseSequence"] = reverse_sequences


@rule("TopK")
def _top_k(x: Tensor, k: Any, *, axis: int, largest: int = 1, sorted: int = 1) -> Any:
    return x.topk(size(k), axis, largest=bool(largest))


def find_true(mask: Tensor) -> Tensor:
    """The positions at which a vector holds. Their number is fetched."""
    return mask.to("int8").topk(size(mask.to("int64").sum()), 0)[1]


@rule("NonZero")
def _non_zero(x: Tensor) -> Tensor:
    found = find_true((x != 0).reshape(count(x)))
    rows = [found // math.prod(x.shape[i + 1 :]) % n for i, n in enumerate(x.shape)]
    return ops.stack(rows) if rows else x.graph.full([0, found.shape[0]], 0, "int64")


@rule("Compress")
def _compress(x: Tensor, condition: Tensor, *, axis: int | None = None) -> Tensor:
    x, axis = (x.reshape(count(x)), 0) if axis is None else (x, axis)
    return take(
        x, axis, find_true(condition.narrow(0, 0, minimum(count(condition), x.shape[axis])))
    )


@rule("Unique")
def _unique(x: Tensor, *, sorted: int, axis: int | None = None) -> tuple[Tensor, ...]:
    x, axis = (x.reshape(count(x)), 0) if axis is None else (x, axis)
    n, width = x.shape[axis], int(math.prod(replace(x.shape, axis)))
    rows, order = move(x, axis, 0).reshape(n, width), x.graph.iota([n], 0, "int64")
    for column in reversed(range(width)):
        order = take(order, 0, take(pick(rows, 1, column), 0, order).sort(0)[1])
    ranked = take(rows, 0, order)
    is_first = (ranked != pad(ranked, 0, 1, -1)).any(1) | (positions(order, 0) == 0)
    starts = find_true(is_first)
    ends = ops.concat([starts, x.graph.full([1], n, "int64")]).narrow(0, 1, starts.shape[0])
    first, counts = take(order, 0, starts), ends - starts
    group = accumulate(is_first.to("int64"), 0, lambda a, b: a + b, -1)
    if not sorted:
        first, by_first = first.sort(0)
        counts, group = take(counts, 0, by_first), take(by_first.sort(0)[1], 0, group)
    return take(x, axis, first), first, take(group, 0, order.sort(0)[1]), counts
