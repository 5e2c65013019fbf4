"""Times the CPU's matrix work on one thread and on several."""

import argparse
import functools
import multiprocessing
import os
from concurrent.futures import ProcessPoolExecutor

import torch

import frit
from bench import page, timing
from bench.measure import Problem, Setting
from bench.workloads import FAMILY

NAMES = [name for name, family in FAMILY.items() if family == "matrix"] + ["bert_layer"]


def start(threads: int) -> None:
    os.environ["FRIT_NUM_THREADS"] = str(threads)
    timing.keep_freed_memory()


@functools.cache
def prepare(name: str) -> timing.Sampler:
    problem = Problem(name, Setting("cpu", "cpu", torch.bfloat16))
    call = functools.partial(frit.compile(problem.source)[name], *problem.args)
    problem.check(call())
    return timing.per_call(call, "cpu")


def sample(name: str) -> float:
    return prepare(name)()


def sample_in(process: ProcessPoolExecutor, name: str) -> float:
    return process.submit(sample, name).result()


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.threads", description=__doc__)
    parser.add_argument("names", nargs="*", help="workloads")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    # A process has one pool, so each count has a process. They take turns.
    spawn = multiprocessing.get_context("spawn")
    with (
        ProcessPoolExecutor(1, spawn, start, (1,)) as one,
        ProcessPoolExecutor(1, spawn, start, (options.threads,)) as many,
    ):
        rows: list[list[page.Cell]] = []
        for name in options.names or NAMES:
            samplers = {each: functools.partial(sample_in, each, name) for each in (one, many)}
            alone, shared = timing.race(samplers, "cpu").values()
            rows.append([f"`{name}`", alone * 1e6, shared * 1e6, alone / shared])
    page.print_table(["Workload (µs)", "1 thread", f"{options.threads} threads", "Speedup"], rows)


if __name__ == "__main__":
    main()
