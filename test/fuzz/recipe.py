"""A recipe is the few choices from which a function follows. Every recipe gives a valid one."""

import random
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

from .builder import Builder, Inapplicable, Op, declare, region
from .table import RULES
from .values import TYPES, Extent, Facts, Tensor, listed, types
from .work import add_hints

# Around the vector widths and tile sizes, where remainders and masks begin.
EXTENTS = (1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 8, 12, 16, 16, 17, 31, 32, 33, 64, 65, 128, 257)
RARE_EXTENTS = (0, 0, 0, 1024, 1500, 4099)
#: Ends the name of a second call.
AGAIN = "_again"
NAME = re.compile(r"%\w+")
SEED = re.compile(r"seed\.\w+ = (\[.*?\]|[-\d]+)|, frit\.hints = array<.*?>")


@dataclass(frozen=True)
class Step:
    number: int
    rule: str
    seed: int
    # How many ops beyond the necessary ones go into each map.
    effort: int


@dataclass(frozen=True)
class Function:
    arguments: list[str]
    ops: list[Op]
    results: list[Tensor]
    result_types: list[str]
    # The tensors that the ops define.
    tensors: list[Tensor]

    @property
    def has_fixed_bits(self) -> bool:
        """Whether only one answer is right. The order of a sum may decide the sign of a zero."""
        combines = any(op.text.startswith("axis.") for op in self.ops)
        return not combines and not any(result.facts.ulps for result in self.results)

    @property
    def may_fail(self) -> bool:
        return any(result.facts.faulty for result in self.results)

    def text(self, name: str, callee: str = "") -> str:
        """With `callee`, frit-run gives this function's arguments to the code of that one."""
        arguments = "".join(f"\n    {argument}," for argument in self.arguments).rstrip(",")
        last = f"return {listed(self.results)} : {types(self.results)}"
        signature = f"({arguments}) -> ({listed(self.result_types)})"
        signature += f" attributes {{seed.callee = @{callee}}}" if callee else ""
        return f"func.func @{name}{signature} {region([*self.ops, last])}\n"


@dataclass(frozen=True)
class Recipe:
    steps: tuple[Step, ...]
    # The extents and element types that new tensors draw from. Few, so that tensors match.
    extents: tuple[Extent, ...]
    elements: tuple[str, ...]
    # Whether the run-time sizes have hints, without which the report's work is a guess.
    hinted: bool = False
    # For shrinking: tensors to take as arguments, and the tensors to return.
    cuts: frozenset[str] = frozenset()
    results: tuple[str, ...] = ()

    @staticmethod
    def draw(seed: int, rules: Sequence[str] = (), elements: Sequence[str] = TYPES) -> "Recipe":
        source = random.Random(seed)
        names = list(rules or RULES)
        weights = [RULES[name][1] for name in names]
        steps = [
            Step(number, rule, source.getrandbits(32), source.randint(0, 4))
            for number, rule in enumerate(source.choices(names, weights, k=source.randint(2, 12)))
        ]
        dynamic = source.choice((0, 0, 0.4, 1))
        extents = [
            Extent(
                source.choice(RARE_EXTENTS if source.random() < 0.1 else EXTENTS),
                source.random() >= dynamic,
            )
            for _ in range(3)
        ]
        chosen = source.sample(elements, min(len(elements), 3))
        if "f32" in elements and source.random() < 0.5:
            chosen.insert(0, "f32")
        chosen += ["i32"] if "i32" in elements else []
        return Recipe(tuple(steps), tuple(extents), tuple(chosen), source.random() < 0.7)

    @cached_property
    def function(self) -> Function:
        b = Builder(self.extents, self.elements)
        for step in self.steps:
            b.start_step(step.number, step.seed, step.effort)
            with suppress(Inapplicable):
                RULES[step.rule][0](b)
        if not b.tensors:
            b.argument(self.elements[0], ())

        results = [t for t in b.tensors if t.name in self.results] or choose_results(b)
        cuts = {t.name: t for t in b.tensors if t.name in self.cuts and t not in results}
        function = prune(b, results, cuts)
        hinted = [*map(add_hints, function.arguments)]
        return replace(function, arguments=hinted) if self.hinted else function

    @cached_property
    def resized(self) -> Function | None:
        """The same function, seeded with other run-time sizes, if there are some that suit it."""
        if all(extent.static for extent in self.extents):
            return None
        source, text = (
            random.Random(self.steps[0].seed if self.steps else 0),
            self.function.text("f"),
        )
        for _ in range(8):
            extents = (
                e if e.static else Extent(source.choice(EXTENTS), False) for e in self.extents
            )
            other = replace(self, extents=tuple(extents)).function
            if other.text("f") != text and SEED.sub("", other.text("f")) == SEED.sub("", text):
                return other
        return None

    def text(self, name: str) -> str:
        """The function, and then a second call of it at other sizes."""
        again = self.resized.text(f"{name}{AGAIN}", callee=name) if self.resized else ""
        return self.function.text(name) + again


def choose_results(b: Builder) -> list[Tensor]:
    """The last few tensors that nothing uses, and sometimes one that is used as well."""
    uses = Counter(name for op in b.ops for name in NAME.findall(op.text))
    unused = [t for t in b.tensors if not uses[t.name] and t.name not in b.arguments]
    # What a guarded read has read may be used only by its select.
    sound = [t for t in b.tensors if t.facts != Facts(final=True)]
    unused = [t for t in unused if t in sound]
    return unused[-4:] + ([b.choose(sound or b.tensors)] if not unused or b.chance(0.3) else [])


def prune(b: Builder, results: list[Tensor], cuts: dict[str, Tensor]) -> Function:
    """Keeps what `results` need, with an argument in place of each tensor in `cuts`."""
    arguments = b.arguments | {
        f"{t}_cut": declare(f"{t}_cut", t.type, t.seed_attributes()) for t in cuts.values()
    }
    live = {result.name for result in results}
    ops: list[Op] = []
    for op in reversed(b.ops):
        if live.intersection(op.results):
            text = NAME.sub(lambda use: use[0] + "_cut" * (use[0] in cuts), op.text)
            live.update(NAME.findall(text))
            ops.insert(0, Op(op.results, text))
    defined = [t for t in b.tensors if t.name in live and t.name not in arguments]
    declarations = [text for name, text in arguments.items() if name in live]
    result_types = [b.result_types.get(t.name, t.type) for t in results]
    return Function(declarations, ops, results, result_types, defined)
