"""Compares a page's listings with the IR that its first `mlir` block becomes.

A listing follows `<!-- after PASS -->`. An `mlir` one is the whole module but for
its target, its least work and its reports. The lines of a `text` one must occur in order.
"""

import difflib
import re
import subprocess
import sys
from pathlib import Path


def run(source: str, *flags: str) -> str:
    done = subprocess.run(
        ["frit-opt", *flags], input=source, stdout=subprocess.PIPE, text=True, check=True
    )
    return done.stdout


def normalize(module: str) -> list[str]:
    module = re.sub(
        r" attributes \{(kernel\.target|kernel\.least|report) = .*\} \{$", " {", module, flags=re.M
    )
    return run(module).splitlines()


def without_names(text: str) -> list[str]:
    return [re.sub(r"%[\w-]+", "%", line).strip() for line in text.splitlines()]


def compare(language: str, listing: str, actual: str) -> list[str]:
    if language == "mlir":
        return list(difflib.unified_diff(normalize(listing), normalize(actual), lineterm=""))
    rest = iter(without_names(actual))
    return [line for line in without_names(listing) if line != "..." and line not in rest]


def main() -> None:
    page = Path(sys.argv[1]).read_text(encoding="utf-8")
    source = re.findall(r"```mlir\n(.*?)```", page, re.S)[0]
    listings = re.findall(r"<!-- after (\S+) -->\n```(\w+)\n(.*?)```", page, re.S)
    for stage, language, listing in listings:
        stop = "" if stage == "conversion" else f"=stop-after={stage}"
        stale = compare(language, listing, run(source, f"--frit-to-cuda{stop}"))
        print(f"{stage}:", "\n".join(["stale", *stale]) if stale else "ok")


if __name__ == "__main__":
    main()
