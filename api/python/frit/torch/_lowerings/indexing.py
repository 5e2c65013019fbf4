"""Ops that read or write at indices that are data."""

import math
from typing import Any

import torch

from frit.torch import _losses  # noqa: F401 (defines frit::one_hot)
from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.pointwise import floor_divide
from frit.torch._lowerings.registry import Result, is_number, lowers, require_shape, wrap
from frit.torch._types import Shape, Size, known, same, widen
from frit.torch._value import (
    Operand,
    Value,
    apply,
    broadcast_shapes,
    expand,
    is_tensor,
    maximum,
    scalar,
    where,
)

_COMBINERS = {
    None: "",
    "add": "sum",
    "amax": "max",
    "amin": "min",
    "mean": "sum",
    "multiply": "product",
    "prod": "product",
    "sum": "sum",
}


def _crop(x: Value, shape: Shape, but: int | None = None) -> Value:
    for axis, size in enumerate(shape):
        x = x if axis == but else ops.narrow(x, axis, 0, size)
    return x


def from_start(index: Value, extent: Size) -> Value:
    return apply(lambda i: where(i < 0, i + extent, i), index)


def take(x: Value, first: int, indices: list[Value]) -> Value:
    """Indexes the axes from `first` on. The indices' common shape takes their place."""
    common, count = broadcast_shapes(*(each.shape for each in indices)), len(indices)
    before, indexed, after = x.shape[:first], x.shape[first:][:count], x.shape[first + count :]
    # A gather keeps the rank, so the side with fewer axes gets more.
    padded = [*common, *[1] * (count - len(common))]
    source = ops.reshape(x, [*before, *indexed, *[1] * (len(padded) - count), *after])
    source = expand(source, [*before, *indexed, *padded[count:], *after])
    shape = [*before, *padded, *after]
    spread = [expand(ops.align(expand(i, common), first, len(shape)), shape) for i in indices]
    return ops.reshape(ops.gather(source, dict(enumerate(spread, first))), before + common + after)


def put(x: Value, first: int, indices: list[Value], values: Value, combiner: str = "") -> Value:
    """The transpose of `take`. `values` broadcast to the shape of its result."""
    common, count = broadcast_shapes(*(each.shape for each in indices)), len(indices)
    before, after = x.shape[:first], x.shape[first + count :]
    shape = [*before, math.prod(common), *[1] * (count - 1), *after]
    full = before + common + after
    values = ops.reshape(values, values.shape[max(values.rank - len(full), 0) :])
    values = ops.reshape(expand(values.to(x.dtype), full), shape)
    if count == 1 and same(shape[first], 1) and not combiner:
        return ops.update(x, values, first, ops.reshape(indices[0], []))
    flat = [ops.align(ops.flatten(expand(each, common)), first, x.rank) for each in indices]
    return ops.scatter(
        x, dict(enumerate((expand(i, shape) for i in flat), first)), values, combiner
    )


def _arrange(x: Value, indices: list[Value | None]) -> tuple[list[int], int, list[Value]]:
    """NumPy's rule: an order of the axes in which the indexed ones adjoin, and their first."""
    given = {axis: each for axis, each in enumerate(indices) if each is not None}
    if any(not each.dtype.is_signed for each in given.values()):
        raise UnsupportedError("the number of elements that a mask selects depends on data")
    wrapped = [from_start(each, x.shape[axis]) for axis, each in given.items()]
    if max(given) - min(given) < len(given):
        return list(range(x.rank)), min(given), wrapped
    return [*given, *(axis for axis in range(x.rank) if axis not in given)], 0, wrapped


@lowers("index.Tensor")
def _index(out: Result, x: Value, indices: list[Value | None]) -> Value:
    order, first, wrapped = _arrange(x, indices)
    return take(ops.permute(x, order), first, wrapped)


@lowers("index_put.default")
def _index_put(
    out: Result, x: Value, indices: list[Value | None], values: Value, accumulate: bool
) -> Value:
    given = [(axis, each) for axis, each in enumerate(indices) if each is not None]
    axis, mask = given[0]
    if len(given) == 1 and mask.dtype == torch.bool and same(math.prod(values.shape), 1):
        require_shape(out, mask, x.shape[axis:][: mask.rank], "a mask")
        value = ops.reshape(values, []).to(x.dtype)
        return where(ops.align(mask, axis, x.rank), x + value if accumulate else value, x)
    if x.rank == 0:
        return x + ops.reduce("sum", values, range(values.rank)) if accumulate else values
    order, first, wrapped = _arrange(x, indices)
    result = put(ops.permute(x, order), first, wrapped, values, "sum" if accumulate else "")
    return ops.permute(result, ops.invert(order))


@lowers("index_select.default")
def _index_select(out: Result, x: Value, axis: int, index: Value) -> Value:
    return take(ops.with_rank(x), wrap(axis, x), [index])


def _put_slices(x: Value, axis: int, index: Value, values: Value, combiner: str = "") -> Value:
    """Unlike `index_put`, the ops that use this refuse a negative index."""
    return put(ops.with_rank(x), wrap(axis, x), [ops.with_rank(index)], values, combiner)


def _require_slices(out: Result, x: Value, axis: int, index: Value, source: Value) -> None:
    shape = ops.replace(ops.with_rank(x).shape, wrap(axis, x), math.prod(index.shape))
    require_shape(out, ops.with_rank(source), shape, "a source")


