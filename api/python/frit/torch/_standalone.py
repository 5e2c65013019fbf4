"""A graph that computes and checks by itself what the backend leaves to Python.

A trace holds only for sizes that meet its guards. `torch.compile` traces anew where one
fails. An exported module cannot, so it refuses the call.
"""

import functools
import operator
from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.utils._sympy import functions

from frit._graph import Node
from frit.torch._builder import Builder, Parameter
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.random import KEY
from frit.torch._precision import Tf32
from frit.torch._types import Shape, Size, get_static_extents, settle

#: PyTorch traces for sizes of 2 or more, and lets an exported program take 0 and 1 too.
_LEAST_TRACED = 2
#: A size times a multiple of one over this is exact in f64.
_FINEST_SCALE = 1024


def _fold(op: str) -> Callable[..., Node]:
    return lambda *operands: functools.reduce(lambda a, b: a.apply(op, b), operands)


def _divide(a: Node, b: Node) -> Node:
    return a.to("f64") / b.to("f64")


_RULES: dict[Any, Callable[..., Node]] = {
    sympy.Add: _fold("add"),
    sympy.Mul: _fold("mul"),
    sympy.And: _fold("and"),
    sympy.Or: _fold("or"),
    sympy.Not: operator.invert,
    sympy.Eq: operator.eq,
    sympy.Ne: operator.ne,
    sympy.Lt: operator.lt,
    sympy.Le: operator.le,
    sympy.Gt: operator.gt,
    sympy.Ge: operator.ge,
    sympy.Pow: operator.pow,
    functions.Min: _fold("minimum"),
    functions.Max: _fold("maximum"),
    functions.ToFloat: lambda x: x.to("f64"),
    functions.FloatPow: operator.pow,
    functions.FloatTrueDiv: _divide,
    functions.IntTrueDiv: _divide,
    functions.OpaqueUnaryFn_sqrt: lambda x: x.to("f64").sqrt(),
}


def _as_quotient(real: sympy.Expr) -> tuple[sympy.Expr, sympy.Expr] | None:
    """An integer over a positive one, if floats that hold `real` round as that does."""
    if isinstance(real, functions.IntTrueDiv) and real.args[1].is_positive:
        return real.args[0], real.args[1]
    factor, rest = real.as_coeff_Mul()
    numerator, denominator = float(factor).as_integer_ratio()
    if isinstance(rest, functions.ToFloat) and denominator <= _FINEST_SCALE:
        return numerator * rest.args[0], sympy.Integer(denominator)
    return None


def _without_reals(size: sympy.Expr) -> sympy.Expr:
    """A rounded size, such as ceil(n / 2) or int(1.5 * n), in the terms that `Builder` knows."""
    floor = functions.FloorDiv
    if isinstance(size, functions.PythonMod):
        return size.args[0] - floor(*size.args) * size.args[1]
    rounding = functions.FloorToInt, functions.CeilToInt, functions.TruncToInt
    if not isinstance(size, rounding) or not (quotient := _as_quotient(size.args[0])):
        return size
    a, b = quotient
    if isinstance(size, functions.TruncToInt) and not a.is_nonnegative:
        return floor(functions.Max(a, 0), b) - floor(functions.Max(-a, 0), b)
    return floor(a + b - 1 if isinstance(size, functions.CeilToInt) else a, b)


