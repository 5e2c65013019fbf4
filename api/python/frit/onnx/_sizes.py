"""Arithmetic on sizes that only a call knows.

An ONNX model computes its shapes as tensors. To find that `batch * length * 384` elements, reshaped
to `[batch, length, 12, -1]`, leave 32, a size is kept as a polynomial. Its variables are symbols,
and the quotients and minima that do not cancel, each with its bounds.
"""

from __future__ import annotations

import collections
import functools
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any, TypeAlias

from frit._polynomial import Polynomial, list_terms

#: An `int` or a `Size`.
Extent: TypeAlias = Any
#: No tensor of Frit's has more elements.
GREATEST = 2**48


@dataclass(eq=False)
class Symbol:
    """A size that is at least 0, such as a named dimension."""

    #: Its scalar in the graph.
    node: Any
    #: Gives its value in a call, if that takes no kernel.
    read: Callable[[Any], int] | None = None
    bounds: tuple[int, int] = (0, GREATEST)


@dataclass(frozen=True)
class Operation:
    """The "floordiv" or the "minimum" of two sizes, as the graph names them."""

    op: str
    operands: tuple[Extent, Extent] = field(compare=False)
    #: The operands, without their order if that does not matter.
    identity: Hashable
    bounds: tuple[int, int]


class Size(Polynomial):
    """A polynomial of `Symbol`s and `Operation`s. `<` gives a size that is 0 or 1.

    `int()` and `bool()` take the value in the call at hand, and the program then serves only the
    calls that agree with it.
    """

    def _list_operands(self) -> list[Size]:
        operations = (each for each in self.variables if isinstance(each, Operation))
        return [x for each in operations for x in each.operands if isinstance(x, Size)]

    @functools.cached_property
    def symbols(self) -> tuple[Symbol, ...]:
        own = [each for each in self.variables if isinstance(each, Symbol)]
        inner = [each for x in self._list_operands() for each in x.symbols]
        return tuple(dict.fromkeys(own + inner))

    @functools.cached_property
    def complexity(self) -> int:
        own = sum(len(monomial) + 1 for monomial in self.terms)
        return own + sum(each.complexity for each in self._list_operands())

    @property
    def graph(self) -> Any:
        return self.symbols[0].node.graph

    def __repr__(self) -> str:
        return "?"

    def __floordiv__(self, other: Extent) -> Extent:
        return _divide(self, other)

    def __rfloordiv__(self, other: Extent) -> Extent:
        return _divide(other, self)

    def __mod__(self, other: Extent) -> Extent:
        return self - self // other * other

    def __rmod__(self, other: Extent) -> Extent:
        return other - other // self * self

    def __abs__(self) -> Extent:
        return maximum(self, -self)

    def __lt__(self, other: Extent) -> Extent:
        return minimum(maximum(other - self, 0), 1)

    def __gt__(self, other: Extent) -> Extent:
        return -self < -other

    def __le__(self, other: Extent) -> Extent:
        return self < other + 1

    def __ge__(self, other: Extent) -> Extent:
        return self > other - 1

    def __int__(self) -> int:
        return int(self.graph.fix(self))

    def __bool__(self) -> bool:
        return bool(int(minimum(abs(self), 1)))


def evaluate(size: Size, call: Any) -> int:
    """For a size whose symbols can all be read."""

    @functools.cache
    def find(variable: Any) -> Any:
        if isinstance(variable, Symbol) and variable.read:
            return variable.read(call)
        a, b = (x.substitute(find) if isinstance(x, Size) else x for x in variable.operands)
        return min(a, b) if variable.op == "minimum" else a // b if b else 0

    return int(size.substitute(find))


def find_bounds(size: Extent) -> tuple[int, int]:
    least = greatest = 0
    for monomial, factor in list_terms(size):
        low = high = 1
        for variable in monomial:
            corners = [a * b for a in (low, high) for b in variable.bounds]
            low, high = max(min(corners), -GREATEST), min(max(corners), GREATEST)
        least += min(low * factor, high * factor)
        greatest += max(low * factor, high * factor)
    return least, greatest


def _divide(dividend: Extent, divisor: Extent) -> Extent:
    """Takes the terms that the divisor divides out of the quotient."""
    if find_bounds(divisor)[1] < 0:
        return _divide(-dividend, -divisor)
    by = list_terms(divisor)
    leading, factor = max(by, key=lambda term: len(term[0]))
    needed = collections.Counter(leading)
    whole = Size.collect(
        (tuple((collections.Counter(monomial) - needed).elements()), n // factor)
        for monomial, n in list_terms(dividend)
        if needed <= collections.Counter(monomial) and n % factor == 0
    )
    rest = dividend - whole * divisor
    if isinstance(rest, int) and (rest == 0 or isinstance(divisor, int)):
        return whole + (rest // divisor if rest else 0)
    if len(by) > 1:
        whole, rest = 0, dividend
    low, high = find_bounds(rest)
    if isinstance(divisor, int) and divisor > 0:
        low, high = low // divisor, high // divisor
    elif find_bounds(divisor)[0] >= 0:
        low, high = min(low, 0), max(high, 0)
    else:
        low, high = -GREATEST, GREATEST
    return whole + Size.of(Operation("floordiv", (rest, divisor), (rest, divisor), (low, high)))


def minimum(a: Extent, b: Extent) -> Extent:
    if not (isinstance(a, Size) or isinstance(b, Size)):
        return min(a, b)
    low, high = find_bounds(a - b)
    if high <= 0 or low >= 0:
        return a if high <= 0 else b
    least, greatest = map(min, zip(find_bounds(a), find_bounds(b), strict=True))
    return Size.of(Operation("minimum", (a, b), frozenset((a, b)), (least, greatest)))


def maximum(a: Extent, b: Extent) -> Extent:
    return -minimum(-a, -b)


def clamp(size: Extent, low: Extent, high: Extent) -> Extent:
    return minimum(maximum(size, low), high)


def equal(a: Extent, b: Extent) -> Extent:
    """1 in the calls in which the two are equal, and 0 in the others."""
    return (a <= b) * (a >= b)


def select(condition: Extent, a: Extent, b: Extent) -> Extent:
    return b + condition * (a - b)


def count_windows(padded: Extent, span: Extent, stride: int) -> Extent:
    return (padded - span) // stride + 1


def divide_up(size: Extent, by: Extent) -> Extent:
    return (size + by - 1) // by
