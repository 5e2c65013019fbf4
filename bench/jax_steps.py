"""Times programs in JAX through `frit.jax.jit` and through `jax.jit`."""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp

import frit.jax
from bench.jax_models import Workload, selective_scan, transformer

WORKLOADS: dict[str, dict[str, Callable[[], Workload]]] = {
    "cpu": {
        "transformer": lambda: transformer(4, 256, 4, 4096, 4, 256, jnp.float32),
        "selective_scan": lambda: selective_scan(2, 1024, 768, 16, trains=False),
        "selective_scan_gradients": lambda: selective_scan(2, 512, 256, 16, trains=True),
    },
    "cuda": {
        "transformer": lambda: transformer(12, 768, 12, 50304, 8, 1024, jnp.bfloat16),
        "selective_scan": lambda: selective_scan(8, 2048, 1536, 16, trains=False),
        "selective_scan_gradients": lambda: selective_scan(4, 1024, 1536, 16, trains=True),
    },
}
#: The greatest error in any result, as a part of that result's norm. A GPU computes in bf16.
TOLERANCES = {"cpu": 1e-4, "cuda": 5e-2}
_ROUNDS = 9


class Contender:
    """A compiled step, with a state of its own."""

    def __init__(self, jit: Callable[..., Any], workload: Workload) -> None:
        self._workload = workload
        self._step = jit(workload.step, donate_argnums=(0,) if workload.has_state else ())
        self._arguments = jax.tree.map(jnp.copy, workload.arguments)
        self.results: Any = None

    def run(self) -> float:
        """The seconds of a step, until its results are ready."""
        self.results, start = None, time.perf_counter()
        self.results = jax.block_until_ready(self._step(*self._arguments))
        seconds = time.perf_counter() - start
        if self._workload.has_state:
            self._arguments = self.results[0], *self._arguments[1:]
        return seconds


def measure_error(found: Any, expected: Any) -> float:
    errors = jax.tree.map(lambda a, b: jnp.linalg.norm(a - b) / jnp.linalg.norm(b), found, expected)
    return float(jnp.max(jnp.array(jax.tree.leaves(errors))))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(WORKLOADS["cpu"]))
    parser.add_argument("--target", choices=WORKLOADS, default="cpu")
    options = parser.parse_args()
    platform = options.target
    jax.config.update("jax_default_device", jax.devices(platform)[0])
    names = options.names or WORKLOADS[platform]
    print("| Program | Frit, ms | XLA, ms | Speed | Error | First call of Frit, s | Of XLA, s |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    for name in names:
        workload = WORKLOADS[platform][name]()
        contenders = [Contender(jit, workload) for jit in (frit.jax.jit, jax.jit)]
        first = [each.run() for each in contenders]
        error = measure_error(*(each.results for each in contenders))
        if not error <= TOLERANCES[platform]:
            raise SystemExit(f"{name}: Frit's results differ from XLA's by {error:.1e}")
        rounds = [[each.run() for each in contenders] for _ in range(_ROUNDS)]
        own, peer = (1e3 * statistics.median(each) for each in zip(*rounds, strict=True))
        times = f"{own:.1f} | {peer:.1f} | {peer / own:.2f}"
        print(f"| `{name}` | {times} | {error:.0e} | {first[0]:.1f} | {first[1]:.1f} |", flush=True)


if __name__ == "__main__":
    main()
