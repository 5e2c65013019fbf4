"""Checks one workload against PyTorch, and then times it beside its peers."""

import functools
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch

import frit
from bench import programs, timing
from bench.report import Row
from bench.workloads import FAMILY, SIZES, WORKLOADS


def _bert_flops(batch: int, seq: int, heads: int, dim: int) -> float:
    return batch * seq * heads * dim * (24 * heads * dim + 4 * seq)


# Of the matrix products. Attention counts only the scores that its mask keeps.
FLOPS: dict[str, Callable[..., float]] = {
    "matmul_bias_gelu": lambda m, k, n: 2 * m * k * n,
    "lora_matmul": lambda m, k, rank: 2 * m * k * (k + 2 * rank),
    "causal_attention": lambda b, h, s, d: 4 * b * h * s * s * d / 2,
    "softcap_attention": lambda b, h, s, d: 4 * b * h * s * s * d * 3 / 8,
    "bert_layer": _bert_flops,
    "bert_layer_small": _bert_flops,
}


class Mismatch(Exception):
    """Frit's result is not PyTorch's."""


@dataclass(frozen=True)
class Setting:
    """What decides a workload's arguments. Targets that share one run in the same race."""

    size: str
    #: Where PyTorch holds the arguments and runs.
    device: str
    half: torch.dtype


def relative_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    return float((result.to(reference) - reference).abs().max() / reference.abs().max())


class Problem:
    """A workload's arguments, and what a right result is."""

    def __init__(self, name: str, setting: Setting) -> None:
        self.name, self.setting = name, setting
        self.fn, self.args = WORKLOADS[name](setting.size, setting.device, setting.half)
        self.source = programs.source(name, self.args)
        self.eager = self.fn(*self.args)
        self.bytes = sum(tensor.nbytes for tensor in (*self.args, self.eager))
        # A 16-bit result may be a few times as far from f32's as eager's own is.
        self.reference, self.tolerance = self.eager, 1e-4
        if self.eager.element_size() == 2:
            self.reference = self.fn(
                *(x.float() if x.is_floating_point() else x for x in self.args)
            )
            own = relative_error(self.eager, self.reference)
            self.tolerance = 3 * max(own, torch.finfo(self.eager.dtype).eps)

    def check(self, result: torch.Tensor) -> float:
        found, expected = (result.dtype, result.shape), (self.eager.dtype, self.eager.shape)
        if found != expected:
            raise Mismatch(f"expected {expected}, found {found}")
        error = relative_error(result, self.reference)
        if not error <= self.tolerance:
            raise Mismatch(f"the relative error is {error:.3g}, over {self.tolerance:.3g}")
        return error

    def row(self, target: str) -> Row:
        row = Row(self.name, FAMILY[self.name], target, programs.DTYPES[self.eager.dtype])
        if self.name in FLOPS:
            row.flops = FLOPS[self.name](*SIZES[self.name][self.setting.size])
        return row


def prepare(problem: Problem, row: Row, options: str, by_kernel: bool) -> dict[str, timing.Sampler]:
    """Compiles and checks Frit's program, and returns the ways to time it."""
    start = time.perf_counter()
    function = frit.compile(problem.source, row.target, pipeline_options=options)[problem.name]
    row.compile, row.kernels = time.perf_counter() - start, len(function.kernels)

    device, on_vulkan = problem.setting.device, row.target.startswith("vulkan")
    args: Sequence[Any] = problem.args
    if on_vulkan:
        args = [frit.Tensor(x.cpu(), "vulkan") for x in args]
    call = functools.partial(function, *args)
    row.error = problem.check(call().torch() if on_vulkan else call())

    if by_kernel:
        alone = function.time(*args).kernels
        row.kernel_times = {f"{k.name} ({k.schedule})": alone[k.name] for k in function.kernels}
    if on_vulkan:
        repeats = timing.repeats_for(function.time(*args, repeats=1).seconds, device)
        return {"frit": lambda: function.time(*args, repeats=repeats).seconds}
    if device == "cuda":
        return {"frit": timing.graph_replay(call), "frit_call": timing.per_call(call, device)}
    return {"frit": timing.per_call(call, device)}


def peers(problem: Problem, inductor: bool) -> dict[str, timing.Sampler]:
    contenders = {"eager": problem.fn}
    if inductor:
        torch.compiler.reset()
        contenders["inductor"] = torch.compile(problem.fn, dynamic=False)
    return {
        name: timing.on_device(functools.partial(fn, *problem.args), problem.setting.device)
        for name, fn in contenders.items()
    }


def measure(
    problem: Problem, targets: Sequence[str], options: str, inductor: bool, by_kernel: bool
) -> list[Row]:
    """A target that fails is reported in its row, and does not stop the others."""
    rows = [problem.row(target) for target in targets]
    samplers: dict[tuple[str, str], timing.Sampler] = {}
    for row in rows:
        try:
            own = prepare(problem, row, options, by_kernel)
            samplers |= {(row.target, name): sampler for name, sampler in own.items()}
        except (frit.Error, Mismatch) as failure:
            row.failure = str(failure)
    if samplers:
        samplers |= {("", name): sampler for name, sampler in peers(problem, inductor).items()}
        times = timing.race(samplers)
        for row in rows:
            row.floor = problem.bytes / timing.copy_bandwidth(problem.setting.device)
            row.times = {name: t for (owner, name), t in times.items() if owner in ("", row.target)}
    return rows
