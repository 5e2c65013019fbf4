"""Compiles graphs of several kinds at two sizes, and compares the time and the memory."""

import argparse
import ctypes
import functools
import multiprocessing
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import frit
from bench import page
from bench.tracing import trace
from frit import Node


def chain(ops: int) -> str:
    """Maps, each of the one before. No two of its kernels are alike."""

    def body(x: Node) -> Node:
        for k in range(ops):
            x = x + k if k % 2 else x * (1 + 1 / (k + 1))
        return x

    return trace(body, "64x64xf32")


def views(ops: int) -> str:
    def body(x: Node) -> Node:
        for k in range(ops // 4):
            x = x.mT.flip(k % 2).reshape(64, 32) + 1
        return x

    return trace(body, "64x32xf32")


def layers(ops: int) -> str:
    """Residual blocks, with run-time rows."""

    def body(x: Node, w: Node, gamma: Node) -> Node:
        for _ in range(ops // 4):
            x = x + (frit.ops.rms_norm(x, gamma) @ w).tanh()
        return x

    return trace(body, "?x64xf32", "64x64xf32", "64xf32")


def fan(ops: int) -> str:
    """Reductions of one tensor, which are then added up."""

    def body(x: Node) -> Node:
        return functools.reduce(Node.__add__, ((x * k).max(1) for k in range(ops // 3)))

    return trace(body, "64x64xf32")


def updates(ops: int) -> str:
    """Many arguments and many results, as in a step of an optimiser."""

    def body(*args: Node) -> list[Node]:
        return [x - gradient * 0.1 for x, gradient in zip(args[::2], args[1::2], strict=True)]

    return trace(body, *["64x64xf32"] * (ops // 2 * 2))


def pieces(ops: int) -> str:
    """A concatenation of a tenth as many operands, each of a run-time size."""
    return trace(lambda *args: frit.ops.concat(args, 0), *["?x64xf32"] * (ops // 10))


GRAPHS: dict[str, Callable[[int], str]] = {
    each.__name__: each for each in (chain, views, layers, fan, updates, pieces)
}


def read_memory(field: str) -> int:
    """The bytes that Linux lists for this process under `field`."""
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) << 10 for line in lines if line.startswith(field))


def compile_text(source: str, target: str) -> tuple[float, int]:
    """The processor's seconds, and the most bytes that the process holds beyond those before."""
    frit.compile(chain(2), target)
    # What the first compile has freed would hide part of the second's need.
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")  # Forgets the peak.
    before, start = read_memory("VmRSS"), time.process_time()
    frit.compile(source, target)
    return time.process_time() - start, read_memory("VmHWM") - before


def measure(source: str, target: str) -> tuple[float, int]:
    """Each compile has a process of its own."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("forkserver")) as pool:
        return pool.submit(compile_text, source, target).result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.scaling", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(GRAPHS))
    parser.add_argument("--target", default="cpu", help="a target spec; it needs no device")
    parser.add_argument("--ops", type=int, default=1000, help="the larger has ten times as many")
    options = parser.parse_args()
    rows: list[list[page.Cell]] = []
    for name in options.names or GRAPHS:
        (t0, m0), (t1, m1) = (
            measure(GRAPHS[name](ops), options.target) for ops in (options.ops, 10 * options.ops)
        )
        rows.append([name, t0, t1, t1 / t0, m0 / 2**20, m1 / 2**20, m1 / m0])
    header = ["Graph", "Seconds", "At 10 times the ops", "Ratio", "MiB", "At 10 times", "Ratio"]
    page.print_table(header, rows)


if __name__ == "__main__":
    main()
