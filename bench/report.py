"""One measured workload, and the table of them."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass, field

from bench.page import Cell


@dataclass
class Row:
    """Times are in seconds: a GPU's own, or on a CPU those of a call."""

    workload: str
    family: str
    target: str
    dtype: str
    failure: str = ""
    error: float = 0.0
    kernels: int = 0
    workspace: int = 0
    compile: float = 0.0
    floor: float = 0.0
    flops: float = 0.0
    times: dict[str, float] = field(default_factory=dict)
    kernel_times: dict[str, float] = field(default_factory=dict)

    @property
    def peers(self) -> dict[str, float]:
        return {name: time for name, time in self.times.items() if not name.startswith("frit")}


PEERS = ["eager", "inductor"]


def header(inductor: bool) -> str:
    peers = "".join(f"{peer:>10}{'speedup':>8}" for peer in PEERS[: 1 + inductor])
    return (
        f"{'workload (µs)':<20}{'target':<7}{'type':<5}{'frit':>10}{'floor':>9}{'/floor':>7}{peers}"
        f"{'TFLOP/s':>9}{'a call':>9}{'kernels':>8}{'workspace':>12}{'compile ms':>11}"
    )


def line(row: Row, inductor: bool) -> str:
    text = f"{row.workload:<20}{row.target.split(':')[0].split(',')[0]:<7}{row.dtype:<5}"
    if row.failure:
        return f"{text}FAILED: {row.failure}"
    frit = row.times["frit"]
    text += f"{frit * 1e6:10.1f}{row.floor * 1e6:9.1f}{frit / row.floor:7.2f}"
    for peer in PEERS:
        if peer in row.times:
            text += f"{row.times[peer] * 1e6:10.1f}{row.times[peer] / frit:8.2f}"
        elif inductor:
            text += " " * 18
    text += f"{row.flops / frit / 1e12:9.3g}" if row.flops else " " * 9
    text += f"{row.times['frit_call'] * 1e6:9.1f}" if "frit_call" in row.times else " " * 9
    text += f"{row.kernels:8}{row.workspace:12}{row.compile * 1e3:11.0f}"
    for name, time in row.peers.items():
        if name not in PEERS:
            text += f"\n  {name:<56}{time * 1e6:10.1f}{time / frit:8.2f}"
    return text + "".join(f"\n  {t * 1e6:40.1f}  {name}" for name, t in row.kernel_times.items())


def summary(rows: Sequence[Row]) -> str:
    """The geometric mean of the speedups over the best peer, by target and family."""
    groups: dict[tuple[str, str], list[float]] = {}
    for row in rows:
        if not row.failure:
            best = min(row.peers.values())
            groups.setdefault((row.target, row.family), []).append(best / row.times["frit"])
    return "\n".join(
        f"{target}, {family}: {statistics.geometric_mean(speedups):.2f} times the best peer's speed"
        f" (geometric mean of {len(speedups)})"
        for (target, family), speedups in sorted(groups.items())
    )


COLUMNS = ["Workload (µs)", "Frit", "Eager", "Inductor", "Best specialist", "Speedup"]


def cells(row: Row) -> list[Cell]:
    """The speedup is over the best of the peers."""
    micros = {name: time * 1e6 for name, time in row.times.items()}
    others = [(micros[name], name) for name in row.peers if name not in PEERS]
    specialist = "{1}: {0:,.0f}".format(*min(others)) if others else None
    name = f"`{row.workload}`" + (" on Vulkan" if row.target.startswith("vulkan") else "")
    speedup = min(row.peers.values()) / row.times["frit"]
    return [name, *map(micros.get, ["frit", *PEERS]), specialist, speedup]
