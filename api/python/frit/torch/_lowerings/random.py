"""Random tensors, from a counter-based generator.

Each call of a program draws a 64-bit key from PyTorch's generator for the device,
and each random op in it has a stream of its own. On CUDA the generator is Philox.
Elsewhere it is Threefry, which needs no products of 64 bits, and takes a CPU half the time.
"""

import math
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch._prims.rng_prims import run_with_rng_state

from frit.torch import _primitives as ops
from frit.torch._builder import Builder
from frit.torch._dropout import find_threshold
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import LOWERINGS, Result, lowers
from frit.torch._types import Shape, known, same, widen
from frit.torch._value import Operand, Value, apply, apply_all, call, scalar, where

#: The source of an argument that is to be a new key at each call.
KEY = object()
#: Takes a key, a random op and its arguments. It gives the same numbers for the same key.
KEYED = run_with_rng_state
_PRECISIONS = {torch.bfloat16: 8, torch.float16: 11, torch.float32: 24, torch.float64: 53}
#: With so many terms, the rest of the series is below the last place.
_SINE_TERMS = {torch.float32: 6, torch.float64: 11}


def draw_key(device: torch.device) -> torch.Tensor:
    """It is drawn on the device, so that each replay of a CUDA graph draws another."""
    return torch.randint(-(2**31), 2**31, (2,), dtype=torch.int32, device=device)


class _KeyedResult(Result):
    """The result of a draw that has a key of its own."""

    def __init__(self, out: Result, key: Value) -> None:
        super().__init__(out.builder, out.example)
        self.key = key


def _take_key(builder: Builder) -> tuple[Value, int]:
    """The program's key, and the number of the next draw under it."""
    if (number := next(builder.draws)) == 0:
        builder.add_tensor(KEY, torch.int32, [2], (1,))
    return Value(builder.arguments[builder.sources.index(KEY)].node, [2]), number


def _find_stream(out: Result) -> tuple[Value, int]:
    if out.builder.loop_depth:
        raise UnsupportedError("each step of the loop would get the same numbers")
    return (out.key, 0) if isinstance(out, _KeyedResult) else _take_key(out.builder)


def _philox(key: Value, a: Value, b: Value) -> list[Value]:
    """Philox-2x32-10. See Salmon and others, "Parallel random numbers"."""
    multiplier, key_step, rounds = 0xD256D193, 0x9E3779B9, 10
    for _ in range(rounds):
        product = a.to(torch.uint64) * multiplier
        high, low = (each.to(torch.uint32) for each in (product >> 32, product))
        a, b, key = high ^ key ^ b, low, key + key_step
    return [a, b]


def _draw_philox(out: Result, shape: Shape, in_pairs: bool) -> list[Value]:
    """Each element's two words, and whether its position is odd. A pair has the same words."""
    builder, count = out.builder, math.prod(shape)
    key, number = _find_stream(out)
    # As an argument, the stream leaves the kernels of all layers equal.
    stream = Value(builder.add_scalar(sympy.Integer(number), torch.int32))
    fits_word = known(count <= 2**31)
    positions = ops.iota(builder, [count], 0, torch.int32 if fits_word else torch.int64)

    def encrypt(first: Value, second: Value, position: Value) -> list[Value]:
        counter = position >> 1 if in_pairs else position
        high = second if fits_word else second ^ (counter >> 32).to(torch.int32)
        words = _philox(*(each.to(torch.uint32) for each in (first + stream, counter, high)))
        return [*words, (position & 1).ne(0)]

    halves = (ops.select(key, 0, each) for each in range(2))
    return apply_all(builder, encrypt, *halves, ops.reshape(positions, shape))


def draw_words(out: Result, shape: Shape) -> list[Value]:
    """Two tensors of 32 random bits an element, for the op that gives `out`."""
    if out.builder.is_cuda:
        return _draw_philox(out, shape, in_pairs=False)[:2]
    key, number = _find_stream(out)
    return ops.create_all("random_bits", [shape] * 2, key, sizes=shape, stream=number)


def draw_word(out: Result, shape: Shape) -> Value:
    """One such tensor. A thread of CUDA computes the words of two neighbours at once."""
    if not out.builder.is_cuda:
        return draw_words(out, shape)[0]
    first, second, is_odd = _draw_philox(out, shape, in_pairs=True)
    return where(is_odd, second, first)


