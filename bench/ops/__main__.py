"""Times the operators of PyTorch's OpInfo beside eager, forward and backward, at realistic sizes.

An operator's ratio is the greater of its two: for inference, and for a forward and a backward pass.
A wrong result or a failure gives exit status 1.
"""

import statistics
import sys

from bench import page
from bench.ops import driver
from bench.ops.operators import list_cases
from bench.ops.trial import Outcome

ROUNDS = {"cpu": 11, "cuda": 5}
#: The operators that the table names.
LISTED = 20
#: No operator is meant to take more than this many times eager's time.
LIMIT = 3


def print_summary(outcomes: dict[str, Outcome]) -> None:
    timed = [(name, each) for name, each in outcomes.items() if each.kind == "timed"]
    worst: dict[str, tuple[str, Outcome]] = {}
    for name, outcome in sorted(timed, key=lambda pair: -pair[1].ratio):
        worst.setdefault(name.split()[0], (name, outcome))
    if not worst:
        return
    ratios = [outcome.ratio for _, outcome in worst.values()]
    close = sum(ratio <= driver.CLOSE for ratio in ratios)
    rows: list[list[page.Cell]] = [
        [f"`{name}`", each.eager * 1e6, each.frit * 1e6, each.ratio]
        for name, each in list(worst.values())[:LISTED]
    ]
    rows += [
        [
            f"Geometric mean of {len(ratios)} operators",
            None,
            None,
            statistics.geometric_mean(ratios),
        ],
        [f"At most {driver.CLOSE}", None, None, f"{close} ({close / len(ratios):.1%})"],
        [f"Over {LIMIT}", None, None, sum(ratio > LIMIT for ratio in ratios)],
    ]
    page.print_table(["The slowest (µs)", "Eager", "Frit", "Time over eager's"], rows)


def main() -> int:
    outcomes = driver.run(driver.make_parser("./dev bench ops", __doc__), list_cases, ROUNDS)
    has_faults = driver.print_untimed(outcomes)
    print_summary(outcomes)
    return int(has_faults)


if __name__ == "__main__":
    sys.exit(main())
