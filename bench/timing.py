"""Times contenders in one process, warm and in turn, and gives medians in seconds."""

import ctypes
import functools
import statistics
import time
from collections.abc import Callable, Mapping
from typing import TypeVar

import torch

Call = Callable[[], object]
Sampler = Callable[[], float]
Name = TypeVar("Name")

#: A CPU is often shared, and then one sample may take half as long again as the next.
ROUNDS = {"cpu": 21, "cuda": 7}
SAMPLE_SECONDS = {"cpu": 0.04, "cuda": 0.004}
#: A call this long needs no other before it to warm the caches.
SLOW_SECONDS = 0.1


def keep_freed_memory() -> None:
    """Makes malloc reuse its pages, since faults on a fresh output can cost more than a kernel."""
    m_trim_threshold, m_mmap_max = -1, -4
    libc = ctypes.CDLL(None)
    libc.mallopt(m_trim_threshold, -1)
    libc.mallopt(m_mmap_max, 0)


def wall_seconds(call: Call, device: str, repeats: int = 1) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        call()
    wait()
    return (time.perf_counter() - start) / repeats


def repeats_for(seconds: float, device: str) -> int:
    return max(1, min(100, round(SAMPLE_SECONDS[device] / max(seconds, 1e-9))))


def per_call(call: Call, device: str) -> Sampler:
    """Samples the time of a call from Python."""
    call()
    seconds = wall_seconds(call, device)
    repeats = repeats_for(seconds, device)

    def sample() -> float:
        if device == "cpu":
            time.sleep(0.02)  # The last contender's threads still spin.
        if seconds < SLOW_SECONDS:
            call()
        return wall_seconds(call, device, repeats)

    return sample


def graph_replay(call: Call) -> Sampler:
    """Samples the time that a call takes on a CUDA device, without the host's part."""
    graph, stream = torch.cuda.CUDAGraph(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        wall_seconds(call, "cuda")
        repeats = repeats_for(wall_seconds(call, "cuda"), "cuda")
        graph.capture_begin()
        for _ in range(repeats):
            call()
        graph.capture_end()

    def sample() -> float:
        start, end = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()
        start.record()
        graph.replay()
        end.record()
        end.synchronize()
        return float(start.elapsed_time(end)) / 1e3 / repeats

    return sample


def on_device(call: Call, device: str) -> Sampler:
    return graph_replay(call) if device == "cuda" else per_call(call, device)


def race(samplers: Mapping[Name, Sampler], device: str) -> dict[Name, float]:
    rounds = [{name: sample() for name, sample in samplers.items()} for _ in range(ROUNDS[device])]
    return {name: statistics.median(times[name] for times in rounds) for name in samplers}


@functools.cache
def copy_bandwidth(device: str) -> float:
    """Bytes read and written in a second, by the fastest of several copies larger than any cache.

    A graph's memcpy node, for one, is a fifth slower than a kernel.
    """
    source = torch.ones(1 << (28 if device == "cuda" else 26), device=device)
    copy = torch.empty_like(source)
    ways = {
        "memcpy": per_call(lambda: copy.copy_(source), device),
        "kernel": on_device(lambda: torch.neg(source, out=copy), device),
    }
    return 2 * source.nbytes / min(race(ways, device).values())
