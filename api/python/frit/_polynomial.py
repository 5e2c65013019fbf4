"""Polynomials with integer factors, in which the importers keep run-time sizes.

A model computes its shapes as tensors, and Frit on the host. In this normal form `2 * n - 1 + 1`
equals `n + n`, and whatever comes out constant is a plain `int`. Each importer has a subclass, with
the variables and the division of its own format.
"""

from __future__ import annotations

import collections
import functools
import operator
from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeAlias

#: A product of variables, which are any hashable objects.
Monomial: TypeAlias = tuple[Any, ...]
Term: TypeAlias = tuple[Monomial, int]


def _ignore_order(monomial: Monomial) -> Hashable:
    return frozenset(collections.Counter(monomial).items())


def list_terms(x: Any) -> list[Term]:
    """Of a polynomial or an integer."""
    return list(x.terms.items()) if isinstance(x, Polynomial) else [((), int(x))]


class Polynomial:
    """`==` asks whether two are the same for all values of their variables."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self.variables = tuple(dict.fromkeys(each for monomial in terms for each in monomial))
        self._key = frozenset((_ignore_order(monomial), n) for monomial, n in terms.items())

    @classmethod
    def of(cls, variable: Hashable) -> Any:
        return cls({(variable,): 1})

    @classmethod
    def collect(cls, terms: Iterable[Term]) -> Any:
        """Their sum."""
        spellings: dict[Hashable, Monomial] = {}
        sums: dict[Monomial, int] = collections.defaultdict(int)
        for monomial, factor in terms:
            sums[spellings.setdefault(_ignore_order(monomial), monomial)] += factor
        kept = {monomial: factor for monomial, factor in sums.items() if factor}
        return cls(kept) if any(kept) else kept.get((), 0)

    def substitute(self, find: Callable[[Any], Any]) -> Any:
        """Its value, given a number or a node for each variable."""

        def multiply(monomial: Monomial, factor: int) -> Any:
            factors = [*map(find, monomial)]
            if factor != 1 or not factors:
                factors.append(factor)
            return functools.reduce(operator.mul, factors)

        return functools.reduce(operator.add, (multiply(*each) for each in self.terms.items()))

    def __hash__(self) -> int:
        return hash(self._key)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Polynomial) and self._key == other._key

    def __add__(self, other: Any) -> Any:
        if not isinstance(other, int | Polynomial):
            return NotImplemented
        return self.collect([*self.terms.items(), *list_terms(other)])

    def __mul__(self, other: Any) -> Any:
        if not isinstance(other, int | Polynomial):
            return NotImplemented
        terms = self.terms.items()
        return self.collect((a + b, m * n) for a, m in terms for b, n in list_terms(other))

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> Any:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other

    def __rsub__(self, other: Any) -> Any:
        return -self + other
