"""Spells the derivatives of one op, as `frit.vjp` and `frit.jvp` derive them."""

import re
from collections.abc import Callable, Sequence

from frit._autograd import Derivative
from frit._derivatives import jvp, vjp
from frit.torch._ir.builder import Parameter
from frit.torch._ir.value import Value

#: Gives an op's text, from its name to its result types, for these operands and those types.
Speller = Callable[[Sequence[Parameter], Sequence[str]], str]


def spell_derivative(
    spell: Speller,
    operands: Sequence[Parameter],
    types: Sequence[str],
    steps: Sequence[Derivative],
    seeds: Sequence[Parameter],
    prefix: str,
) -> tuple[list[str], list[str]]:
    """The lines that compute a derivative of an op with results of `types`, and its results' names.

    Each of `steps` differentiates the last. `seeds` are the cotangents and tangents
    that they add to the operands. All names that the lines define start with `prefix`.
    """
    own = [Parameter(f"%arg{i}", each.type) for i, each in enumerate(operands)]
    results = ", ".join(f"%result{i}" for i in range(len(types)))
    source = (
        f"func.func @main({', '.join(f'{x.name}: {x.type}' for x in own)})"
        f" -> ({', '.join(types)}) {{\n"
        f"  {results} = {spell(own, types)}\n"
        f"  return {results} : {', '.join(types)}\n}}"
    )
    for is_reverse, wrt in steps:
        source = vjp(source, wrt, gradients_only=True) if is_reverse else jvp(source, wrt)
    given = {f"arg{i}": each.name for i, each in enumerate([*operands, *seeds])}
    renamed = re.sub(r"%([\w$.-]+)", lambda m: given.get(m[1], prefix + m[1]), source)
    _module, _function, *lines, last, _, _ = renamed.strip().splitlines()
    return [line.removeprefix("    ") for line in lines], re.findall(r"%[^ ,]+", last)


def describe(values: Sequence[Value]) -> list[Parameter]:
    return [Parameter(each.name, each.type) for each in values]


def differentiate(
    spell: Speller,
    operands: Sequence[Value],
    types: Sequence[str],
    steps: Sequence[Derivative],
    seeds: Sequence[Value],
) -> list[str]:
    """Writes those lines, and returns the names."""
    builder = operands[0].builder
    prefix = f"%d{builder.make_name()[1:]}_"
    lines, names = spell_derivative(
        spell, describe(operands), types, steps, describe(seeds), prefix
    )
    for line in lines:
        builder.write(line)
    return names
