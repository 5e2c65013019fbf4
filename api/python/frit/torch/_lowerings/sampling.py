"""Draws from categories that have weights."""

import math
from typing import Any

import torch

from frit._errors import ArgumentError
from frit.torch import _primitives as ops
from frit.torch._lowerings.random import draw_word, draw_words, join_words, refuse_generator
from frit.torch._lowerings.registry import Result, lowers
from frit.torch._lowerings.sorting import sort
from frit.torch._types import Size, guarded, same, widen
from frit.torch._value import Value, apply, call, check, minimum, where

#: Eager refuses more categories than an f32 can number.
_MOST_CATEGORIES = 2**24
#: The weights of a row become integers that add up to about this. Reducing 64 random bits modulo
#: that total favours no category by more than one part in 2^20.
_TOTAL = 2.0**44


def _race(out: Result, weights: Value, count: Size) -> Value:
    """Each category waits an exponential time at the rate of its weight, and the first ones win."""

    def score(weight: Value, word: Value) -> Value:
        below_one = 1 - torch.finfo(weight.dtype).eps
        uniform = minimum((word.to(weight.dtype) + 0.5) * 2.0**-32, below_one)
        return call("log", weight) - call("log", -call("log1p", -uniform))

    scores = apply(score, weights, draw_word(out, weights.shape))
    if same(count, 1):
        return ops.reduce("argmax", scores, [1], keep=True)
    return sort(scores, 1, True, count)[1]


def _search(out: Result, shares: Value, count: Size) -> Value:
    """Finds random integers among the running totals of `shares`, which add up to 1.

    The totals are integers, so they are exact, and a share of 0 is never found.
    """
    rows, categories = shares.shape

    def add(now: list[Value], states: list[Value]) -> tuple[list[Value], list[Value]]:
        total = [states[0] + now[0]]
        return total, total

    units, zeros = (shares * _TOTAL).to(torch.int64), ops.full(out.builder, [rows], 0, torch.int64)
    (totals,), _ = ops.scan(add, [units], [zeros], 1)
    total = ops.narrow(totals, 1, categories - 1, 1).to(torch.uint64)
    words = draw_words(out, [rows, count])
    targets = apply(lambda a, b, n: (join_words(a, b) % n).to(torch.int64), *words, total)

    found = ops.full(out.builder, [rows, count], 0, torch.int32)
    most = categories if isinstance(categories, int) else _MOST_CATEGORIES
    for bit in reversed(range((most - 1).bit_length())):
        probe = minimum(found + (2**bit - 1), categories - 1)
        found = where(ops.gather(totals, {1: probe}) <= targets, probe + 1, found)
    return found


@lowers("multinomial.default")
def _multinomial(out: Result, x: Value, count: Size, replacement: bool, generator: Any) -> Value:
    refuse_generator(generator)
    categories = x.shape[-1]
    for fails, expected in (
        (not x.dtype.is_floating_point, f"weights that are floats, found {x.dtype}"),
        (count <= 0, f"at least one sample, found {count}"),
        (categories == 0, "at least one category"),
        (categories > _MOST_CATEGORIES, f"at most 2^24 categories, found {categories}"),
        (not replacement and count > categories, f"at most {categories} samples, found {count}"),
    ):
        if guarded(fails):
            raise ArgumentError(f"{out.builder.location}: expected {expected}")

    weights = ops.reshape(x, [math.prod(x.shape[:-1]), categories]).to(widen(x.dtype))
    least, peak = (ops.reduce(each, weights, [1], keep=True) for each in ("min", "max"))
    if replacement and not same(count, 1):
        scaled = weights / peak
        samples = _search(out, scaled / ops.reduce("sum", scaled, [1], keep=True), count)
    else:
        samples = _race(out, weights, count)
    is_valid = (least >= 0) & (peak < math.inf)
    samples = check(samples, is_valid, "a weight is negative, infinite or NaN")
    return check(samples, (peak > 0) | ~is_valid, "the weights of a row add up to 0")
