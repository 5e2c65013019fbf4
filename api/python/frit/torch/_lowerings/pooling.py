"""Pooling and its gradients, which are `fused` ops."""

import functools
import math
from collections.abc import Callable
from typing import Any

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers, per_axis
from frit.torch._types import Shape, same, widen
from frit.torch._value import Value, where


def _describe_windows(rank: int, size: Shape, stride: Shape, padding: Shape) -> dict[str, Any]:
    lists = dict(window=size, strides=stride or size, low=padding, high=padding)
    return {key: per_axis(each, rank) for key, each in lists.items()}


def _max_pool(rank: int, out: Result, x: Value, *rest: Any) -> list[Value]:
    *lists, dilation, ceil = rest
    options = _describe_windows(rank, *lists) | dict(dilations=per_axis(dilation, rank), ceil=ceil)
    return ops.create_all("max_pool", [out[0].shape] * 2, x, with_positions=True, **options)


def _adaptive_max_pool(rank: int, out: Result, x: Value, _: Shape) -> list[Value]:
    if any(same(size, 0) for size in out[0].shape[-rank:]):
        return [out[0].full(0), out[1].full(0)]
    options = dict(sizes=out[0].shape[-rank:], with_positions=True)
    return ops.create_all("adaptive_max_pool", [out[0].shape] * 2, x, **options)


def _max_pool_backward(rank: int, out: Result, grad: Value, x: Value, *rest: Any) -> Value:
    """Each element sums the gradients of those of its windows that chose it."""
    *lists, dilation, _, chosen = rest
    sizes, strides, low, _ = _describe_windows(rank, *lists).values()
    dilations, extents = per_axis(dilation, rank), x.shape[-rank:]
    each_axis = zip(grad.shape[-rank:], sizes, strides, dilations, low, extents, strict=True)
    margins = [(p, (m - 1) * s + (k - 1) * d + 1 - p - n) for m, k, s, d, p, n in each_axis]

    def cut(whole: Value) -> Value:
        return ops.windows(whole, sizes, strides, margins, dilations)

    positions = cut(ops.reshape(ops.iota(x.builder, [math.prod(extents)], 0), extents))
    chosen, grad = (ops.align(each, 0, x.rank + rank) for each in (chosen, grad))
    return ops.transpose(cut, x.shape, where(chosen.eq(positions), grad, 0))


def _adaptive_max_pool_backward(
    rank: int, out: Result, grad: Value, x: Value, chosen: Value
) -> Value:
    first, wide = x.rank - rank, widen(x.dtype)
    zeros = ops.flatten(ops.full(x.builder, x.shape, 0, wide), first)
    index, updates = (ops.flatten(each, first) for each in (chosen, grad.to(wide)))
    return ops.scatter(zeros, {first: index}, updates, "sum")


def _average_pool(rank: int, out: Result, x: Value, *rest: Any, **options: Any) -> Value:
    *lists, ceil, count_padding, divisor = rest
    options |= _describe_windows(rank, *lists)
    options |= dict(ceil=ceil, count_padding=count_padding, divisor=divisor)
    return ops.create("average_pool", out.shape, x, dtype=widen(x.dtype), **options)


def _average_pool_backward(rank: int, out: Result, grad: Value, x: Value, *rest: Any) -> Value:
    return _average_pool(rank, out, grad, *rest, transposed=True, sizes=x.shape[-rank:])


def _adaptive_average_pool(rank: int, out: Result, x: Value, _: Any, **options: Any) -> Value:
    if any(same(size, 0) for size in (*x.shape[-rank:], *out.shape[-rank:])):
        return out.full(0)
    return ops.create("adaptive_average_pool", out.shape, x, sizes=out.shape[-rank:], **options)


def _define(name: str, lowering: Callable[..., Any], **options: Any) -> None:
    for rank in (2, 3):
        lowers(name.format(rank))(functools.partial(lowering, rank, **options))


_define("max_pool{}d_with_indices", _max_pool)
_define("max_pool{}d_with_indices_backward", _max_pool_backward)
_define("adaptive_max_pool{}d", _adaptive_max_pool)
_define("adaptive_max_pool{}d_backward", _adaptive_max_pool_backward)
_define("avg_pool{}d", _average_pool)
_define("avg_pool{}d_backward", _average_pool_backward)
_define("_adaptive_avg_pool{}d", _adaptive_average_pool)
_define("_adaptive_avg_pool{}d_backward", _adaptive_average_pool, transposed=True)
