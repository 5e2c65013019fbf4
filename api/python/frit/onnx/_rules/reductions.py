"""Reductions, running totals and softmax."""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from frit import ops
from frit.onnx._graph import Tensor, number, numbers
from frit.onnx._rules.table import (
    RULES,
    accumulate,
    pad,
    positions,
    widened,
    wrap,
)
from frit.onnx._types import is_float, widen

Axes = Sequence[int]


def reduce(op: str, x: Tensor, axes: Axes) -> Tensor:
    """Keeps the axes. With none, it changes nothing."""
    return x.apply(op, axes=axes, keep=True) if axes else x


def _real(x: Tensor) -> Tensor:
    return x if is_float(x) else x.to("float64")


def _mean(x: Tensor, axes: Axes) -> Tensor:
    if is_float(x):
        return reduce("mean", x, axes)
    total = reduce("sum", x.to("uint64" if x.dtype == "uint64" else "int64"), axes)
    return total.apply("truncdiv", math.prod(x.shape[axis] for axis in axes))


def _sum_squares(x: Tensor, axes: Axes) -> Tensor:
    return reduce("sum", x * x, axes)


def _log_sum_exp(x: Tensor, axes: Axes) -> Tensor:
    peak = reduce("max", x := _real(x), axes)
    peak = ops.where(abs(peak) == math.inf, 0, peak)
    return reduce("sum", (x - peak).exp(), axes).log() + peak


def _reduction(formula: Callable[[Tensor, Axes], Tensor]) -> Callable[..., Tensor]:
    def apply(
        x: Tensor, axes: Any = None, *, keepdims: int, noop_with_empty_axes: int = 0
    ) -> Tensor:
        named = numbers(axes) or ([] if noop_with_empty_axes else range(x.ndim))
        axes = sorted({wrap(axis, x.ndim) for axis in named})
        y = formula(widen(x), axes).to(x.dtype)
        return y if keepdims else y.reshape([n for i, n in enumerate(y.shape) if i not in axes])

    return apply


REDUCTIONS: dict[str, Callable[[Tensor, Axes], Tensor]] = {
    "Sum": lambda x, axes: reduce("sum", x, axes),
    "Prod": lambda x, axes: reduce("product", x, axes),
    "Max": lambda x, axes: reduce("any" if x.dtype == "bool" else "max", x, axes),
    "Min": lambda x, axes: reduce("all" if x.dtype == "bool" else "min", x, axes),
    "Mean": _mean,
    "L1": lambda x, axes: reduce("sum", abs(x), axes),
    "L2": lambda x, axes: _sum_squares(_real(x), axes).sqrt(),
    "SumSquare": _sum_squares,
    "LogSum": lambda x, axes: reduce("sum", _real(x), axes).log(),
    "LogSumExp": _log_sum_exp,
}


def _position_of(op: str) -> Callable[..., Tensor]:
    def apply(x: Tensor, *, axis: int, keepdims: int, select_last_index: int = 0) -> Tensor:
        if select_last_index:
            return x.shape[axis] - 1 - x.flip(axis).apply(op, axes=[axis], keep=keepdims)
        return x.apply(op, axes=[axis], keep=keepdims)

    return apply


def _running(combine: Callable[..., Tensor], start: int) -> Callable[..., Tensor]:
    def apply(x: Tensor, axis: Tensor, *, exclusive: int, reverse: int) -> Tensor:
        axis = wrap(number(axis), x.ndim)
        totals = accumulate(x.flip(axis) if reverse else x, axis, combine, start)
        if exclusive:
            totals = pad(totals, axis, 1, 0, start).narrow(axis, 0, x.shape[axis])
        return totals.flip(axis) if reverse else totals

    return widened(apply)


def _along(function: Callable[[Tensor, int], Tensor]) -> Callable[..., Tensor]:
    """Before opset 13, all the axes from `axis` on count as one."""

    def apply(x: Tensor, *, axis: int, version: int) -> Tensor:
        axis = wrap(axis, x.ndim)
        if version >= 13 or axis == x.ndim - 1:
            return function(x, axis)
        return function(_merge(x, axis), axis).reshape(x.shape)

    return apply


def _merge(x: Tensor, axis: int) -> Tensor:
    return x.reshape(*x.shape[:axis], math.prod(x.shape[axis:]))


def _log_softmax(x: Tensor, axis: int) -> Tensor:
    shifted = widen(x) - widen(x).max(axis, keep=True)
    # Beside the 1 of the greatest element, a small sum of the others would be lost.
    ties = (shifted == 0).to(shifted.dtype).sum(axis, keep=True) - 1
    others = ops.where(shifted == 0, 0, shifted.exp()).sum(axis, keep=True)
    return (shifted - (others + ties).apply("log1p")).to(x.dtype)


def list_spatial_axes(x: Tensor) -> Axes:
    return range(2, x.ndim)


RULES |= {f"Reduce{name}": _reduction(formula) for name, formula in REDUCTIONS.items()}
RULES |= {
    "ArgMax": _position_of("argmax"),
    "ArgMin": _position_of("argmin"),
    "CumSum": _running(operator.add, 0),
    "CumProd": _running(operator.mul, 1),
    "Softmax": _along(lambda x, axis: x.softmax(axis)),
    "LogSoftmax": _along(_log_softmax),
    "Hardmax": _along(lambda x, i: (positions(x, i) == x.argmax(i, keep=True)).to(x.dtype)),
    "GlobalAveragePool": lambda x: reduce("mean", x, list_spatial_axes(x)),
    "GlobalMaxPool": lambda x: reduce("max", x, list_spatial_axes(x)),
    "GlobalLpPool": widened(
        lambda x, *, p: reduce("sum", abs(x) ** p, list_spatial_axes(x)) ** (1 / p)
    ),
}
