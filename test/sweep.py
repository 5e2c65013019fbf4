"""Holds each f32 transcendental to its bound in docs/numbers.md, on all 2^32 arguments.

The reference is PyTorch's f64, on CUDA where that is present.
"""

import argparse
import math
import sys

import torch

import frit
from bench.tracing import trace
from test_math import BINARY, FUNCTIONS, VULKAN_SLACK

BOUNDS = {name: bound for name, (_, bound) in FUNCTIONS.items() if bound}
BOUNDS |= {name: BINARY[f"math.{name}"][1] for name in ("atan2", "powf")}
REFERENCES = {"cbrt": lambda x: x.abs().pow(1 / 3).copysign(x), "powf": torch.pow}

SMALLEST, LARGEST = torch.finfo(torch.float32).tiny, torch.finfo(torch.float32).max
HOME = "cuda" if torch.cuda.is_available() else "cpu"
CHUNK = 1 << 26 if HOME == "cuda" else 1 << 16


def as_floats(bits):
    return bits.to(torch.int32).view(torch.float32)


def get_operands(name, bits):
    """A second operand is a hash of the first; for a power, such that it is about finite."""
    x = as_floats(bits)
    if name not in ("atan2", "powf"):
        return [x]
    hashed = (bits * 0x61C88647).to(torch.int32)
    return [x, as_floats(hashed) if name == "atan2" else hashed * (100 / 2**31) / x.abs().log()]


def measure(got, exact):
    """Errors in ULP. Infinity counts as the number after the largest, and a zero has a sign."""
    top = 2.0**128
    scale = exact.abs().clamp(SMALLEST, LARGEST).view(torch.int64) & (0x7FF << 52)
    errors = (got.clamp(-top, top) - exact.clamp(-top, top)).abs() / scale.view(torch.float64)
    errors = (errors * 2**23).nan_to_num(math.inf).masked_fill(got.isnan() & exact.isnan(), 0)
    differs = got.view(torch.int64) != exact.view(torch.int64)
    return errors.masked_fill(((exact == 0) | exact.isinf()) & differs, math.inf)


def sweep(name, target, stride):
    """The largest error, and the operands that give it."""
    arity = len(get_operands(name, torch.arange(1)))
    text = trace(lambda *x: frit.ops.apply(f"math.{name}", *x), *["?xf32"] * arity)
    function, reference = frit.compile(text, target), REFERENCES.get(name) or getattr(torch, name)
    device = "cuda" if target.startswith("cuda") else "cpu"
    worst = -1.0, []
    for first in range(0, 2**32, CHUNK * stride):
        bits = torch.arange(first, min(first + CHUNK * stride, 2**32), stride, device=HOME)
        operands = get_operands(name, bits)
        got = function(*(x.to(device) for x in operands)).to(HOME)
        exact = reference(*(x.double() for x in operands))
        errors = measure(got.double(), exact)
        if target.startswith("vulkan"):  # The device may take a subnormal for zero.
            for x in (*operands, exact):
                errors.masked_fill_((x != 0) & (x.abs() < SMALLEST), 0)
        error, at = errors.max(0)
        worst = max(worst, (error.item(), [x[at].item() for x in operands]), key=lambda w: w[0])
    return worst


def main():
    parser = argparse.ArgumentParser("sweep", description=__doc__)
    parser.add_argument("--target", default="cpu")
    parser.add_argument("--stride", type=int, default=1, help="take every so many; best odd")
    parser.add_argument("names", nargs="*", default=BOUNDS, help="only these functions")
    options = parser.parse_args()
    passed = True
    for name in options.names:
        bound = BOUNDS[name] + VULKAN_SLACK * options.target.startswith("vulkan")
        error, operands = sweep(name, options.target, options.stride)
        passed &= error <= bound
        verdict = "ok" if error <= bound else "EXCEEDED"
        print(f"{name:6} {error:5.2f} of {bound:3} {verdict} at {operands}", flush=True)
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
