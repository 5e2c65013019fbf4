"""Padding with a tensor's own elements. It is views, so its gradient needs no scatter."""

import functools
from collections.abc import Callable

import torch

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers
from frit.torch._types import Shape, Size, same
from frit.torch._value import Value, expand

#: The `count` elements that go before the start of `axis`.
Margin = Callable[[Value, int, Size], Value]


def _reflect(x: Value, axis: int, count: Size) -> Value:
    return ops.flip(ops.narrow(x, axis, 1, count), [axis])


def _replicate(x: Value, axis: int, count: Size) -> Value:
    return expand(ops.narrow(x, axis, 0, 1), ops.replace(x.shape, axis, count))


def _pad(margin: Margin, x: Value, amounts: Shape) -> Value:
    """The amounts start at the last axis. A negative one crops."""
    pairs = zip(amounts[::2], amounts[1::2], strict=True)
    for axis, (low, high) in zip(reversed(range(x.rank)), pairs, strict=False):
        before, after = torch.sym_max(low, 0), torch.sym_max(high, 0)
        parts = [x]
        if not same(before, 0):
            parts.insert(0, margin(x, axis, before))
        if not same(after, 0):
            parts.append(ops.flip(margin(ops.flip(x, [axis]), axis, after), [axis]))
        x = ops.pad(ops.concat(parts, axis), {axis: (low - before, high - after)})
    return x


def _forward(margin: Margin, out: Result, x: Value, amounts: Shape) -> Value:
    """The outer axes pick whole rows by index, since views would multiply the selects."""
    x, pairs = _pad(margin, x, amounts[:2]), zip(amounts[2::2], amounts[3::2], strict=True)
    for axis, (low, high) in zip(reversed(range(x.rank - 1)), pairs, strict=False):
        rows = _pad(margin, ops.iota(x.builder, [x.shape[axis]], 0), [low, high])
        shape = ops.replace(x.shape, axis, rows.shape[0])
        x = ops.gather(x, {axis: expand(ops.align(rows, axis, x.rank), shape)})
    return x


def _backward(margin: Margin, out: Result, grad: Value, x: Value, amounts: Shape) -> Value:
    return ops.transpose(lambda whole: _pad(margin, whole, amounts), x.shape, grad)


for _name, _margin in (("reflection", _reflect), ("replication", _replicate)):
    for _op in (f"{_name}_pad{rank}d" for rank in (1, 2, 3)):
        lowers(f"{_op}.default")(functools.partial(_forward, _margin))
        lowers(f"{_op}_backward.default")(functools.partial(_backward, _margin))
