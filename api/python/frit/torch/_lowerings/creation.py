"""Ops that make a tensor from numbers."""

from typing import Any

import torch

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, is_number, lowers
from frit.torch._value import Operand, Value, apply, scalar


@lowers("full.default full_like fill")
def _full(out: Result, like: Any, fill: Operand, *_: Any) -> Value:
    return out.full(fill)


@lowers("scalar_tensor")
def _scalar_tensor(out: Result, fill: Operand, *_: Any) -> Value:
    return out.full(fill)


@lowers("empty.memory_format empty_strided empty_permuted empty_like new_empty_strided")
def _empty(out: Result, *_: Any) -> Value:
    return out.full(0)


def _count_from(out: Result, start: Operand, step: Operand) -> Value:
    if is_number(start, 0) and is_number(step, 1):
        return ops.iota(out.builder, out.shape, 0, out.dtype)
    # PyTorch computes in i64 or f64. Integers, which are exact, spare a device the latter.
    is_whole = all(isinstance(each, int | torch.SymInt) for each in (start, step))
    wide = torch.float64 if out.dtype.is_floating_point and not is_whole else torch.int64

    def formula(i: Value, start: Operand, step: Operand) -> Value:
        return (i * scalar(i.builder, step, wide) + scalar(i.builder, start, wide)).to(out.dtype)

    return apply(formula, ops.iota(out.builder, out.shape, 0, wide), start, step)


@lowers("arange.start_step")
def _arange(out: Result, start: Operand, end: Operand, step: Operand, *_: Any) -> Value:
    return _count_from(out, start, step)


@lowers("prims::iota")
def _iota(out: Result, length: Operand, start: Operand, step: Operand, *_: Any) -> Value:
    return _count_from(out, start, step)