@lowers("index_copy.default")
def _index_copy(out: Result, x: Value, axis: int, index: Value, source: Value) -> Value:
    _require_slices(out, x, axis, index, source)
    return _put_slices(x, axis, index, source)


@lowers("index_add.default")
def _index_add(
    out: Result, x: Value, axis: int, index: Value, source: Value, alpha: Operand
) -> Value:
    _require_slices(out, x, axis, index, source)
    if not is_number(alpha, 1):
        x, source = x.to(widen(x.dtype)), source.to(widen(x.dtype))
        source = source * scalar(x.builder, alpha, x.dtype)
    return _put_slices(x, axis, index, source, "sum")


@lowers("index_fill.int_Scalar index_fill.int_Tensor")
def _index_fill(out: Result, x: Value, axis: int, index: Value, fill: Operand) -> Value:
    index = from_start(index, ops.with_rank(x).shape[wrap(axis, x)])
    return _put_slices(x, axis, index, ops.full(x.builder, [], fill, x.dtype))


@lowers("max_unpool2d.default max_unpool3d.default")
def _max_unpool(out: Result, x: Value, index: Value, extents: Shape, *_: Any) -> Value:
    first = x.rank - len(extents)
    zeros, index, x = (ops.flatten(each, first) for each in (out.full(0), index, x))
    return ops.scatter(zeros, {first: index}, x)


@lowers("embedding")
def _embedding(out: Result, table: Value, index: Value, *_: Any) -> Value:
    return take(table, 0, [index])


@lowers("embedding_dense_backward.default")
def _embedding_backward(
    out: Result, grad: Value, index: Value, rows: Size, padding: Size, by_frequency: bool
) -> Value:
    """PyTorch's rule sums a 16-bit gradient in a whole table of f32."""
    index = ops.flatten(index)
    grad = ops.reshape(grad, [*index.shape, grad.shape[-1]])
    if by_frequency:
        zeros = ops.full(out.builder, [rows], 0, torch.int32)
        one = ops.full(out.builder, [], 1, torch.int32)
        counts = take(put(zeros, 0, [index], one, "sum"), 0, [index])
        wide = widen(grad.dtype)
        grad = grad.to(wide) / ops.align(counts, 0, 2).to(wide)
    if not same(padding, -1):
        grad = where(ops.align(index.eq(padding), 0, 2), 0, grad)
    return put(out.full(0).to(grad.dtype), 0, [index], grad, "sum")


@lowers("frit::one_hot.default")
def _one_hot(out: Result, values: Value, labels: Value, count: Size, axis: int) -> Value:
    """The labels have been checked, and so fit in 32 bits if their count does."""
    dtype = torch.int32 if known(count < 2**31) else torch.int64
    return where(labels.to(dtype).eq(ops.iota(out.builder, out.shape, axis, dtype)), values, 0)


@lowers("gather.default")
def _gather(out: Result, x: Value, axis: int, index: Value, sparse_grad: bool) -> Value:
    axis, index = wrap(axis, x), ops.with_rank(index)
    return ops.gather(_crop(ops.with_rank(x), index.shape, but=axis), {axis: index})


@lowers("scatter.src scatter.value scatter.reduce scatter.value_reduce")
def _scatter(
    out: Result, x: Value, axis: int, index: Value, source: Operand, reduce: str | None = None
) -> Value:
    if any(same(size, 0) for size in index.shape):
        return x
    axis, x, index = wrap(axis, x), ops.with_rank(x), ops.with_rank(index)
    if is_tensor(source):
        updates = _crop(ops.with_rank(source), index.shape)
    else:
        updates = ops.full(x.builder, index.shape, source, x.dtype)
    # Where the index covers only the start of another axis, that axis is indexed too.
    indices = {
        each: index if each == axis else ops.iota(x.builder, index.shape, each)
        for each in range(x.rank)
        if each == axis or not same(x.shape[each], index.shape[each])
    }
    return ops.scatter(x, indices, updates, _COMBINERS[reduce])


@lowers("scatter_add.default")
def _scatter_add(out: Result, x: Value, axis: int, index: Value, source: Value) -> Value:
    return _scatter(out, x, axis, index, source, "sum")


@lowers("scatter_reduce.two")
def _scatter_reduce(
    out: Result, x: Value, axis: int, index: Value, source: Value, reduce: str, include_self: bool
) -> Value:
    if not include_self:
        # Any of the updates is as good as the identity of a maximum or a minimum.
        identity = {"amax": source, "amin": source, "prod": 1}.get(reduce, 0)
        x = _scatter(out, x, axis, index, identity)
    if reduce != "mean":
        return _scatter(out, x, axis, index, source, reduce)
    wide = widen(x.dtype)
    total = _scatter(out, x.to(wide), axis, index, source.to(wide), "sum")
    counts = ops.full(x.builder, x.shape, int(include_self), wide)
    counts = maximum(_scatter(out, counts, axis, index, 1, "sum"), 1)
    return total / counts if wide.is_floating_point else apply(floor_divide, total, counts)


@lowers("index_reduce.default")
def _index_reduce(
    out: Result, x: Value, axis: int, index: Value, source: Value, *how: Any
) -> Value:
    source = ops.with_rank(source)
    index = expand(ops.align(ops.with_rank(index), wrap(axis, x), source.rank), source.shape)
    return _scatter_reduce(out, x, axis, index, source, *how)


@lowers("put.default")
def _put(out: Result, x: Value, index: Value, values: Value, accumulate: bool) -> Value:
    return _index_put(out, ops.flatten(x), [ops.flatten(index)], ops.flatten(values), accumulate)
