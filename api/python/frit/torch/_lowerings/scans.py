"""Cumulative ops, PyTorch's `scan`, and the two named recurrences."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import torch

from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import LOWERINGS, Result, lowers, wrap
from frit.torch._recurrences import add_recurrence, parse_steps
from frit.torch._types import known, widen
from frit.torch._value import (
    Value,
    apply,
    apply_all,
    call,
    get_nodes,
    maximum,
    minimum,
    where,
)

#: Up to this many steps, the rounding errors of f32 add up to at most 2 parts in 100,000.
_SHORT = 256


def _accumulate(
    combine: Callable[..., Value], identity: float, out: Result, x: Value, axis: int, *_: Any
) -> Value:
    axis, x = wrap(axis, x), x.to(out.dtype).to(widen(out.dtype))
    if x.rank == 0:
        return x
    # The compiler keeps a sum from drifting. Any other long total is carried in f64, as in eager.
    is_long = not known(x.shape[axis] <= _SHORT)
    if is_long and x.dtype.is_floating_point and combine is not operator.add:
        if not x.builder.has_f64:
            raise UnsupportedError("a long running total needs f64, which the device lacks")
        x = x.to(torch.float64)

    def step(now: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        total = [apply(combine, states[0], now[0])]
        return total, total

    start = ops.full(x.builder, ops.replace(x.shape, axis), identity, x.dtype)
    # The compiler knows by itself how sums and products may be regrouped.
    return ops.scan(step, [x], [start], axis, associative=combine is _log_add_exp)[0][0]


def _log_add_exp(a: Value, b: Value) -> Value:
    high, low = maximum(a, b), minimum(a, b)
    return where(abs(high).eq(math.inf), high, high + call("log1p", call("exp", low - high)))


lowers("cumsum.default")(functools.partial(_accumulate, operator.add, 0))
lowers("cumprod.default")(functools.partial(_accumulate, operator.mul, 1))


def _add_scaled(a: Value, a_sum: Value, b: Value, b_sum: Value) -> list[Value]:
    """The sum of `a_sum` eᵃ and `b_sum` eᵇ, as the larger exponent and its factor."""
    high, is_first = maximum(a, b), a >= b
    gap = where(a.eq(b), 0, minimum(a, b) - high)
    # A scale near 1 is applied at step after step, so its distance from 1 must be precise.
    is_near = gap > -0.5
    scale = where(is_near, call("expm1", gap), call("exp", gap)).to(a_sum.dtype)
    kept, scaled = where(is_first, a_sum, b_sum), where(is_first, b_sum, a_sum)
    return [high, kept + scaled * where(is_near, scale + 1, scale)]


@lowers("logcumsumexp.default")
def _logcumsumexp(out: Result, x: Value, axis: int) -> Value:
    """A long run carries its maximum and a sum in f64. No step then waits for a function."""
    axis, x = wrap(axis, x), x.to(widen(out.dtype))
    if x.rank == 0 or known(x.shape[axis] <= _SHORT) or not x.builder.has_f64:
        return _accumulate(_log_add_exp, -math.inf, out, x, axis)

    def step(now: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        total = apply_all(x.builder, _add_scaled, *states, *now)
        return total, total

    ones, rows = ops.full(x.builder, x.shape, 1, torch.float64), ops.replace(x.shape, axis)
    start = [ops.full(x.builder, rows, *each) for each in [(-math.inf, x.dtype), (0, ones.dtype)]]
    totals = ops.scan(step, [x, ones], start, axis, associative=True)[0]
    return apply(lambda high, total: high + call("log1p", (total - 1).to(x.dtype)), *totals)


def _track(beats: Callable[..., Value], out: Result, x: Value, axis: int) -> list[Value]:
    """The running extreme, and where it was last seen. NaN beats all."""
    if x.rank == 0 or 0 in [size for size in x.shape if isinstance(size, int)]:
        return [x, out[1].full(0)]
    axis = wrap(axis, x)

    def choose(value: Value, index: Value, best: Value, best_index: Value) -> list[Value]:
        wins = value.ne(value) | beats(value, best)
        return [where(wins, value, best), where(wins, index, best_index)]

    def step(now: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        best = apply_all(x.builder, choose, *now, *states)
        return best, best

    inputs = [x, ops.iota(x.builder, x.shape, axis)]
    first = [ops.select(each, axis, 0) for each in inputs]
    return ops.scan(step, inputs, first, axis, associative=True)[0]


lowers("cummax.default")(functools.partial(_track, operator.ge))
lowers("cummin.default")(functools.partial(_track, operator.le))


def _scan(
    out: Result, body: Callable[..., Any], init: list[Value], xs: list[Value], captured: list[Any]
) -> list[Value | None]:
    present: list[bool] = []

    def step(now: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        results = body(*states, *now, *captured)
        present.extend(each is not None for each in results[len(init) :])
        return [each for each in results[len(init) :] if each is not None], results[: len(init)]

    outputs, states = ops.scan(step, list(xs), list(init), 0)
    return [*states, *(outputs.pop(0) if each else None for each in present)]


LOWERINGS[torch.ops.higher_order.scan] = _scan


def _recur(name: str, out: Result, operands: list[Value], seeds: list[Value], steps: str) -> Any:
    # A state stays on chip only if its lines have a known length.
    out.builder.fixed_sizes.append(operands[3 if name == "selective_scan" else 1].shape[-1])
    nodes = add_recurrence(name, len(operands), parse_steps(steps), get_nodes([*operands, *seeds]))
    return [Value(each, out[i].shape) for i, each in enumerate(nodes)]


for _name in ("selective_scan", "gated_delta_net"):
    lowers(f"frit::{_name}.default")(functools.partial(_recur, _name))
