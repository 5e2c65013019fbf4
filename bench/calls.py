"""Times whole calls of small programs, in which the host's share counts the most."""

import argparse
import functools
import os
import sys
import time

import torch

import frit
from bench import page, programs, timing
from bench.measure import Problem, Setting, relative_error, require_vectorised_inductor
from bench.tracing import trace
from frit._call import Call
from frit._library import check, lib

NAMES = ["bert_layer_small", "llama_decode_layer"]
#: Programs of one kernel. On an H100 the product needs tensor maps.
KERNELS = {"map": lambda x, y: x * y, "product": lambda x, y: x @ y}


def through_torch(name: str, device: str) -> list[list[page.Cell]]:
    problem = Problem(name, Setting("gpu" if device == "cuda" else "cpu", device, torch.bfloat16))
    torch.compiler.reset()
    build = functools.partial(torch.compile, problem.fn, fullgraph=True, dynamic=False)
    calls = {
        "frit": functools.partial(build(backend="frit", options={"strict": True}), *problem.args),
        "eager": functools.partial(problem.fn, *problem.args),
        "inductor": functools.partial(build(), *problem.args),
    }
    if device == "cuda":
        # As a module's parameters would, the weights stay in place, and are not copied.
        x, *weights = (each.clone() for each in problem.args)
        for weight in weights:
            torch._dynamo.mark_static_address(weight)
        calls["reduce-overhead"] = functools.partial(build(mode="reduce-overhead"), x, *weights)
    for call in calls.values():
        for _ in range(20):
            call()
        problem.check(call())
    times = timing.race({who: timing.per_call(call, device) for who, call in calls.items()}, device)
    return [[f"`{name}`", who, seconds * 1e6] for who, seconds in times.items()]


def on_host(call: timing.Call, device: str) -> timing.Sampler:
    """Samples the time to issue a call, in bursts too short to fill a device's queue."""
    repeats = 200

    def sample() -> float:
        timing.wall_seconds(call, device)
        start = time.perf_counter()
        for _ in range(repeats):
            call()
        return (time.perf_counter() - start) / repeats

    return sample


def through_c(name: str, device: str) -> list[list[page.Cell]]:
    side, dtype = (256, torch.bfloat16) if device == "cuda" else (4, torch.float32)
    x, y, result = torch.randn(3, side, side, device=device, dtype=dtype)
    module = frit.compile(trace(KERNELS[name], *map(programs.describe, (x, y))), device)
    function = module["main"]
    instance = function._instances.on(next(d for d in frit.devices() if d.backend == device))
    stream = torch.cuda.current_stream().cuda_stream if device == "cuda" else 0
    call = Call(name, stream, None)
    call.add_arguments(function.arguments, (x, y))
    call.add_result(function.results[0], result, defined=False)
    run = functools.partial(lib.fritRun, instance, call.pack(function._index))
    check(run())
    if len(function.kernels) != 1 or not relative_error(result, KERNELS[name](x, y)) <= 1e-2:
        sys.exit(f"{name}: expected the right result from one kernel")
    ways = {
        "nothing": functools.partial(lib.fritMemoryFree, None, None),
        "fritRun": run,
        "frit.Function": functools.partial(function, x, y),
    }
    times = timing.race({who: on_host(way, device) for who, way in ways.items()}, device)
    # A caller in C has neither Python's loop nor its way into the library.
    times["fritRun"] -= times.pop("nothing")
    return [[f"one {name}", who, seconds * 1e6] for who, seconds in times.items()]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.calls", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads")
    parser.add_argument("--target", choices=["cpu", "cuda"], default="cpu")
    options = parser.parse_args()
    os.environ["FRIT_CACHE_BYTES"] = "0"
    timing.keep_freed_memory()
    if options.target == "cpu":
        require_vectorised_inductor()
    rows = [row for name in KERNELS for row in through_c(name, options.target)]
    rows += [row for name in options.names or NAMES for row in through_torch(name, options.target)]
    page.print_table(["Program", "Called by", "µs a call"], rows)


if __name__ == "__main__":
    main()
