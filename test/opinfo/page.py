"""Writes the results as a page of the manual."""

import collections
import textwrap

from frit.torch._lowerings import LOWERINGS
from opinfo.judge import OUTCOMES
from opinfo.samples import RUNS, get_entries

PLACES = {"cpu": "On the CPU", "vulkan": "On Vulkan", "cuda": "On CUDA"}
INTRODUCTION = """\
# Supported PyTorch ops

`./dev opinfo` runs PyTorch's own tests through the backend, and compares with eager on the same device.
They are the {ops} entries of `op_db` and the {modules} of `module_db` in PyTorch {versions}. It wrote this page:

```sh
./dev opinfo --results=build/opinfo.jsonl --device=cuda
./dev opinfo --results=build/opinfo.jsonl --page={path}
```

Integers must be equal, and float32 within 1e-4. Any other float that is not eager's is held to eager's result in
float64: its error may be a last place, plus twice the largest error that eager has in that tensor.
The runs after the first leave out the entries that are lacking or untraced there, apart from `nn.functional`,
`index_put` and `as_strided`. Each run takes other samples.
"""


def tabulate(head, rows):
    lines = [head, ["---"] * len(head), *rows]
    return "".join(f"| {' | '.join(map(str, line))} |\n" for line in lines)


def spell(names):
    text = ", ".join(f"`{each}`" for each in sorted(names))
    return textwrap.fill(text, 110, break_on_hyphens=False) + "\n"


def count(run, records):
    counts = collections.Counter(each["outcome"] for each in records)
    samples = "/".join(str(n or "all") for n in sorted({each["samples"] for each in records}))
    return [run, samples, len(records), *(counts[each] for each in OUTCOMES)]


def find(results, run, outcome):
    return {name for name, each in results["cpu", run].items() if each["outcome"] == outcome}


def list_sections(results):
    for place, title in PLACES.items():
        rows = [count(run, results[place, run].values()) for run in RUNS if results[place, run]]
        if rows:
            names = {each["hardware"] for run in RUNS for each in results[place, run].values()}
            yield (
                f"{title} ({', '.join(sorted(names))})",
                tabulate(["Run", "Samples of each", "Entries", *OUTCOMES], rows),
            )
    for outcome in OUTCOMES:
        if names := find(results, "float32", outcome):
            yield f"{outcome.capitalize()} in float32", spell(names)
    if names := find(results, "gradients", "lacking") & find(results, "float32", "passes"):
        yield "Lacking only in the gradient", spell(names)
    for outcome in ("lacking", "untraced"):
        if names := find(results, "modules", outcome):
            yield f"Modules {outcome} in training", spell(names)
    lowered = {str(getattr(op, "overloadpacket", op)) for op in LOWERINGS}
    yield "Lowered directly", f"Decompositions reduce the rest to these.\n\n{spell(lowered)}"


def write_page(path, results):
    versions = {x["torch"].partition("+")[0] for each in results.values() for x in each.values()}
    ops, modules = (len(get_entries(modules=each)) for each in (False, True))
    parts = [
        INTRODUCTION.format(
            ops=ops, modules=modules, versions=", ".join(sorted(versions)), path=path
        ),
        tabulate(["Run", "Compares"], [(name, run.meaning) for name, run in RUNS.items()]),
        tabulate(["Outcome", "Meaning"], OUTCOMES.items()),
        *(f"## {title}\n\n{text}" for title, text in list_sections(results)),
    ]
    path.write_text("\n".join(parts))