class StandaloneBuilder(Builder):
    """A builder whose function needs nothing from its caller but the arguments with names."""

    def __init__(self, key_name: str, target: str, tf32: Tf32 | None) -> None:
        # One graph serves all targets, and CUDA's random numbers need more than Vulkan promises.
        is_cuda = target.startswith("cuda") and "vulkan" not in target
        super().__init__("float64=false" not in target, is_cuda, tf32)
        #: The name of the argument that is the key of the random numbers, if there are any.
        self.key_name = key_name
        #: Each symbol that an argument gives, and how a user would name it.
        self._names: dict[sympy.Symbol, sympy.Symbol] = {}
        #: The other sizes of the arguments: what each must equal, its node and its name.
        self._derived: list[tuple[sympy.Expr, Node, str]] = []

    def add_named(self, name: str, example: torch.Tensor, donated: bool) -> Node:
        extents = get_static_extents(example.shape)
        node = self.input(name, example.dtype, extents, donated=donated)
        self.arguments.append(Parameter(node, shape=example.shape))
        self.sources.append(name)
        for axis, size in enumerate(example.shape):
            if extents[axis] is None:
                self.bind_size(size, node.apply("size", axis=axis), f"{name}.shape[{axis}]")
        return node

    def add_tensor(self, source: object, dtype: torch.dtype, shape: Shape, strides: Any) -> Node:
        """Besides the key, only the result of an op that was refused is asked for here."""
        if source is not KEY:
            return super().add_tensor(source, dtype, shape, strides)
        node = self.input(self.key_name, dtype, shape, donated=True)
        self.arguments.append(Parameter(node, shape=shape))
        self.sources.append(KEY)
        return node

    def declare_hints(self) -> None:
        """Has the compiler plan for the sizes that were traced."""
        for each in self.arguments:
            if hints := [n.node.hint for n in map(settle, each.shape) if not isinstance(n, int)]:
                self.set_hints(each.node, hints)

    def bind_size(self, size: Size, node: Node, name: str) -> None:
        """Notes that `node` is to have the value of `size`, which may be `2 * n + 1`."""
        expression = size.node.expr
        unknown = expression.free_symbols - self._names.keys()
        if len(unknown) == 1:
            (symbol,) = unknown
            offset, rest = expression.as_coeff_Add()
            factor, rest = rest.as_coeff_Mul()
            if rest == symbol:
                is_plain = expression == symbol
                self._sizes[symbol] = node if is_plain else (node - int(offset)) // int(factor)
                self._names[symbol] = (sympy.Symbol(name) - offset) / factor
                if abs(factor) == 1:
                    return
        self._derived.append((expression, node, name))

    def add_scalar(self, source: object, dtype: torch.dtype | str) -> Node:
        if isinstance(source, sympy.Integer):
            return self.apply("cast", int(source), dtype=dtype)[0]
        what = self._describe(source) if isinstance(source, sympy.Expr) else source
        raise UnsupportedError(f"it needs the number {what}")

    def _compute(self, expression: sympy.Expr) -> Node:
        whole = _without_reals(expression)
        return (
            super()._compute(expression)
            if whole == expression
            else self.apply("cast", self._evaluate(whole), dtype="index")[0]
        )

    def _describe(self, expression: Any) -> str:
        with sympy.evaluate(False):
            return str(expression.xreplace(self._names))

    def evaluate(self, expression: Any) -> Node:
        """A scalar with the value of an integer, a real or a boolean expression of sizes."""
        if isinstance(expression, sympy.logic.boolalg.BooleanAtom):
            return self.apply("cast", bool(expression), dtype="i1")[0]
        if expression.is_number and not expression.is_Integer:
            return self.apply("cast", float(expression), dtype="f64")[0]
        if getattr(expression, "is_integer", False):
            return self.apply("cast", self._evaluate(expression), dtype="i64")[0]
        if (rule := _RULES.get(type(expression))) is None:
            raise UnsupportedError(f"it needs the number {self._describe(expression)}")
        return rule(*map(self.evaluate, expression.args))

    def _require(self, condition: Any) -> None:
        text = self._describe(condition)
        if isinstance(condition, sympy.Rel):
            text = f"{self._describe(condition.lhs)} {condition.rel_op} "
            text += self._describe(condition.rhs)
        self.apply("assert", self.evaluate(condition), message=f"the model was traced for {text}")

    def require_guards(self, shapes: ShapeEnv) -> None:
        """Call it last, since lowerings add guards too."""
        self.location = "export"
        for expression, node, name in self._derived:
            message = f"expected {name} to be {self._describe(expression)}"
            self.apply("assert", node.to("i64") == self.evaluate(expression), message=message)
        conditions = [guard.expr for guard in shapes.guards]
        conditions += [x.expr for each in shapes.deferred_runtime_asserts.values() for x in each]
        for symbol in self._names:
            low, high = shapes.var_to_range[symbol].lower, shapes.var_to_range[symbol].upper
            if low.is_Integer and not 0 <= low <= _LEAST_TRACED:
                conditions.append(symbol >= low)
            if high.is_Integer:
                conditions.append(symbol <= high)
        for condition in dict.fromkeys(conditions):
            if condition is not sympy.true and condition.free_symbols <= self._names.keys():
                self._require(condition)
