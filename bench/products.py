"""Times plain matrix products of the shapes in BERT and Llama, beside PyTorch's."""

import argparse
import functools
import statistics
import sys

import torch

import frit
from bench import page, programs, timing
from bench.measure import relative_error
from bench.tracing import trace
from frit.ops import contract

#: Rows, depth and columns. Weights are [out, in], as `torch.nn.Linear` keeps them.
SHAPES = {
    "BERT qkv": (16384, 768, 2304),
    "BERT out": (16384, 768, 768),
    "BERT up": (16384, 768, 3072),
    "BERT down": (16384, 3072, 768),
    "BERT large up": (4096, 1024, 4096),
    "BERT up, one text": (512, 768, 3072),
    "BERT down, one text": (512, 3072, 768),
    "Llama qkv": (4096, 4096, 6144),
    "Llama up": (4096, 4096, 14336),
    "Llama down": (4096, 14336, 4096),
    "Llama head": (2048, 4096, 32000),
    "Llama down, 64 tokens": (64, 14336, 4096),
}


def compare(name: str, device: str, dtype: torch.dtype, shrink: int) -> float:
    """Prints a row, and returns Frit's speed as a share of PyTorch's."""
    m, k, n = SHAPES[name]
    m = max(m // shrink, 64)
    x = torch.randn(m, k, device=device, dtype=dtype)
    w = torch.randn(n, k, device=device, dtype=dtype) * k**-0.5
    element = programs.DTYPES[dtype]
    text = trace(
        lambda a, b: contract(a, b, lhs_over=1, rhs_over=1),
        f"{m}x{k}x{element}",
        f"{n}x{k}x{element}",
    )
    calls = {
        "frit": functools.partial(frit.compile(text, device), x, w),
        "torch": functools.partial(torch.mm, x, w.T),
    }
    if not relative_error(calls["frit"](), calls["torch"]().float()) <= 1e-2:
        sys.exit(f"{name}: the result is wrong")
    times = timing.race(
        {who: timing.on_device(call, device) for who, call in calls.items()}, device
    )
    share = times["torch"] / times["frit"]
    print(
        f"{name:<22}{f'{m}x{k}x{n}':>18}{times['frit'] * 1e6:10.1f}{times['torch'] * 1e6:10.1f}"
        f"{share:8.2f}{2 * m * k * n / times['frit'] / 1e12:9.3g}",
        flush=True,
    )
    return share


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.products", description=__doc__)
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    device = parser.parse_args().target
    dtype, shrink = (torch.bfloat16, 1) if device == "cuda" else (torch.float32, 16)
    timing.keep_freed_memory()
    print(f"{'product (µs)':<22}{'size':>18}{'frit':>10}{'PyTorch':>10}{'speed':>8}{'TFLOP/s':>9}")
    shares = [compare(name, device, dtype, shrink) for name in SHAPES]
    summary = [len(shares), statistics.geometric_mean(shares), min(shares)]
    page.print_table(["Shapes", "Speedup, geometric mean", "Least"], [summary])


if __name__ == "__main__":
    main()
