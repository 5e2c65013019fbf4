"""Runs PyTorch's own tests of ops and modules through the backend, and compares with eager."""

import argparse
import collections
import json
import os
import sys
from pathlib import Path

import torch

import frit
from opinfo.page import write_page
from opinfo.samples import RUNS, get_entries
from opinfo.workers import judge_all

FAULTS = ("wrong", "failed")


def parse():
    parser = argparse.ArgumentParser(prog="./dev opinfo", description=__doc__)
    parser.add_argument("names", nargs="*", help="entries to run; by default all")
    parser.add_argument("--runs", default=",".join(RUNS), help="by default %(default)s")
    parser.add_argument("--samples", type=int, help="of each entry, or 0 for all")
    parser.add_argument("--device", default="cpu", choices=["cpu", "cuda"], help="of the tensors")
    parser.add_argument(
        "--target", default="cpu", choices=["cpu", "vulkan"], help="for CPU tensors"
    )
    parser.add_argument("--jobs", type=int, default=os.cpu_count())
    parser.add_argument(
        "--results",
        type=Path,
        help="add the outcomes to this file of JSON lines, and skip the unnamed entries that "
        "it has, unless they were wrong or failed",
    )
    parser.add_argument("--page", type=Path, help="write the results as this Markdown file")
    parser.add_argument(
        "--spoil",
        action="store_true",
        help="call again with NaN, huge numbers and bad indices, and print how that differs "
        "from eager, which is itself not always right there",
    )
    parser.add_argument("--verbose", action="store_true", help="show tracebacks")
    settings = parser.parse_args()
    settings.runs = list(filter(None, settings.runs.split(",")))
    known = {*RUNS, *get_entries(modules=False), *get_entries(modules=True)}
    if unknown := {*settings.runs, *settings.names} - known:
        parser.error(f"there are no runs or entries {sorted(unknown)}")
    return settings


def is_worth_widening(name, first):
    """The wider runs skip what PyTorch runs itself in float32, unless models depend on it."""
    is_skipped = first.get(name, {}).get("outcome") in ("lacking", "untraced")
    return not is_skipped or name.startswith(("nn.functional", "index_put", "as_strided"))


def list_trials(runs, results, settings):
    for run in runs:
        done, first = results[settings.place, run], results[settings.place, "float32"]
        for name in get_entries(RUNS[run].modules):
            is_wanted = run == "float32" or is_worth_widening(name, first)
            is_due = done[name]["outcome"] in FAULTS if name in done else is_wanted
            if name in settings.names if settings.names else is_due:
                yield run, name


def main():
    settings = parse()
    settings.place = settings.target if settings.device == "cpu" else settings.device
    os.environ.update(FRIT_CACHE_BYTES="0", FRIT_NUM_THREADS="1")
    hardware = next(each.name for each in frit.devices() if each.backend == settings.place)
    results = collections.defaultdict(dict)

    def keep(record):
        results[record["place"], record["run"]][record["name"]] = record

    if settings.results and settings.results.exists():
        for line in settings.results.read_text().splitlines():
            keep(json.loads(line))

    # The other runs go by what the one in float32 has found.
    first = [run for run in settings.runs if run == "float32"]
    for runs in (first, [run for run in settings.runs if run not in first]):
        for (run, name), verdict in judge_all(list_trials(runs, results, settings), settings):
            print(f"{verdict.outcome:9}{run:10}{name}  {verdict.why}".rstrip(), flush=True)
            for note in verdict.notes:
                print(f"{'note':9}{run:10}{name}  {note}", flush=True)
            record = dict(place=settings.place, run=run, name=name, outcome=verdict.outcome)
            samples = RUNS[run].samples if settings.samples is None else settings.samples
            record |= dict(
                samples=samples, hardware=hardware, torch=torch.__version__, why=verdict.why
            )
            keep(record)
            if settings.results:
                with settings.results.open("a") as file:
                    print(json.dumps(record), file=file)

    faults = 0
    for run in settings.runs:
        counts = collections.Counter(x["outcome"] for x in results[settings.place, run].values())
        print(f"{run}: {', '.join(f'{n} {outcome}' for outcome, n in counts.most_common())}")
        faults += sum(counts[each] for each in FAULTS)
    if settings.page:
        write_page(settings.page, results)
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
