"""Makes a failing recipe as small as it can be while it still fails."""

import itertools
from collections.abc import Callable, Iterator
from dataclasses import replace

from .recipe import Recipe
from .values import Extent, Tensor, count


def cost(recipe: Recipe) -> tuple[int, int, int]:
    """Orders recipes by the lines, the run-time sizes, and the elements of their functions."""
    function = recipe.function
    text = function.text("f")
    lines = text.count("\n") - len(function.arguments) + len(function.results)
    return lines, text.count("?"), sum(count(t.shape) for t in function.tensors)


def thin_out(tensors: list[Tensor]) -> list[Tensor]:
    """Of each step's tensors the last and a few others, since a step may have hundreds."""
    kept: list[Tensor] = []
    for _, group in itertools.groupby(tensors, lambda t: t.name.partition("_")[0]):
        own = list(group)
        kept += own[:: -(len(own) // 8 + 1)][::-1]
    return kept


def edits(recipe: Recipe) -> Iterator[Recipe]:
    """Recipes that may be smaller, the boldest first."""
    function = recipe.function
    tensors = thin_out(function.tensors)
    for tensor in (t for t in tensors if not t.facts.final or t in function.results):
        yield replace(recipe, results=(tensor.name,))
    recipe = replace(recipe, results=tuple(t.name for t in function.results))
    for name in recipe.results:
        yield replace(recipe, results=tuple(n for n in recipe.results if n != name))
    for tensor in reversed(tensors):
        # frit-run cannot seed whole floats, without which a sum would not be exact.
        if tensor.facts.whole is None:
            yield replace(recipe, cuts=recipe.cuts | {tensor.name})
    for step in recipe.steps:
        yield replace(recipe, steps=tuple(s for s in recipe.steps if s != step))
        for effort in range(step.effort):
            easier = replace(step, effort=effort)
            steps = tuple(easier if s == step else s for s in recipe.steps)
            yield replace(recipe, steps=steps, results=())
    for k, extent in enumerate(recipe.extents):
        values = sorted(
            {v for v in (2, extent.value // 2, extent.value - 1) if 0 < v < extent.value}
        )
        for smaller in (Extent(extent.value), *(Extent(v, extent.static) for v in values)):
            yield replace(recipe, extents=(*recipe.extents[:k], smaller, *recipe.extents[k + 1 :]))


def shrink(recipe: Recipe, fails: Callable[[Recipe], bool], attempts: int = 150) -> Recipe:
    """Applies edits that keep `fails` true, asking it at most `attempts` times."""
    tried: set[str] = set()
    while True:
        for edit in edits(recipe):
            text = edit.function.text("f")
            if text in tried or cost(edit) >= cost(recipe):
                continue
            if len(tried) == attempts:
                return recipe
            tried.add(text)
            if fails(edit):
                recipe = edit
                break
        else:
            return recipe
