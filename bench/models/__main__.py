"""Times whole steps of models from Python, through Frit, eager and Inductor.

A failure, or a result that is not eager's, gives exit status 1.
"""

import argparse
import contextlib
import fnmatch
import statistics
import sys
from concurrent import futures

import numpy as np

from bench import page, timing
from bench.measure import require_vectorised_inductor
from bench.models.catalog import MODELS
from bench.models.contender import Contender, FirstStep

ROUNDS = {"cpu": 7, "cuda": 3}
#: The relative error that is allowed in any case. Steps with random numbers are compared by norm.
TOLERANCES, RANDOM_TOLERANCE = {"cpu": 2e-3, "cuda": 5e-2}, 0.15
COLUMNS = ["Model (ms)", "Frit", "Eager", "Inductor", "Speedup"]
GPU_COLUMNS = ["First step, s", "Inductor's", "Peak, GB", "Inductor's", "Over the floor"]
Field = dict[str, Contender]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench models", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help=f"models or patterns, of {', '.join(MODELS)}")
    add("--target", choices=["cpu", "cuda"], default="cpu")
    add("--inductor", action=argparse.BooleanOptionalAction, default=True, help="time it too")
    add("--jobs", type=int, default=1, help="how many models a GPU holds, which compile together")
    options = parser.parse_args()
    found = {each: fnmatch.filter(MODELS, each) for each in options.names or ["*"]}
    if unknown := [pattern for pattern, names in found.items() if not names]:
        parser.error(f"no model matches '{unknown[0]}'; there are {', '.join(MODELS)}")
    if options.jobs < 1:
        parser.error(f"expected --jobs of at least 1, found {options.jobs}")
    options.names = list(dict.fromkeys(name for names in found.values() for name in names))
    return options


def measure_error(found: FirstStep, expected: FirstStep) -> float:
    """The largest among the results, as a share of the expected one's norm."""
    norm = np.linalg.norm
    errors = [
        (abs(norm(a) - norm(b)) if expected.is_random else norm(a - b)) / norm(b)
        for a, b in zip(found.results, expected.results, strict=True)
    ]
    return float(np.max(errors))


def check(firsts: dict[str, FirstStep], device: str) -> None:
    """A deep network in 16 bits may be far from eager's under any compiler."""
    errors = {who: measure_error(each, firsts["eager"]) for who, each in firsts.items()}
    least = RANDOM_TOLERANCE if firsts["eager"].is_random else TOLERANCES[device]
    if not errors["frit"] <= max(least, 3 * errors.get("inductor", 0)):
        raise ArithmeticError(f"the relative error is {errors['frit']:.3g}")


def race(name: str, field: Field, device: str) -> list[page.Cell]:
    firsts = {who: each.first_step.result() for who, each in field.items()}
    check(firsts, device)
    rounds = [{who: each.sample() for who, each in field.items()} for _ in range(ROUNDS[device])]
    times = {who: 1e3 * statistics.median(x[who].seconds for x in rounds) for who in field}
    best = min(time for who, time in times.items() if who != "frit")
    row: list[page.Cell] = [f"`{name}`", *map(times.get, ["frit", "eager", "inductor"])]
    row.append(best / times["frit"])
    if device == "cuda":
        seconds = {who: each.seconds for who, each in firsts.items()}
        peaks = {who: x.peak_bytes / 1e9 for who, x in rounds[-1].items() if x.peak_bytes}
        row += [each.get(who) for each in (seconds, peaks) for who in ("frit", "inductor")]
        floor = firsts["frit"].floor_bytes
        row.append(floor and times["frit"] / 1e3 / floor * timing.copy_bandwidth(device))
    return row


def start(name: str, options: argparse.Namespace, stack: contextlib.ExitStack) -> Field:
    contenders = ["eager", "frit", *["inductor"] * options.inductor]
    return {who: stack.enter_context(Contender(name, who, options.target)) for who in contenders}


def main() -> int:
    options, rows = parse_arguments(), []
    if options.inductor and options.target == "cpu":
        require_vectorised_inductor()
    for first in range(0, len(options.names), options.jobs):
        with contextlib.ExitStack() as stack:
            fields = {x: start(x, options, stack) for x in options.names[first:][: options.jobs]}
            futures.wait([each.first_step for field in fields.values() for each in field.values()])
            for name, field in fields.items():
                try:
                    rows.append(race(name, field, options.target))
                    print(page.format_row(rows[-1]), flush=True)
                except Exception as failure:
                    print(f"{name} FAILED: {type(failure).__name__}: {failure}", flush=True)
    page.print_table(COLUMNS + GPU_COLUMNS * (options.target == "cuda"), rows)
    return int(len(rows) < len(options.names))


if __name__ == "__main__":
    sys.exit(main())
