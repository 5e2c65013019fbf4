"""Spells the gradients of one op, as `frit.vjp` derives them."""

import re
from collections.abc import Callable, Sequence

from frit._derivatives import vjp
from frit.torch._ir.builder import Parameter
from frit.torch._ir.value import Value

#: Gives an op's text, from its name to its result types, for these operands and those types.
Speller = Callable[[Sequence[Parameter], Sequence[str]], str]


def spell_gradients(
    spell: Speller,
    operands: Sequence[Parameter],
    cotangents: Sequence[Parameter],
    prefix: str,
    count: int | None = None,
) -> tuple[list[str], list[str]]:
    """The lines that compute the gradients of the first `count` operands, and their names.

    All names that the lines define start with `prefix`.
    """
    own = [Parameter(f"%arg{i}", each.type) for i, each in enumerate(operands)]
    types = [each.type for each in cotangents]
    results = ", ".join(f"%result{i}" for i in range(len(types)))
    derivative = vjp(
        f"func.func @main({', '.join(f'{x.name}: {x.type}' for x in own)})"
        f" -> ({', '.join(types)}) {{\n"
        f"  {results} = {spell(own, types)}\n"
        f"  return {results} : {', '.join(types)}\n}}",
        range(len(own))[:count],
        gradients_only=True,
    )
    given = {f"arg{i}": each.name for i, each in enumerate([*operands, *cotangents])}
    renamed = re.sub(r"%([\w$.-]+)", lambda m: given.get(m[1], prefix + m[1]), derivative)
    _module, _function, *lines, last, _, _ = renamed.strip().splitlines()
    return [line.removeprefix("    ") for line in lines], re.findall(r"%[^ ,]+", last)


def describe(values: Sequence[Value]) -> list[Parameter]:
    return [Parameter(each.name, each.type) for each in values]


def pull_back(
    spell: Speller, operands: Sequence[Value], cotangents: Sequence[Value], count: int | None = None
) -> list[Value]:
    """Writes those lines, and returns the gradients."""
    builder = operands[0].builder
    prefix = f"%d{builder.make_name()[1:]}_"
    lines, names = spell_gradients(spell, describe(operands), describe(cotangents), prefix, count)
    for line in lines:
        builder.write(line)
    pairs = zip(names, operands[:count], strict=True)
    return [Value(builder, name, x.dtype, x.shape) for name, x in pairs]
