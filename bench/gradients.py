"""Times a forward and a backward pass by `frit.vjp`, beside Inductor's, or JAX's for a scan."""

import argparse
import functools
import importlib
import os
import sys
from collections.abc import Sequence
from typing import Any, cast

import torch
from torch.utils.dlpack import from_dlpack

import frit
from bench import page, programs, timing
from bench.measure import relative_error
from bench.workloads import FAMILY, WORKLOADS

NAMES = [
    "residual_layer_norm",
    "residual_rms_norm",
    "swiglu",
    "softmax",
    "causal_attention",
    "bert_layer",
]
Peer = tuple[Sequence[torch.Tensor], timing.Sampler]


def by_inductor(fn: Any, args: Sequence[torch.Tensor], cotangent: torch.Tensor) -> Peer:
    compiled = torch.compile(fn, dynamic=False)

    def step() -> Sequence[torch.Tensor]:
        leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in args]
        wanted = [x for x in leaves if x.requires_grad]
        return torch.autograd.grad(compiled(*leaves), wanted, cotangent)

    return step(), timing.on_device(step, cotangent.device.type)


def by_jax(args: Sequence[torch.Tensor], cotangent: torch.Tensor) -> Peer:
    """The selective scan as an associative one. It is timed by the call."""
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = importlib.import_module("jax")

    def scan(x: Any, delta: Any, a: Any, b: Any, c: Any) -> Any:
        steps = jax.numpy.exp(delta[..., None] * a), (delta * x)[..., None] * b[:, :, None]
        _, states = jax.lax.associative_scan(
            lambda p, q: (p[0] * q[0], q[0] * p[1] + q[1]), steps, axis=1
        )
        return (states * c[:, :, None]).sum(-1)

    @jax.jit  # type: ignore[untyped-decorator]
    def step(dy: Any, *given: Any) -> Any:
        y, pull_back = jax.vjp(scan, *given)
        return y, pull_back(dy)

    arrays = [jax.dlpack.from_dlpack(x) for x in (cotangent, *args)]

    def call() -> Any:
        return jax.block_until_ready(step(*arrays))

    return list(map(from_dlpack, call()[1])), timing.per_call(call, cotangent.device.type)


def compare(name: str, device: str) -> list[page.Cell]:
    fn, args = WORKLOADS[name]("gpu" if device == "cuda" else "cpu", device, torch.bfloat16)
    function = frit.compile(frit.vjp(programs.source(name, args)), device)[name]
    shape = cast("tuple[int, ...]", function.results[0].shape)  # All its sizes are fixed.
    cotangent = torch.randn(shape, device=device, dtype=args[0].dtype)
    call = functools.partial(function, *args, cotangent)
    is_scan = FAMILY[name] == "scan"
    expected, peer = by_jax(args, cotangent) if is_scan else by_inductor(fn, args, cotangent)
    error = max(relative_error(a, b.float()) for a, b in zip(call()[1:], expected, strict=True))
    if not error <= (3e-2 if cotangent.element_size() == 2 else 1e-3):
        sys.exit(f"{name}: the gradients differ by {error:.3g}")
    times = timing.race({"frit": timing.on_device(call, device), "peer": peer}, device)
    frit_us, peer_us = times["frit"] * 1e6, times["peer"] * 1e6
    return [f"`{name}`", frit_us, "JAX" if is_scan else "Inductor", peer_us, peer_us / frit_us]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.gradients", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads; selective_scan needs JAX")
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    timing.keep_freed_memory()
    rows = [compare(name, options.target) for name in options.names or NAMES]
    page.print_table(["Workload (µs)", "Frit", "Peer", "Its time", "Speedup"], rows)


if __name__ == "__main__":
    main()
