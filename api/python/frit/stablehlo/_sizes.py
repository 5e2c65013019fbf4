"""Integers that follow from run-time extents and arguments, before there is a graph.

They may be negative, and their division truncates, as StableHLO's does.
"""

from __future__ import annotations

from typing import Any, NamedTuple, TypeAlias

from frit._polynomial import Monomial, Polynomial, list_terms

Integer: TypeAlias = "int | Symbolic"


class Atom(NamedTuple):
    """A variable: the graph's op of that name, an "argument", or what a loop has "carried"."""

    op: str
    operands: tuple[Any, ...]
    is_nonnegative: bool


class Symbolic(Polynomial):
    """A polynomial of `Atom`s."""

    def __init__(self, terms: dict[Monomial, int]) -> None:
        super().__init__(terms)
        #: Whether the host can compute it.
        self.is_size: bool = all(
            atom.op != "carried" and all(getattr(x, "is_size", True) for x in atom.operands)
            for atom in self.variables
        )


def make_atom(op: str, *operands: Any, is_nonnegative: bool) -> Symbolic:
    return Symbolic({(Atom(op, operands, is_nonnegative),): 1})


def is_nonnegative(x: Integer) -> bool:
    """False also if that is not known."""
    return all(n >= 0 and all(a.is_nonnegative for a in atoms) for atoms, n in list_terms(x))


def minimum(a: Integer, b: Integer) -> Integer:
    if is_nonnegative(b - a) or is_nonnegative(a - b):
        return a if is_nonnegative(b - a) else b
    return make_atom("minimum", a, b, is_nonnegative=is_nonnegative(a) and is_nonnegative(b))


def maximum(a: Integer, b: Integer) -> Integer:
    if is_nonnegative(b - a) or is_nonnegative(a - b):
        return b if is_nonnegative(b - a) else a
    return make_atom("maximum", a, b, is_nonnegative=is_nonnegative(a) or is_nonnegative(b))


def is_less(a: Integer, b: Integer) -> Integer:
    """1 or 0."""
    return minimum(maximum(b - a, 0), 1)


def divide(a: Integer, b: Integer) -> Integer:
    """Rounds towards zero. As in XLA, a quotient by the constant 0 is -1."""
    if b == 0:
        return -1
    if isinstance(b, int) and isinstance(a, int):
        return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)
    if isinstance(b, int) and not any(n % b for _, n in list_terms(a)):
        quotient: Integer = Symbolic.collect((atoms, n // b) for atoms, n in list_terms(a))
        return quotient
    return make_atom("truncdiv", a, b, is_nonnegative=is_nonnegative(a) and is_nonnegative(b))


def list_values(x: Any) -> set[Any]:
    """The values, and the numbers, that a size is made of."""
    if not isinstance(x, Symbolic):
        return {x}
    return {z for atom in x.variables for y in atom.operands for z in list_values(y)}
