"""Checks one workload against PyTorch, and then times it beside its peers."""

import functools
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._dynamo.exc import BackendCompilerFailed

import frit
import frit.torch
from bench import programs, timing
from bench.report import Row
from bench.specialists import SPECIALISTS
from bench.workloads import FAMILY, IN_PLACE, SIZES, WORKLOADS


def _bert_flops(batch: int, seq: int, heads: int, dim: int) -> float:
    return batch * seq * heads * dim * (24 * heads * dim + 4 * seq)


def _conv_flops(batch: int, channels: int, side: int) -> float:
    return 18 * batch * (channels * side) ** 2


# Of the matrix products. Attention counts only the scores that its mask keeps.
FLOPS: dict[str, Callable[..., float]] = {
    "matmul_bias_gelu": lambda m, k, n: 2 * m * k * n,
    "lora_matmul": lambda m, k, rank: 2 * m * k * (k + 2 * rank),
    "causal_attention": lambda b, h, s, d: 4 * b * h * s * s * d / 2,
    "softcap_attention": lambda b, h, s, d: 4 * b * h * s * s * d * 3 / 8,
    "bert_layer": _bert_flops,
    "bert_layer_small": _bert_flops,
    "conv3x3": _conv_flops,
    "conv3x3_nhwc": _conv_flops,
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


def require_vectorised_inductor() -> None:
    """Inductor falls back to scalar code without a word, and is then no fair peer."""
    from torch._inductor.cpu_vec_isa import pick_vec_isa

    if not pick_vec_isa():
        sys.exit("bench: Inductor finds no vector instruction set on this CPU")


def relative_error(result: torch.Tensor, reference: torch.Tensor) -> float:
    return float((result.to(reference) - reference).abs().max() / reference.abs().max())


class Problem:
    """A workload's arguments, and what a right result is."""

    def __init__(self, name: str, setting: Setting) -> None:
        self.name, self.setting = name, setting
        self.pose(*WORKLOADS[name](setting.size, setting.device, setting.half))

    def pose(self, fn: Callable[..., Any], args: Sequence[torch.Tensor]) -> None:
        self.fn, self.args = fn, tuple(args)
        self.eager = self.fn(*self.fresh_args())
        moved = self.args[1:2] * 2 if self.name in IN_PLACE else (*self.args, self.eager)
        self.bytes = sum(tensor.nbytes for tensor in moved)
        # A 16-bit result may be a few times as far from f32's as eager's own is.
        self.reference, self.tolerance = self.eager, 1e-4
        if self.eager.element_size() == 2:
            self.reference = self.fn(
                *(x.float() if x.is_floating_point() else x for x in self.args)
            )
            own = relative_error(self.eager, self.reference)
            self.tolerance = 3 * max(own, torch.finfo(self.eager.dtype).eps)

    @property
    def source(self) -> str:
        return programs.source(self.name, self.args)

    def fresh_args(self) -> tuple[torch.Tensor, ...]:
        """The arguments, with a copy of one that is written to."""
        return (self.args[0].clone(), *self.args[1:]) if self.name in IN_PLACE else self.args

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
    module = frit.compile(problem.source, row.target, pipeline_options=options)
    row.compile, row.kernels = time.perf_counter() - start, len(module.kernels)
    function = module[problem.name]

    device, on_vulkan = problem.setting.device, row.target.startswith("vulkan")
    args: Sequence[Any] = problem.fresh_args()
    if on_vulkan:
        args = [frit.Tensor(x.cpu(), "vulkan") for x in args]
    call = functools.partial(function, *args)
    row.error = problem.check(call().torch() if on_vulkan else call())
    row.workspace = function.workspace_bytes(*args)

    if by_kernel:
        alone = function.time(*args).kernels
        row.kernel_times = {f"{k.name} ({k.schedule})": alone[k.name] for k in function.kernels}
    if on_vulkan:
        repeats = timing.repeats_for(function.time(*args, repeats=1).seconds, device)
        return {"frit": lambda: function.time(*args, repeats=repeats).seconds}
    if device == "cuda":
        return {"frit": timing.graph_replay(call), "frit_call": timing.per_call(call, device)}
    return {"frit": timing.per_call(call, device)}


def prepare_in_torch(problem: Problem, row: Row) -> dict[str, timing.Sampler]:
    """As `prepare`, but the workload itself goes through `torch.compile`."""
    fn = getattr(frit.torch, problem.name) if row.family == "scan" else problem.fn
    sources: list[str] = []
    options: dict[str, Any] = {"strict": True, "on_compile": lambda text, _: sources.append(text)}
    compiled = torch.compile(fn, backend="frit", fullgraph=True, dynamic=False, options=options)
    call, device = functools.partial(compiled, *problem.args), problem.setting.device
    row.error = problem.check(call())

    # PyTorch's tracing would swamp the compile in the first call, so it is repeated alone.
    start = time.perf_counter()
    row.kernels = sum(len(frit.compile(source, device).kernels) for source in sources)
    row.compile = time.perf_counter() - start

    if device == "cuda":
        return {"frit": timing.graph_replay(call), "frit_call": timing.per_call(call, device)}
    return {"frit": timing.per_call(call, device)}


def peers(problem: Problem, inductor: bool) -> dict[str, timing.Sampler]:
    device, found = problem.setting.device, {}
    if FAMILY[problem.name] == "scan":
        # Eager's loop is too long to capture or to trace, so it is timed by the call.
        found["eager"] = timing.per_call(functools.partial(problem.fn, *problem.args), device)
    else:
        contenders = {"eager": problem.fn}
        if inductor:
            contenders["inductor"] = torch.compile(problem.fn, dynamic=False)
        for name, fn in contenders.items():
            found[name] = timing.on_device(functools.partial(fn, *problem.fresh_args()), device)
    if device == "cuda" and problem.name in SPECIALISTS:
        for name, call in SPECIALISTS[problem.name](*problem.args).items():
            problem.check(call())
            found[name] = timing.graph_replay(call)
    return found


def get_route(route: str, target: str) -> str:
    """PyTorch keeps no tensors on Vulkan, so there the backend would be timed on its copies."""
    return route if target in ("cpu", "cuda") else "mlir"


def measure(
    problem: Problem,
    targets: Sequence[str],
    route: str,
    options: str,
    inductor: bool,
    by_kernel: bool,
) -> list[Row]:
    """A target that fails is reported in its row, and does not stop the others."""
    torch.compiler.reset()
    rows = [problem.row(target) for target in targets]
    samplers: dict[tuple[str, str], timing.Sampler] = {}
    for row in rows:
        try:
            if get_route(route, row.target) == "torch" and row.family != "extra":
                own = prepare_in_torch(problem, row)
            else:
                own = prepare(problem, row, options, by_kernel)
            samplers |= {(row.target, name): sampler for name, sampler in own.items()}
        except (frit.Error, BackendCompilerFailed, Mismatch) as failure:
            row.failure = str(failure)
    if samplers:
        samplers |= {("", name): sampler for name, sampler in peers(problem, inductor).items()}
        times = timing.race(samplers, problem.setting.device)
        for row in rows:
            row.floor = problem.bytes / timing.copy_bandwidth(problem.setting.device)
            row.times = {name: t for (owner, name), t in times.items() if owner in ("", row.target)}
    return rows
