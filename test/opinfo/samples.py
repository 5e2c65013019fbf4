"""The runs, and the samples that each draws from PyTorch's tables."""

import copy
import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import nn
from torch.testing._internal import common_methods_invocations as suite
from torch.testing._internal.common_modules import module_db
from torch.utils import _pytree as pytree

from harness.backend import duplicate


@dataclass(frozen=True)
class Run:
    meaning: str
    #: How many of an entry's samples it takes by default.
    samples: int = 2
    dtype: torch.dtype = torch.float32
    gradients: bool = False
    dynamic: bool = False
    in_place: bool = False
    modules: bool = False


RUNS = {
    "float32": Run("Outputs, and the arguments afterwards", samples=8),
    "bfloat16": Run("The same in bfloat16", dtype=torch.bfloat16),
    "float16": Run("The same in float16", dtype=torch.float16),
    "int64": Run("The same in int64", dtype=torch.int64),
    "bool": Run("The same in bool", dtype=torch.bool),
    "gradients": Run("Gradients too", gradients=True),
    "dynamic": Run("With `dynamic=True`, and a second call at twice the extents", dynamic=True),
    "in-place": Run("Each op's variant that overwrites its first argument", in_place=True),
    "modules": Run(
        "`module_db` in training: outputs, all gradients and buffers", gradients=True, modules=True
    ),
}

# Dynamo cannot trace the suite's way to seed an op, and `observe` has its own.
suite.wrapper_set_seed = lambda op, *arguments, **named: op(*arguments, **named)


class Sample(NamedTuple):
    arguments: tuple[Any, ...]
    named: dict[str, Any]

    def flatten(self):
        return pytree.tree_flatten(self, lambda x: isinstance(x, torch.Size))

    def map(self, change):
        """The sample with `change` applied to a copy of each tensor and module."""

        def convert(x):
            if isinstance(x, nn.Module):
                return copy.deepcopy(x)._apply(change)
            if not torch.is_tensor(x) or x.layout != torch.strided:
                return x
            return change(duplicate(x, x.device).detach()).requires_grad_(x.requires_grad)

        leaves, structure = self.flatten()
        return structure.unflatten(map(convert, leaves))

    def get_tensors(self):
        tensors = []
        for x in self.flatten()[0]:
            if isinstance(x, nn.Module):
                tensors += [*x.parameters(), *x.buffers()]
            elif torch.is_tensor(x):
                tensors.append(x)
        return tensors

    def __str__(self):
        return str(pytree.tree_map_only(torch.Tensor, lambda x: list(x.shape), tuple(self)))


@functools.cache
def get_entries(modules: bool) -> dict[str, Any]:
    if modules:
        return {each.name: each for each in module_db}
    return {
        ".".join(filter(None, [each.name, each.variant_test_name])): each for each in suite.op_db
    }


def _call_module(module, /, *arguments, **named):
    return module(*arguments, **named)


def get_function(entry, run: Run) -> Callable[..., Any] | None:
    if run.modules:
        return _call_module
    op = entry.get_inplace() if run.in_place else entry.get_op()
    if op and entry.name.endswith(("_efficient_attention_forward", "_flash_attention_forward")):
        # The later results are seeds for the backward op, which hold no defined value.
        return lambda *arguments, **named: op(*arguments, **named)[:2]
    return op


def _list_module_samples(entry, run, device):
    for each in entry.module_inputs_func(entry, device, run.dtype, True, training=True):
        made, called = each.constructor_input, each.forward_input
        module = entry.module_cls(*made.args, **made.kwargs).to(device, run.dtype).train()
        if isinstance(module, nn.modules.lazy.LazyModuleMixin):
            module(*called.args, **called.kwargs)
        yield Sample((module, *called.args), called.kwargs)


def _list_op_samples(entry, run, device):
    if entry.supports_dtype(run.dtype, device) and (entry.supports_autograd or not run.gradients):
        for each in entry.sample_inputs(device, run.dtype, requires_grad=run.gradients):
            if not (run.in_place and each.broadcasts_input):
                yield Sample((each.input, *each.args), each.kwargs)


def choose_samples(entry, run: Run, device: str, count: int) -> list[Sample]:
    """Up to `count` samples, evenly spread, or all if that is 0."""
    torch.manual_seed(0)
    samples = list((_list_module_samples if run.modules else _list_op_samples)(entry, run, device))
    if not 0 < count < len(samples):
        return samples
    if run is RUNS["float32"]:
        return [samples[i * (len(samples) - 1) // max(count - 1, 1)] for i in range(count)]
    # The other runs take few, so they prefer those with some elements, and each starts elsewhere.
    filled = [each for each in samples if any(x.numel() > 1 for x in each.get_tensors()[:1])]
    samples = filled if len(filled) >= count else samples
    phase = list(RUNS.values()).index(run) / len(RUNS)
    return [samples[int((i + phase) * len(samples) / count)] for i in range(count)]


def widen(sample: Sample) -> Sample:
    """In float64, both its tensors and the types that it names."""
    leaves, structure = sample.map(lambda x: x.double() if x.is_floating_point() else x).flatten()
    is_float = [isinstance(x, torch.dtype) and x.is_floating_point for x in leaves]
    return structure.unflatten(
        torch.double if y else x for x, y in zip(leaves, is_float, strict=True)
    )


def enlarge(sample: Sample) -> Sample:
    """Twice the extents above 1. Repeating the elements keeps them in the op's domain."""

    def double(x):
        y = x.repeat([min(size, 2) for size in x.shape])
        if x.ndim == 1 and not x.is_complex() and x.equal(x.sort().values):
            return y.sort().values  # Offsets and boundaries must stay in order.
        return y.flatten()[torch.randperm(y.numel())].view(y.shape) if y.is_floating_point() else y

    return sample.map(double)


def spoil(sample: Sample):
    """Yields copies of the sample in which one element is extreme, each with a description."""
    for position, x in enumerate(sample.get_tensors()[:3]):
        if x.numel() == 0 or x.dtype == torch.bool or x.layout != torch.strided:
            continue
        values = (
            (torch.nan, torch.inf, torch.finfo(x.dtype).max / 2)
            if x.is_floating_point()
            else (0, -2, 100)
        )
        for value in values:
            spoilt = sample.map(lambda x: x)
            spoilt.get_tensors()[position].data[(0,) * x.ndim] = torch.tensor(value).to(x.dtype)
            yield f"{value:.2g} in tensor {position}", spoilt
