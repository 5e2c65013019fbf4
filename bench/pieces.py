"""Joins a fixed number of elements from more and more pieces, beside eager PyTorch."""

import argparse
import statistics
import time
from collections.abc import Callable

import torch
from torch import Tensor

import frit.torch  # noqa: F401
from bench import page, timing

#: A function, and its arguments.
Case = tuple[Callable[..., Tensor], list[Tensor]]
WIDTH = 4000


def cut_unequally(parts: int) -> list[int]:
    """Lengths that add up to `WIDTH`."""
    mean = WIDTH // parts
    spread = [(k // 2 * 7 + 1) % (mean // 2 + 1) * (-1) ** k for k in range(parts)]
    lengths = [mean + each for each in spread]
    return [*lengths[:-1], WIDTH - sum(lengths[:-1])]


def concat(rows: int, parts: int) -> Case:
    return lambda *xs: torch.cat(xs, 1), [torch.randn(rows, WIDTH // parts) for _ in range(parts)]


def unequal(rows: int, parts: int) -> Case:
    pieces = [torch.randn(length, rows) for length in cut_unequally(parts)]
    return lambda *xs: torch.cat([x.tanh() for x in xs]), pieces


def unequal_columns(rows: int, parts: int) -> Case:
    return lambda *xs: torch.cat(xs, 1), [torch.randn(rows, n) for n in cut_unequally(parts)]


def dynamic(rows: int, parts: int) -> Case:
    return lambda *xs: torch.cat(xs), [torch.randn(n, rows) for n in cut_unequally(parts)]


def stack_last(rows: int, parts: int) -> Case:
    pieces = [torch.randn(rows * WIDTH // parts) for _ in range(parts)]
    return lambda *xs: torch.stack(xs, -1), pieces


def assign(rows: int, parts: int) -> Case:
    def fill(x: Tensor) -> Tensor:
        y = torch.empty_like(x)
        for k in range(parts):
            y[:, k] = x[:, k] * k
        return y

    return fill, [torch.randn(WIDTH // 1000 * 4, parts, rows * 1000 // parts // 4)]


def slices_gradient(rows: int, parts: int) -> Case:
    """What autograd computes for a tensor of which each slice is used once."""

    def add_up(*gradients: Tensor) -> Tensor:
        shape = [parts, *gradients[0].shape]
        terms = [torch.ops.aten.select_backward(g, shape, 0, k) for k, g in enumerate(gradients)]
        return sum(terms[1:], terms[0])  # type: ignore[no-any-return]

    return add_up, [torch.randn(rows * WIDTH // parts) for _ in range(parts)]


CASES: dict[str, Callable[[int, int], Case]] = {
    each.__name__: each
    for each in (concat, unequal, unequal_columns, dynamic, stack_last, assign, slices_gradient)
}


def measure(name: str, parts: int, device: str) -> list[page.Cell]:
    with torch.device(device):
        function, arguments = CASES[name](16384 if device == "cuda" else 1024, parts)
    torch.compiler.reset()
    fast = torch.compile(function, backend="frit", dynamic=name == "dynamic")
    start = time.perf_counter()
    found = fast(*arguments)
    compiling = time.perf_counter() - start
    torch.testing.assert_close(found, function(*arguments))
    samplers = [timing.per_call(lambda f=f: f(*arguments), device) for f in (function, fast)]  # type: ignore[misc]
    samples = [[sample() for sample in samplers] for _ in range(5)]
    eager, ours = (statistics.median(each) * 1e3 for each in zip(*samples, strict=True))
    return [name, str(parts), eager, ours, ours / eager, compiling]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.pieces", description=__doc__)
    parser.add_argument("names", nargs="*", help=", ".join(CASES))
    parser.add_argument("--target", default="cpu", choices=["cpu", "cuda"])
    parser.add_argument("--parts", type=int, nargs="+", default=[4, 100, 1000])
    options = parser.parse_args()
    timing.keep_freed_memory()
    rows = [
        measure(name, parts, options.target)
        for name in options.names or CASES
        for parts in options.parts
    ]
    page.print_table(["Case", "Pieces", "Eager, ms", "Frit, ms", "Ratio", "First call, s"], rows)


if __name__ == "__main__":
    main()
