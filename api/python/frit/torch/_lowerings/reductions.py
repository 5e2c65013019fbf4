"""Ops that combine the elements along some axes."""

import functools
import math
from collections.abc import Sequence
from typing import Any

import torch

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers, wrap_all
from frit.torch._types import widen
from frit.torch._value import Operand, Value, apply, maximum, scalar

Axes = int | Sequence[int] | None


def mean(x: Value, axes: list[int]) -> Value:
    """Keeps the axes, and the precision of the sum."""
    total = ops.reduce("sum", x.to(widen(x.dtype)), axes, keep=True)
    return total / math.prod(x.shape[axis] for axis in axes)


def moments(x: Value, axes: list[int], correction: Operand = 0) -> tuple[Value, Value]:
    """The variance, taken about the mean, and the mean. Both keep the axes."""
    x = x.to(widen(x.dtype))
    centre = mean(x, axes)
    squares = apply(lambda x, centre: (x - centre) * (x - centre), x, centre)
    count = scalar(x.builder, math.prod(x.shape[axis] for axis in axes), x.dtype)
    freedom = maximum(count - scalar(x.builder, correction, x.dtype), 0)
    return ops.reduce("sum", squares, axes, keep=True) / freedom, centre


def _accumulate(combiner: str, out: Result, x: Value, axes: Axes = None, *_: Any) -> Value:
    return ops.reduce(combiner, x.to(out.dtype).to(widen(out.dtype)), wrap_all(axes, x))


def _select(combiner: str, out: Result, x: Value, axes: Axes = None, *_: Any) -> Value:
    return ops.reduce(combiner, x, wrap_all(axes, x))


lowers("sum.dim_IntList")(functools.partial(_accumulate, "sum"))
lowers("prod.dim_int")(functools.partial(_accumulate, "product"))
lowers("prod.default")(lambda out, x, dtype: _accumulate("product", out, x))
lowers("amax max.default")(functools.partial(_select, "max"))
lowers("amin min.default")(functools.partial(_select, "min"))
lowers("argmax")(functools.partial(_select, "argmax"))
lowers("argmin")(functools.partial(_select, "argmin"))
lowers("max.dim")(lambda *given: [_select("max", *given), _select("argmax", *given)])
lowers("min.dim")(lambda *given: [_select("min", *given), _select("argmin", *given)])


@lowers("prims::sum")
def _sum_exactly(out: Result, x: Value, axes: list[int], dtype: Any) -> Value:
    return _accumulate("sum", out, x, axes) if axes else x


@lowers("any.default any.dim any.dims")
def _any(out: Result, x: Value, axes: Axes = None, *_: Any) -> Value:
    # Unlike the other reductions, this one takes the empty list for no axes.
    return ops.reduce("any", x.to(torch.bool), [] if axes == [] else wrap_all(axes, x))


@lowers("mean.dim")
def _mean(out: Result, x: Value, axes: Axes, *_: Any) -> Value:
    return mean(x.to(widen(out.dtype)), wrap_all(axes, x))


lowers("mean.default")(lambda out, x, dtype: _mean(out, x, None))


@lowers("var_mean.correction")
def _var_mean(out: Result, x: Value, axes: Axes, correction: Operand, *_: Any) -> Sequence[Value]:
    return moments(x, wrap_all(axes, x), 1 if correction is None else correction)


lowers("var.correction")(lambda *given: _var_mean(*given)[0])
lowers("prims::var")(lambda out, x, axes, correction, *_: _var_mean(out, x, axes, correction)[0])
