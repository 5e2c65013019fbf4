"""Draws Frit's and Inductor's speedups over eager, a pair of bars for each workload."""

import math
from collections.abc import Sequence
from pathlib import Path

import matplotlib
from matplotlib.figure import Figure

from bench.report import Row

BARS = {"frit": ("Frit", "#d1491f", -0.2), "inductor": ("Inductor", "#8c96a0", 0.2)}


def draw(rows: Sequence[Row], path: Path) -> None:
    """A failed workload keeps its line, with no bars."""
    several = len({row.target for row in rows}) > 1
    figure = Figure(figsize=(7.5, 1.2 + 0.32 * len(rows)), layout="constrained")
    axes = figure.subplots()
    for name, (label, colour, shift) in BARS.items():
        timed = {
            i + shift: r.times for i, r in enumerate(rows) if name in r.times and not r.failure
        }
        speedups = [times["eager"] / times[name] for times in timed.values()]
        if speedups:
            # Bars start at 1, so that on a logarithmic axis half and twice look alike.
            lengths = [math.log2(each) for each in speedups]
            bars = axes.barh(list(timed), lengths, height=0.4, color=colour, label=label)
            axes.bar_label(bars, [f"{each:.2f}" for each in speedups], padding=2, fontsize=7)
    names = [row.workload + f" ({row.target})" * several for row in rows]
    axes.set_yticks(range(len(rows)), names)
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.locator_params(axis="x", integer=True)
    axes.xaxis.set_major_formatter(lambda power, _: f"{2**power:g}×")
    axes.set_xlabel("speed relative to PyTorch eager")
    axes.use_sticky_edges = False
    axes.margins(x=0.08)
    axes.axvline(0, color="black", linewidth=0.8)
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "frit"}):
        figure.savefig(path, metadata={"Date": None})
