"""Writes the tables of docs/benchmarks.md, by running the command above each, and its chart."""

import argparse
import re
import shlex
import subprocess
import sys
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import torch

import frit

ROOT = Path(__file__).parents[1]
#: A command, the machine that it last ran on, and the table that it printed.
BLOCK = re.compile(r"^`python (-m bench[^`]*)`, on .*:\n\n(?:\|.*\n)+", re.M)
#: The peers other than PyTorch, and their packages.
PEERS = {"bench.jax_steps": ("JAX", "jax"), "bench.onnx_models": ("ONNX Runtime", "onnxruntime")}
Cell = str | int | float | None


def _spell(cell: Cell) -> str:
    """Numbers keep at least three digits."""
    if not isinstance(cell, float):
        return "" if cell is None else str(cell)
    return f"{cell:,.{sum(abs(cell) < limit for limit in (10, 100))}f}"


def format_row(cells: Sequence[Cell]) -> str:
    return f"| {' | '.join(map(_spell, cells))} |"


def format_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> str:
    rule = "|---|" + "--:|" * (len(header) - 1)
    return "\n".join([format_row(header), rule, *map(format_row, rows)]) + "\n"


def print_table(header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
    """Each benchmark ends with this, and the page takes the table from its output."""
    print("\n" + format_table(header, rows), end="")


def describe_machine(backend: str, command: str) -> str:
    name = next(device.name for device in frit.devices() if device.backend == backend)
    threads = f", {torch.get_num_threads()} threads" if backend == "cpu" else ""
    peer, package = PEERS.get(command.split()[1], ("PyTorch", "torch"))
    return f"{name}{threads}, with {peer} {metadata.version(package).partition('+')[0]}"


def refresh(text: str, patterns: Sequence[str], backend: str) -> str:
    """Runs those commands for `backend` that hold one of `patterns`."""

    def run(block: re.Match[str]) -> str:
        command = block[1]
        if ("--target=cuda" in command) != (backend == "cuda"):
            return block[0]
        if not any(each in command for each in patterns):
            return block[0]
        print(f"python {command}", flush=True)
        output = subprocess.check_output(
            [sys.executable, *shlex.split(command)], cwd=ROOT, text=True
        )
        table = output.rpartition("\n\n")[2].lstrip()
        return f"`python {command}`, on {describe_machine(backend, command)}:\n\n{table}"

    return BLOCK.sub(run, text)


def read_models(text: str) -> dict[str, dict[str, float]]:
    """The speedup of each whole model on the page, on a GPU and on a CPU."""
    machines: dict[str, dict[str, float]] = {"NVIDIA H200": {}, "CPU": {}}
    gpu, cpu = machines.values()
    for block in BLOCK.finditer(text):
        if block[1].startswith("-m bench.models"):
            header, _, *rows = (line.split("|") for line in block[0].splitlines()[2:])
            column = header.index(" Speedup ")
            speedups = {row[1].strip(" `"): float(row[column]) for row in rows}
            (gpu if "--target=cuda" in block[1] else cpu).update(speedups)
    return machines


def main() -> None:
    from bench import chart  # Only this needs Matplotlib.

    parser = argparse.ArgumentParser(prog="python -m bench.page", description=__doc__)
    parser.add_argument("patterns", nargs="*", help="parts of the commands; by default all")
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    page = ROOT / "docs/benchmarks.md"
    text = refresh(page.read_text(encoding="utf-8"), options.patterns or [""], options.target)
    page.write_text(text, encoding="utf-8")
    chart.draw_models(read_models(text), page.with_name("models.svg"))


if __name__ == "__main__":
    main()
