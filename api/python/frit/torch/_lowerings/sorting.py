"""Sorts, the elements of a given rank, and histograms."""

import math
from typing import Any

import torch

from frit._errors import ArgumentError
from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers, wrap
from frit.torch._types import Size, guarded, known, widen
from frit.torch._value import (
    Operand,
    Value,
    apply,
    apply_all,
    check,
    maximum,
    minimum,
    scalar,
    where,
)


def sort(x: Value, axis: int, descending: bool, first: Size | None = None) -> list[Value]:
    """The values and their positions. Equal values keep their order."""
    shape = x.shape if first is None else ops.replace(x.shape, axis, first)
    return ops.create_all("sort", [shape] * 2, x, axis=axis, descending=descending, first=first)


@lowers("sort.default")
def _sort(out: Result, x: Value, axis: int, descending: bool) -> list[Value]:
    if not -max(x.rank, 1) <= axis < max(x.rank, 1):
        found = f"expected an axis of a tensor of rank {x.rank}, found {axis}"
        raise ArgumentError(f"{out.builder.location}: {found}")
    return sort(ops.with_rank(x), wrap(axis, x), descending)


lowers("sort.stable")(lambda out, x, stable, *order: _sort(out, x, *order))


@lowers("topk.default")
def _topk(out: Result, x: Value, k: Size, axis: int, largest: bool, is_sorted: bool) -> list[Value]:
    return sort(ops.with_rank(x), wrap(axis, x), largest, k if x.rank else 1)


@lowers("kthvalue.default")
def _kthvalue(out: Result, x: Value, k: Size, axis: int, keep: bool) -> list[Value]:
    x, axis = ops.with_rank(x), wrap(axis, x)
    from_end = x.shape[axis] + 1 - k
    descending = known(from_end < k)
    count = from_end if descending else k
    return [ops.narrow(each, axis, count - 1, 1) for each in sort(x, axis, descending, count)]


def _median(skips_nan: bool, out: Result, x: Value, axis: int, *_: Any) -> list[Value]:
    """The lower median. Of a row with a NaN it is the first NaN, unless it `skips_nan`."""
    x, axis = ops.with_rank(x), wrap(axis, x)
    if guarded(x.shape[axis] == 0):
        raise ArgumentError(f"{out.builder.location}: expected elements along axis {axis}")
    middle = (x.shape[axis] - 1) // 2
    lower_half = sort(x, axis, False, middle + 1)
    if skips_nan and x.dtype.is_floating_point:
        numbers = ops.reduce("sum", x.eq(x).to(torch.int32), [axis], keep=True)
        rank = apply(lambda n: where(n > 0, (n - 1) >> 1, middle), numbers)
        return [ops.gather(each, {axis: rank}) for each in lower_half]
    value, position = (ops.narrow(each, axis, middle, 1) for each in lower_half)
    if not x.dtype.is_floating_point:
        return [value, position]
    peak, first_nan = (ops.reduce(each, x, [axis], keep=True) for each in ("max", "argmax"))
    return [where(peak.ne(peak), peak, value), where(peak.ne(peak), first_nan, position)]


def _median_of_all(skips_nan: bool, out: Result, x: Value) -> Value:
    if guarded(math.prod(x.shape) == 0):
        # Eager converts a NaN to the type, which makes the least integer of 32 or 64 bits.
        least = 0 if x.dtype.itemsize < 4 or x.dtype.is_floating_point else torch.iinfo(x.dtype).min
        return out.full(math.nan if x.dtype.is_floating_point else least)
    return _median(skips_nan, out, ops.flatten(x), 0)[0]


lowers("median.dim")(lambda *given: _median(False, *given))
lowers("nanmedian.dim")(lambda *given: _median(True, *given))
lowers("median.default")(lambda *given: _median_of_all(False, *given))
lowers("nanmedian.default")(lambda *given: _median_of_all(True, *given))


def _find_edges(out: Result, x: Value, low: Operand, high: Operand) -> list[Value]:
    """The range of a histogram. Equal ends stand for the range of the data."""
    given = [scalar(x.builder, each, x.dtype) for each in (low, high)]
    if isinstance(low, int | float) and isinstance(high, int | float) and low != high:
        if not (math.isfinite(low) and math.isfinite(high)):
            raise ArgumentError(f"{out.builder.location}: the range [{low}, {high}] is not finite")
        return given

    def choose(low: Value, high: Value, least: Value, most: Value) -> list[Value]:
        low, high = where(low.eq(high), least, low), where(low.eq(high), most, high)
        margin: Operand = 1
        if x.dtype.is_floating_point:
            is_finite = (abs(low) < math.inf) & (abs(high) < math.inf)
            low = check(low, is_finite, "the range of the data is not finite")
            margin = maximum(abs(low) * torch.finfo(x.dtype).eps, 1)
        return [where(low.eq(high), low - margin, low), where(low.eq(high), high + margin, high)]

    extremes = [ops.reduce(each, x, [0]) for each in ("min", "max")]
    return apply_all(x.builder, choose, *given, *extremes)


@lowers("histc.default")
def _histc(out: Result, x: Value, bins: Size, low: Operand, high: Operand) -> Value:
    if guarded(math.prod(x.shape) == 0):
        return out.full(0)
    x = ops.flatten(x.to(widen(x.dtype) if x.dtype.is_floating_point else torch.int64))

    def find_bin(x: Value, low: Value, high: Value) -> Value:
        """An element outside the range, or a NaN, goes to a bin after the last."""
        inside = (x >= low) & (x <= high)
        position = ((where(inside, x, low) - low) * bins / (high - low)).to(torch.int32)
        return where(inside, minimum(maximum(position, 0), bins - 1), bins)

    index = apply(find_bin, x, *_find_edges(out, x, low, high))
    counter = torch.int32 if known(x.shape[0] < 2**31) else torch.int64
    zeros, ones = (ops.full(x.builder, *each, counter) for each in (([bins + 1], 0), (x.shape, 1)))
    return ops.narrow(ops.scatter(zeros, {0: index}, ones, "sum"), 0, 0, bins)
