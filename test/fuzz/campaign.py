"""Checks many seeds, and shrinks the failures."""

import shlex
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from .recipe import Recipe
from .runner import Failure, Runner
from .shrink import shrink
from .values import TYPES

BATCH = 16
SHRUNK_PER_KIND = {"MISMATCH": 8, "EXCESS": 8}


@dataclass
class Campaign:
    runner: Runner
    rules: Sequence[str] = ()
    elements: Sequence[str] = TYPES
    checked: int = 0
    failures: Counter[str] = field(default_factory=Counter)

    def run(self, seeds: range) -> Iterator[tuple[str, str]]:
        """Yields a name and a small .mlir file for the first failure, or few, of each kind."""
        for first in range(0, len(seeds), BATCH):
            batch = seeds[first : first + BATCH]
            recipes = {f"seed{s}": Recipe.draw(s, self.rules, self.elements) for s in batch}
            failures = self.runner.check_all(recipes)
            self.checked += len(batch)
            for name, failure in failures.items():
                self.failures[failure.kind] += 1
                if self.failures[failure.kind] <= SHRUNK_PER_KIND.get(failure.kind, 1):
                    yield name, self.reproducer(name, recipes[name], failure)

    def reproducer(self, name: str, recipe: Recipe, failure: Failure) -> str:
        def fails_alike(candidate: Recipe) -> bool:
            other = self.runner.check(candidate)
            return other is not None and other.kind == failure.kind

        small = shrink(recipe, fails_alike)
        message = (self.runner.check(small) or failure).message
        notes = [f"RUN: frit-run %s --check --report {shlex.join(self.runner.flags)}"]
        notes += [line[:200] for line in message.splitlines()[:4]]
        return "".join(f"// {note}\n" for note in notes) + small.text(name)
