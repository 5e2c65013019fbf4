"""Scalars and tensors, and arithmetic on either.

An operator on scalars writes an `arith` op, chosen by the element type's kind
and sign. On tensors it writes a `pw.map` of that op. Nothing is promoted here:
operands have one element type, which numbers and sizes take on.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import torch

from frit.torch._ir.builder import Builder
from frit.torch._ir.types import (
    HALVES,
    Shape,
    Size,
    get_bits,
    guarded,
    same,
    settle,
    spell_number,
    spell_type,
)

#: A Value, a Python number or a size.
Operand: TypeAlias = Any


def elementwise(function: Callable[..., Value]) -> Callable[..., Value]:
    """Extends a function of scalars to tensors, which broadcast."""

    @functools.wraps(function)
    def extended(*operands: Operand) -> Value:
        return apply(function, *operands) if any(map(is_tensor, operands)) else function(*operands)

    return extended


def _unify(*operands: Operand) -> list[Value]:
    like = next(each for each in operands if isinstance(each, Value))
    return [
        each if isinstance(each, Value) else scalar(like.builder, each, like.dtype)
        for each in operands
    ]


def _choose(dtype: torch.dtype, choices: str) -> str:
    """One of the words for floats, signed integers, unsigned ones and booleans."""
    words = choices.split()
    kind = 0 if dtype.is_floating_point else 1 if dtype.is_signed else 2 + (dtype == torch.bool)
    return words[min(kind, len(words) - 1)]


def _arithmetic(choices: str, reflected: bool = False) -> Callable[..., Value]:
    def write(*operands: Operand) -> Value:
        a, b = _unify(*(reversed(operands) if reflected else operands))
        op = _choose(a.dtype, choices)
        flags = " fastmath<afn,arcp>" if op == "divf" and a.builder.approximate else ""
        return a.derive(f"arith.{op} {a.name}, {b.name}{flags} : {a.type}")

    return elementwise(write)


def _comparison(choices: str) -> Callable[..., Value]:
    def write(*operands: Operand) -> Value:
        a, b = _unify(*operands)
        op = f"{_choose(a.dtype, 'cmpf cmpi')} {_choose(a.dtype, choices)}"
        return a.derive(f"arith.{op}, {a.name}, {b.name} : {a.type}", torch.bool)

    return elementwise(write)


class Value:
    """A tensor, or a scalar if it is made without a shape."""

    def __init__(
        self, builder: Builder, name: str, dtype: torch.dtype, shape: Shape | None = None
    ) -> None:
        self.builder = builder
        self.name = name
        self.dtype = dtype
        self.is_tensor = shape is not None
        self.shape: list[Size] = [settle(size) for size in shape or ()]
        self.rank = len(self.shape)
        self.type = spell_type(dtype, self.shape if self.is_tensor else None)

    def __bool__(self) -> bool:
        raise TypeError("a Value is not known until the program runs")

    def derive(self, text: str, dtype: torch.dtype | None = None) -> Value:
        """The result of the scalar op `text`."""
        return Value(self.builder, self.builder.emit(text), dtype or self.dtype)

    def to(self, dtype: torch.dtype) -> Value:
        """Converts as PyTorch does."""
        if dtype == self.dtype:
            return self
        return (
            apply(lambda x: _convert(x, dtype), self) if self.is_tensor else _convert(self, dtype)
        )

    __add__ = __radd__ = _arithmetic("addf addi addi ori")
    __mul__ = __rmul__ = _arithmetic("mulf muli muli andi")
    __sub__ = _arithmetic("subf subi")
    __rsub__ = _arithmetic("subf subi", reflected=True)
    #: On integers, `/` and `%` truncate as in C.
    __truediv__ = _arithmetic("divf divsi divui")
    __rtruediv__ = _arithmetic("divf divsi divui", reflected=True)
    __mod__ = _arithmetic("remf remsi remui")
    __and__ = _arithmetic("andi")
    __or__ = _arithmetic("ori")
    __xor__ = _arithmetic("xori")
    __lshift__ = _arithmetic("shli")
    __rshift__ = _arithmetic("shrsi shrsi shrui")
    __lt__ = _comparison("olt slt ult")
    __le__ = _comparison("ole sle ule")
    __gt__ = _comparison("ogt sgt ugt")
    __ge__ = _comparison("oge sge uge")
    eq = _comparison("oeq eq")
    ne = _comparison("une ne")

    @elementwise
    def __neg__(self) -> Value:
        if self.dtype.is_floating_point:
            return self.derive(f"arith.negf {self.name} : {self.type}")
        return 0 - self

    def __invert__(self) -> Value:
        return self ^ -1

    def __abs__(self) -> Value:
        return call(_choose(self.dtype, "absf absi"), self) if self.dtype.is_signed else self


maximum = _arithmetic("maximumf maxsi maxui ori")
minimum = _arithmetic("minimumf minsi minui andi")
#: These ignore a NaN.
fmax = _arithmetic("maxnumf maxsi maxui ori")
fmin = _arithmetic("minnumf minsi minui andi")


@elementwise
def where(condition: Value, *choices: Operand) -> Value:
    a, b = _unify(*choices)
    return a.derive(f"arith.select {condition.name}, {a.name}, {b.name} : {a.type}")


@elementwise
def call(function: str, *operands: Operand) -> Value:
    """An op of the `math` dialect."""
    values = _unify(*operands)
    x = values[0]
    flags = " fastmath<afn>" if x.builder.approximate and x.dtype.is_floating_point else ""
    return x.derive(f"math.{function} {join_names(values)}{flags} : {x.type}")


@elementwise
def check(x: Value, holds: Value, message: str, is_index: bool = False) -> Value:
    """`x`. Wherever it is computed and `holds` is false, the call fails with `message`."""
    failure = f'out_of_range "{message}"' if is_index else f'"{message}"'
    return x.derive(f"pw.check {x.name} if {holds.name} else {failure} : {x.type}")


def _cast(op: str, x: Value, dtype: torch.dtype) -> Value:
    return x.derive(f"arith.{op} {x.name} : {x.type} to {spell_type(dtype)}", dtype)


@elementwise
def bitcast(x: Value, dtype: torch.dtype) -> Value:
    if spell_type(dtype) == x.type:
        return Value(x.builder, x.name, dtype)
    return _cast("bitcast", x, dtype)


def _convert(x: Value, dtype: torch.dtype) -> Value:
    if dtype == torch.bool:
        return x.ne(0)
    if (dtype in HALVES or x.dtype in HALVES) and torch.float32 not in (dtype, x.dtype):
        return x.to(torch.float32).to(dtype)
    grows = get_bits(dtype) > get_bits(x.dtype)
    if dtype.is_floating_point:
        return _cast(_choose(x.dtype, f"{'extf' if grows else 'truncf'} sitofp uitofp"), x, dtype)
    if x.dtype.is_floating_point:
        # Narrow integers wrap, as they do when C converts by way of an int.
        if get_bits(dtype) < 32:
            return x.to(torch.int32).to(dtype)
        return _cast("fptosi" if dtype.is_signed else "fptoui", x, dtype)
    if get_bits(dtype) == get_bits(x.dtype):
        return bitcast(x, dtype)
    return _cast(("extsi" if x.dtype.is_signed else "extui") if grows else "trunci", x, dtype)


def scalar(builder: Builder, operand: Operand, dtype: torch.dtype) -> Value:
    """A number, a size or a Value, as a Value with elements of type `dtype`."""
    operand = settle(operand)
    if isinstance(operand, Value):
        return operand.to(dtype)
    if isinstance(operand, torch.SymInt):
        name = builder.emit(f"arith.index_cast {builder.spell_size(operand)} : index to i64")
        return Value(builder, name, torch.int64).to(dtype)
    return Value(builder, builder.emit(f"arith.constant {spell_number(operand, dtype)}"), dtype)


def is_tensor(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.is_tensor


def join_names(values: list[Value]) -> str:
    return ", ".join(value.name for value in values)


def join_types(values: list[Value]) -> str:
    return ", ".join(value.type for value in values)


def resize(op: str, x: Value, shape: Shape) -> Value:
    """A `view.reshape` or a `view.expand`, unless `x` has that shape."""
    result = Value(x.builder, "", x.dtype, shape)
    if result.type == x.type and all(map(same, x.shape, result.shape)):
        return x
    text = f"view.{op} {x.name} to {x.builder.spell_sizes(shape)} : {x.type} -> {result.type}"
    (result.name,) = x.builder.emit_located(text)
    return result


def expand(x: Value, shape: Shape) -> Value:
    # Only the constant 1 is stretched, so a run-time extent that is to be must become that.
    targets = shape[len(shape) - x.rank :]
    source = [
        1 if not guarded(size == target) and guarded(size == 1) else size
        for size, target in zip(x.shape, targets, strict=True)
    ]
    return resize("expand", resize("reshape", x, source), shape)


def broadcast_shapes(*shapes: Shape) -> list[Size]:
    result: list[Size] = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for axis, size in enumerate(shape, len(result) - len(shape)):
            if not (same(size, 1) or same(size, result[axis])) and guarded(result[axis] == 1):
                result[axis] = size
    return result


def apply_all(
    builder: Builder, function: Callable[..., list[Value]], *operands: Operand
) -> list[Value]:
    """A `pw.map`. `function` gets an element of each tensor, and the other operands as they are."""
    shape = broadcast_shapes(*(each.shape for each in operands if is_tensor(each)))
    inputs = [expand(each, shape) for each in operands if is_tensor(each)]
    elements = [Value(builder, builder.make_name(), each.dtype) for each in inputs]
    with builder.region() as body:
        remaining = iter(elements)
        yielded = function(*(next(remaining) if is_tensor(each) else each for each in operands))
        builder.write(f"pw.yield {join_names(yielded)} : {join_types(yielded)}")
    results = [Value(builder, "", each.dtype, shape) for each in yielded]
    pairs = ", ".join(f"{a.name} = {b.name}" for a, b in zip(elements, inputs, strict=True))
    head = f"pw.map ({pairs}) : ({join_types(inputs)}) -> ({join_types(results)})"
    for result, name in zip(results, builder.emit_located(head, len(results), body), strict=True):
        result.name = name
    return results


def apply(function: Callable[..., Value], *operands: Operand) -> Value:
    """A `pw.map` with one result, of operands of which at least one is a Value."""
    builder = next(each.builder for each in operands if isinstance(each, Value))
    return apply_all(builder, lambda *elements: [function(*elements)], *operands)[0]
