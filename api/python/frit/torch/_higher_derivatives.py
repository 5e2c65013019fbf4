"""Keeps forward-mode and second derivatives from vanishing at the edge of a compiled graph."""

import contextlib
from collections.abc import Callable
from typing import Any
from unittest import mock

import torch
from torch import fx
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import GlobalStateSource
from torch._guards import Guard, TracingContext
from torch.autograd import forward_ad

from frit._tracking import has_tangent
from frit.torch._fallbacks import report
from frit.torch._graphs import walk
from frit.torch._importer import get_tensors
from frit.torch._options import Options

NO_DOUBLE_BACKWARD = (
    "torch.compile does not support double backward through a compiled graph;"
    " take the first derivative inside the compiled function, as with torch.func.grad"
)


def tracing_tangents(module: fx.GraphModule) -> contextlib.AbstractContextManager[Any]:
    """Dynamo's graph enters a dual level without telling `forward_ad`, which Frit's ops ask."""
    names = (getattr(node.target, "__name__", "") for node in walk(module))
    if "_enter_dual_level" in names:
        return mock.patch.object(forward_ad, "_current_level", 0)
    return contextlib.nullcontext()


def serve_tangents(
    module: fx.GraphModule, compiled: Callable[..., Any], options: Options
) -> Callable[..., Any]:
    """Runs the graph in eager when its inputs have tangents, which tracing does not see."""
    # With this guard, only the calls inside a dual level pay for the look at their inputs.
    if TracingContext.try_get():
        install_guard(Guard(GlobalStateSource(), GuardBuilder.DUAL_LEVEL))  # type: ignore[arg-type]
    if forward_ad._current_level < 0:
        return compiled
    first = next((node for node in module.graph.nodes if node.op.startswith("call")), None)

    def run(*inputs: Any) -> Any:
        if first is None or not any(map(has_tangent, inputs)):
            return compiled(*inputs)
        report(first, "this graph", "its inputs are dual tensors", options)
        return module(*inputs)

    return run


def refusing_double_backward(
    module: fx.GraphModule, backward: Callable[..., Any]
) -> Callable[..., Any]:
    """PyTorch refuses a second derivative only if a saved tensor requires a gradient.

    The intermediates that are saved require none, so their share would count as zero.
    """
    saved = [
        tensor
        for node in module.graph.find_nodes(op="placeholder")
        if "primals" not in node.name and "tangents" not in node.name
        for tensor in get_tensors(node)
    ]
    if not any(each.is_floating_point() or each.is_complex() for each in saved):
        return backward

    def run(arguments: list[Any]) -> Any:
        gradients = backward(arguments)
        return [*map(_refuse_backward, gradients)] if torch.is_grad_enabled() else gradients

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _refuse_backward(gradient: Any) -> Any:
    if not (torch.is_tensor(gradient) and (gradient.is_floating_point() or gradient.is_complex())):
        return gradient
    refuse = torch._C._functions.DelayedError(NO_DOUBLE_BACKWARD, 1)
    return refuse(gradient.detach().requires_grad_())