def _generate(out: Result, shape_words: Callable[[Value, Value], Value]) -> Value:
    """Each element is `shape_words` of two random words."""
    return apply(lambda a, b: shape_words(a, b).to(out.dtype), *draw_words(out, out.shape))


def join_words(a: Value, b: Value) -> Value:
    return a.to(torch.uint64) << 32 | b.to(torch.uint64)


def _draw_unit(out: Result) -> Value:
    """Floats from 0 up to 1, with no more bits than `out` holds, so that none rounds to 1."""
    bits = _PRECISIONS[out.dtype]
    if bits > 32:
        top = apply(join_words, *draw_words(out, out.shape)) >> (64 - bits)
    else:
        top = draw_word(out, out.shape) >> (32 - bits)
    return top.to(widen(out.dtype)) * 2.0**-bits


def _cosine(turn: Value, dtype: torch.dtype) -> Value:
    """Of a word's share of a turn. It is a sine within a quarter turn of 0, by Taylor's series."""
    angle = (2.0**30 - abs(turn.to(torch.int32).to(dtype) + 0.5)) * (math.pi * 2.0**-31)
    terms = [(-1) ** k / math.factorial(2 * k + 1) for k in range(_SINE_TERMS[dtype])]
    square, total = angle * angle, scalar(turn.builder, terms.pop(), dtype)
    for term in reversed(terms):
        total = call("fma", square, total, term)
    return angle * total


def _draw_normal(out: Result) -> Value:
    """Box and Muller's transform. On CUDA, neighbours are the two coordinates of one point."""
    wide = widen(out.dtype)
    if out.builder.is_cuda:
        word, turn, is_odd = _draw_philox(out, out.shape, in_pairs=True)
        turn = where(is_odd, turn - 2**30, turn)
    else:
        word, turn = draw_words(out, out.shape)

    def transform(word: Value, turn: Value) -> Value:
        unit = (word.to(wide) + 0.5) * 2.0**-32
        return call("sqrt", -2 * call("log", unit)) * _cosine(turn, wide)

    return apply(transform, word, turn)


def refuse_generator(generator: Any) -> None:
    if generator is not None:
        raise UnsupportedError("it has a generator of its own")


@lowers("rand.default rand_like.default")
def _rand(out: Result, *_: Any) -> Value:
    return _draw_unit(out)


@lowers("randn.default randn_like.default")
def _randn(out: Result, *_: Any) -> Value:
    return _draw_normal(out)


@lowers("uniform.default")
def _uniform(out: Result, _: Value, low: Operand, high: Operand, generator: Any) -> Value:
    refuse_generator(generator)
    low, high = (scalar(out.builder, each, widen(out.dtype)) for each in (low, high))
    return apply(lambda unit: low + (high - low) * unit, _draw_unit(out))


@lowers("normal_functional.default")
def _normal(out: Result, _: Value, mean: Operand, deviation: Operand, generator: Any) -> Value:
    refuse_generator(generator)
    mean, deviation = (scalar(out.builder, each, widen(out.dtype)) for each in (mean, deviation))
    return apply(lambda normal: mean + deviation * normal, _draw_normal(out))


@lowers("randint.low")
def _randint(out: Result, low: Operand, high: Operand, *_: Any) -> Value:
    if out.dtype == torch.int32 and same(high - low, 2**32):
        # A device without 64-bit integers can draw these too.
        return _generate(out, lambda _, b: b.to(torch.int32) + low)
    return _generate(out, lambda a, b: (join_words(a, b) % (high - low)).to(torch.int64) + low)


lowers("randint.default")(lambda out, high, *_: _randint(out, 0, high))
lowers("randint_like.default")(lambda out, like, high, *_: _randint(out, 0, high))
lowers("randint_like.low_dtype")(lambda out, like, low, high, *_: _randint(out, low, high))


@lowers("frit::draw_mask.default")
def _draw_mask(out: Result, _: Value, rate: float) -> Value:
    if rate >= 1:
        return out.full(False)
    return draw_word(out, out.shape).to(torch.int32) >= find_threshold(rate)


def _draw_with_key(out: Result, key: Value, op: Any, *arguments: Any) -> Any:
    if key.dtype != torch.int32:
        # PyTorch passes its generator's state, for a draw that Frit lacks.
        raise UnsupportedError("")
    defaults = [each.default_value for each in op._schema.arguments[len(arguments) :]]
    return LOWERINGS[op](_KeyedResult(out, key), *arguments, *defaults)


LOWERINGS[KEYED] = _draw_with_key
