"""Collects the text of one function: its arguments, its sizes and its ops."""

import contextlib
import functools
import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import sympy
import torch
from torch.utils._sympy import functions

from frit.torch._ir.types import Shape, Size, settle

_SIZE_OPS = (
    (sympy.Add, "addi"),
    (sympy.Mul, "muli"),
    (functions.FloorDiv, "floordivsi"),
    (functions.Mod, "remsi"),
    ((sympy.Min, functions.Min), "minsi"),
    ((sympy.Max, functions.Max), "maxsi"),
)


@dataclass
class Parameter:
    """An argument or a result of the function."""

    name: str
    type: str
    dtype: torch.dtype = torch.int64
    #: For a tensor, the strides that are the same in every call; None for a scalar.
    strides: tuple[int | None, ...] | None = None
    #: For a result, the position of the argument that it is the new value of.
    replaces: int | None = None


class Builder:
    def __init__(self, has_f64: bool = True) -> None:
        #: Whether the device computes in f64, as some Vulkan devices do not.
        self.has_f64 = has_f64
        self.arguments: list[Parameter] = []
        #: For each argument, what the caller is to pass: a node, a size's expression or a key.
        self.sources: list[object] = []
        #: The name that diagnostics and reports give to the ops being written.
        self.location = ""
        #: Whether the floats being computed are about to be rounded to 16 bits.
        self.approximate = False
        #: Numbers the random ops.
        self.draws = itertools.count()
        self._numbers = itertools.count()
        self._prologue: list[str] = []
        self._lines: list[str] = []
        self._depth = 1
        self._sizes: dict[sympy.Expr, str] = {}

    @property
    def is_in_region(self) -> bool:
        return self._depth > 1

    def get_body(self) -> str:
        return "\n".join(self._prologue + self._lines)

    def make_name(self) -> str:
        return f"%{next(self._numbers)}"

    def write(self, line: str) -> None:
        self._lines.append("  " * self._depth + line)

    def emit(self, text: str) -> str:
        """Writes an op with one result, and returns that."""
        name = self.make_name()
        self.write(f"{name} = {text}")
        return name

    def emit_located(self, text: str, count: int = 1, region: Sequence[str] = ()) -> list[str]:
        """Writes an op on tensors, and returns its `count` results."""
        names = [self.make_name() for _ in range(count)]
        head, location = f"{', '.join(names)} = {text}", f' loc("{self.location}")'
        if region:
            self.write(head + " {")
            self._lines += region
            self.write("}" + location)
        else:
            self.write(head + location)
        return names

    @contextlib.contextmanager
    def region(self) -> Iterator[list[str]]:
        """Diverts what is written to the list that it yields."""
        outer, self._lines = self._lines, []
        self._depth += 1
        try:
            yield self._lines
        finally:
            self._lines = outer
            self._depth -= 1

    def add_argument(self, source: object, parameter: Parameter, shape: Shape = ()) -> None:
        """Adds an argument, whose run-time extents then serve as sizes."""
        self.arguments.append(parameter)
        self.sources.append(source)
        for axis, size in enumerate(shape):
            if not isinstance(size, int) and size.node.expr not in self._sizes:
                axis_name = self._spell_expression(sympy.Integer(axis))
                dim = f"tensor.dim {parameter.name}, {axis_name} : {parameter.type}"
                self._sizes[size.node.expr] = self._emit_size(dim)

    def make_argument_name(self) -> str:
        return f"%arg{len(self.arguments)}"

    def spell_size(self, size: Size) -> str:
        """A constant, or the name of an `index` value."""
        size = settle(size)
        return str(size) if isinstance(size, int) else self._spell_expression(size.node.expr)

    def spell_sizes(self, sizes: Shape) -> str:
        return f"[{', '.join(map(self.spell_size, sizes))}]"

    def _emit_size(self, text: str) -> str:
        name = self.make_name()
        self._prologue.append(f"  {name} = {text}")
        return name

    def _spell_expression(self, expression: sympy.Expr) -> str:
        if expression not in self._sizes:
            self._sizes[expression] = self._compute(expression)
        return self._sizes[expression]

    def _compute(self, expression: sympy.Expr) -> str:
        def fold(op: str, operands: Sequence[sympy.Expr]) -> str:
            return functools.reduce(
                lambda a, b: self._emit_size(f"arith.{op} {a}, {b} : index"),
                map(self._spell_expression, operands),
            )

        if expression.is_Integer:
            return self._emit_size(f"arith.constant {expression} : index")
        if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
            return fold("muli", [expression.base] * int(expression.exp))
        for kinds, op in _SIZE_OPS:
            if isinstance(expression, kinds) and all(each.is_integer for each in expression.args):
                return fold(op, expression.args)
        # What no extent gives, and what Frit's sizes cannot express, the caller computes.
        name = self.make_argument_name()
        self.add_argument(expression, Parameter(name, "index"))
        return name
