"""Checks random programs against the interpreter. Other flags, such as --target, go to frit-run."""

import argparse
import os
import sys
from collections.abc import Callable, Collection
from pathlib import Path

from .campaign import Campaign
from .recipe import Recipe
from .runner import Runner
from .table import RULES
from .values import TYPES

BUILD = Path(os.environ.get("FRIT_BUILD_DIR", Path(__file__).resolve().parents[2] / "build"))


def subset(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for name in text.split(","):
            if name not in known:
                raise argparse.ArgumentTypeError(f"expected {', '.join(known)}; found '{name}'")
        return text.split(",")

    return parse


def main() -> int:
    parser = argparse.ArgumentParser("fuzz", description=__doc__, allow_abbrev=False)
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=1000, help="how many programs")
    parser.add_argument("--rules", type=subset(RULES), default=(), help="only these, as in a,b")
    parser.add_argument("--types", type=subset(TYPES), default=TYPES, help="only these, likewise")
    parser.add_argument("--out", type=Path, default=BUILD / "fuzz", help="where failures go")
    parser.add_argument("--print", action="store_true", help="print the programs and stop")
    options, flags = parser.parse_known_args()
    seeds = range(options.first, options.first + options.count)
    if options.print:
        for seed in seeds:
            print(Recipe.draw(seed, options.rules, options.types).text(f"seed{seed}"))
        return 0

    tool = BUILD / "bin/frit-run"
    if not tool.exists():
        parser.error(f"{tool} is not built")
    campaign = Campaign(Runner(tool, flags), options.rules, options.types)
    for name, text in campaign.run(seeds):
        options.out.mkdir(parents=True, exist_ok=True)
        path = options.out / f"{name}.mlir"
        path.write_text(text)
        print(f"{path}: {text.splitlines()[1].removeprefix('// ')}", flush=True)
    for kind, number in campaign.failures.most_common():
        print(f"{number:6} {kind}")
    print(f"{campaign.checked} programs, {campaign.failures.total()} failed")
    return 1 if campaign.failures else 0


if __name__ == "__main__":
    sys.exit(main())
