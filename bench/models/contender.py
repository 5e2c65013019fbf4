"""One model under one compiler, in a process of its own.

So each first step starts from empty caches and pays for its own imports, and each peak of memory
is that of one contender.
"""

import functools
import multiprocessing
import os
import tempfile
from concurrent.futures import Future, ProcessPoolExecutor
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

import frit.torch  # noqa: F401 (registers the backend)
from bench import timing
from bench.models.catalog import MODELS, Compile, Model, Step

_CACHES = ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR", "FRIT_CACHE_DIR", "CUDA_CACHE_PATH")
#: Of a larger result, about this many elements are compared.
_MOST_COMPARED = 1 << 22
#: A sample takes about this long, and at least one step.
_SAMPLE_SECONDS = 0.15


@dataclass
class FirstStep:
    seconds: float
    results: list[np.ndarray]
    is_random: bool
    floor_bytes: int | None = None


@dataclass
class Sample:
    seconds: float
    #: Known on CUDA only.
    peak_bytes: int | None


def _get_compile(who: str, model: Model) -> Compile:
    if who == "eager":
        return None
    mode = "reduce-overhead" if who == "inductor" and model.needs_graphs else None
    return functools.partial(torch.compile, backend=who, dynamic=False, mode=mode)


class _Worker:
    """The state of the contender's process."""

    device: str
    step: Step
    #: Eager gives its memory back after each turn, as it takes the most.
    is_eager: bool

    @classmethod
    def start(cls, name: str, who: str, device: str, folder: str) -> FirstStep:
        os.environ.update({each: os.path.join(folder, each) for each in _CACHES})
        timing.keep_freed_memory()
        torch.manual_seed(0)
        with torch.device(device):
            model = MODELS[name](device == "cuda")
        if model.specialise and who != "frit":
            model.specialise()
        cls.device, cls.is_eager = device, who == "eager"
        cls.step = model.make_step(_get_compile(who, model))
        results: list[torch.Tensor] = []
        seconds = timing.wall_seconds(lambda: results.extend(cls.step()), device)
        flat = [each.detach().flatten() for each in results]
        kept = [x[:: len(x) // _MOST_COMPARED | 1].float().cpu().numpy().copy() for x in flat]
        del results[:], flat
        cls._end_turn()
        return FirstStep(seconds, kept, model.is_random, model.floor_bytes)

    @classmethod
    def sample(cls) -> Sample:
        on_gpu = cls.device == "cuda"
        timing.wall_seconds(cls.step, cls.device, 4 if on_gpu else 1)
        if on_gpu:
            torch.cuda.reset_peak_memory_stats()
        repeats = max(1, int(_SAMPLE_SECONDS / timing.wall_seconds(cls.step, cls.device)))
        seconds = timing.wall_seconds(cls.step, cls.device, repeats)
        peak = torch.cuda.max_memory_allocated() if on_gpu else None
        cls._end_turn()
        return Sample(seconds, peak)

    @classmethod
    def _end_turn(cls) -> None:
        if cls.is_eager and cls.device == "cuda":
            torch.cuda.empty_cache()


class Contender:
    """`who` is "eager", or a backend of `torch.compile`. It starts on its first step at once."""

    def __init__(self, name: str, who: str, device: str) -> None:
        self._folder = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        self._process = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
        self.first_step: Future[FirstStep] = self._process.submit(
            _Worker.start, name, who, device, self._folder.name
        )

    def sample(self) -> Sample:
        return self._process.submit(_Worker.sample).result()

    def __enter__(self) -> "Contender":
        return self

    def __exit__(self, *_: Any) -> None:
        self._process.shutdown()
        self._folder.cleanup()
