"""Times compiles through `torch.compile` with empty caches, and a deep BERT beside one layer."""

import argparse
import functools
import gc
import os
import resource
import tempfile
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import config as inductor_config

import frit
from bench import page, timing
from bench.measure import Problem, Setting, require_vectorised_inductor
from bench.workloads import FAMILY

NAMES = [name for name, family in FAMILY.items() if family in ("memory", "matrix", "layer")]
LAYERS = 12
Row = list[page.Cell]
Clock = Callable[[timing.Call, str], float]


def empty_caches(folder: str) -> None:
    """Frit's and the CUDA driver's stay empty, so that a compile can be repeated."""
    os.environ.update(
        FRIT_CACHE_BYTES="0",
        CUDA_CACHE_DISABLE="1",
        TORCHINDUCTOR_CACHE_DIR=f"{folder}/inductor",
        TRITON_CACHE_DIR=f"{folder}/triton",
    )


def processor_seconds(call: timing.Call, _device: str) -> float:
    """Of all threads, and of the compilers that the call starts and waits for."""

    def read() -> float:
        usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
        return sum(each.ru_utime + each.ru_stime for each in usages)

    start = read()
    call()
    return read() - start


def time_first_call(
    fn: Callable[..., Any], args: Sequence[torch.Tensor], backend: str, clock: Clock
) -> tuple[Callable[[], Any], float]:
    """What the first call takes beyond a later one."""
    torch.compiler.reset()
    compiled = torch.compile(fn, backend=backend, fullgraph=True, dynamic=False)
    call, device = functools.partial(compiled, *args), args[0].device.type
    gc.collect()
    first = clock(call, device)
    return call, first - clock(call, device)


def time_compiles(
    fn: Callable[..., Any],
    args: Sequence[torch.Tensor],
    inductor: bool,
    check: Callable[..., Any],
    clock: Clock,
) -> dict[str, float]:
    """The seconds of each backend, less those of PyTorch's own tracing."""

    def measure(backend: str) -> float:
        call, seconds = time_first_call(fn, args, backend, clock)
        check(call())
        return seconds

    rounds = [(measure("aot_eager"), measure("frit")) for _ in range(3)]
    tracing, first = map(min, zip(*rounds, strict=True))
    times = {"frit": first - tracing}
    return times | {"inductor": measure("inductor") - tracing} if inductor else times


def stack_layers(name: str, setting: Setting, count: int) -> Problem:
    """A BERT in which each layer has a copy of the weights."""
    problem = Problem(name, setting)
    layer, (x, keep, *weights) = problem.fn, problem.args

    def fn(x: torch.Tensor, keep: torch.Tensor, *given: torch.Tensor) -> torch.Tensor:
        for first in range(0, len(given), len(weights)):
            x = layer(x, keep, *given[first : first + len(weights)])
        return x

    problem.pose(fn, [x, keep, *(each.clone() for _ in range(count) for each in weights)])
    return problem


def measure_peak(call: timing.Call) -> int:
    """The most bytes that a call holds at once on a CUDA device, with its result."""
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    call()
    return torch.cuda.max_memory_allocated() - before


def time_compiler(problem: Problem, clock: Clock) -> float:
    """From the text that the backend writes to a module. No tracing blurs this."""
    sources: list[str] = []
    options: dict[str, Any] = {"on_compile": lambda source, _: sources.append(source)}
    torch.compiler.reset()
    torch.compile(problem.fn, backend="frit", dynamic=False, options=options)(*problem.args)
    (source,), device = sources, problem.setting.device
    return min(clock(lambda: frit.compile(source, device), device) for _ in range(5))


def compare_depths(setting: Setting, clock: Clock) -> list[Row]:
    # On a CPU, the noise in running a large one would drown the compile.
    name = "bert_layer" if setting.device == "cuda" else "bert_layer_small"
    rows: list[Row] = []
    for count in (1, LAYERS):
        bert = stack_layers(name, setting, count)
        whole = time_compiles(bert.fn, bert.args, False, bert.check, clock)["frit"]
        rows.append([f"BERT of {count}", whole * 1e3, None, None])
        rows.append(["of that, `frit.compile`", time_compiler(bert, clock) * 1e3, None, None])
    return rows


def compare_peaks(setting: Setting, inductor: bool) -> list[Row]:
    """Only on CUDA does one allocator serve every backend."""
    if setting.device != "cuda":
        return []
    bert, peaks = stack_layers("bert_layer", setting, LAYERS), {}
    for backend in ["frit", "inductor"][: 1 + inductor]:
        call, _ = time_first_call(bert.fn, bert.args, backend, timing.wall_seconds)
        bert.check(call())
        peaks[backend] = measure_peak(call) / 2**20
    return [[f"peak MiB of a BERT of {LAYERS}", peaks["frit"], peaks.get("inductor"), None]]


def compare(problem: Problem, inductor: bool, clock: Clock) -> Row:
    times = time_compiles(problem.fn, problem.args, inductor, problem.check, clock)
    own, peer = times["frit"] * 1e3, times["inductor"] * 1e3 if inductor else None
    # A time that is lost in the noise of the tracing gives no ratio.
    return [f"`{problem.name}`", own, peer, peer / own if peer and min(own, peer) > 0 else None]


def run(names: Sequence[str], setting: Setting, inductor: bool, clock: Clock) -> None:
    if inductor and setting.device == "cpu":
        require_vectorised_inductor()
    # Each backend's first compile in a process also imports and sets up what later ones reuse.
    x = torch.ones(64, 64, device=setting.device)
    time_compiles(lambda x: (x @ x).cos().sum(0), [x], inductor, lambda _: None, clock)

    rows = []
    for name in names:
        if name == "depth":
            rows += compare_depths(setting, clock)
        elif name == "peak":
            rows += compare_peaks(setting, inductor)
        else:
            rows.append(compare(Problem(name, setting), inductor, clock))
    page.print_table(["Compile (ms)", "Frit", "Inductor", "Speedup"], rows)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.compiling", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", help="workloads, or for the deep BERT 'depth' and 'peak'")
    add("--target", choices=["cpu", "cuda"], default="cpu")
    add("--inductor", action=argparse.BooleanOptionalAction, default=True, help="time it too")
    add("--processor-time", action="store_true", help="in place of the clock's, on a busy machine")
    options = parser.parse_args()
    clock: Clock = timing.wall_seconds
    if options.processor_time:
        # Its pool of processes would work unseen.
        inductor_config.compile_threads = 1
        clock = processor_seconds
    setting = Setting("gpu" if options.target == "cuda" else "cpu", options.target, torch.bfloat16)
    timing.keep_freed_memory()
    with tempfile.TemporaryDirectory() as folder:
        empty_caches(folder)
        run(options.names or [*NAMES, "depth", "peak"], setting, options.inductor, clock)


if __name__ == "__main__":
    main()
