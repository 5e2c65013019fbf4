"""Keeps `as_strided` right on a tensor that is only part of its storage.

Before a backend sees a graph, PyTorch replaces each write by an op that makes a
new tensor, with a storage of its own. An `as_strided` that follows counts its
offset and strides in that storage, and so finds other elements than in eager.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._guards import TracingContext
from torch._prims_common import is_non_overlapping_and_dense_or_false

from frit.torch._fallbacks import report
from frit.torch._options import Options
from frit.torch._types import guarded


def _fills_storage(x: torch.Tensor) -> bool:
    has_all = guarded(x.untyped_storage().nbytes() == x.numel() * x.itemsize)
    return has_all and is_non_overlapping_and_dense_or_false(x)


def _get_storage(node: fx.Node) -> Any:
    x = node.meta.get("example_value")
    return x.untyped_storage() if torch.is_tensor(x) and x.layout == torch.strided else None


def _name(node: fx.Node) -> str:
    """The function or the method that the node applies to a tensor."""
    if not node.op.startswith("call") or not node.all_input_nodes:
        return ""
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _find_owners(views: list[fx.Node], nodes: list[fx.Node]) -> list[fx.Node]:
    """The inputs and the `_scatter` ops whose storages the views read or write."""
    storages = [_get_storage(view.all_input_nodes[0]) for view in views]
    owners = []
    for node in reversed(nodes):
        if (storage := _get_storage(node)) is None or not any(storage is each for each in storages):
            continue
        if _name(node).endswith("_scatter"):
            # The result is a copy of the operand's whole storage.
            storages.append(_get_storage(node.all_input_nodes[0]))
            owners.append(node)
        elif node.op == "placeholder":
            owners.append(node)
    return owners


def keep_storage(module: fx.GraphModule, compiled: Callable[..., Any], options: Options) -> Any:
    """Has PyTorch run those calls of Dynamo's graph in which `compiled` would go astray."""
    graphs = [each.graph for each in module.modules() if isinstance(each, fx.GraphModule)]
    nodes = [node for graph in graphs for node in graph.nodes]
    if not (views := [node for node in nodes if _name(node).startswith("as_strided")]):
        return compiled
    owners = _find_owners(views, nodes)
    inputs = module.graph.find_nodes(op="placeholder")
    positions = [inputs.index(node) for node in owners if node in inputs]
    metadata = TracingContext.get().fw_metadata if positions else None
    writes = metadata is not None and any(each.mutates_data for each in metadata.input_info)
    if not writes and all(node.op == "placeholder" for node in owners):
        return compiled
    is_traced_right = all(_fills_storage(node.meta["example_value"]) for node in owners)

    def run(*arguments: Any) -> Any:
        if is_traced_right and all(_fills_storage(arguments[i]) for i in positions):
            return compiled(*arguments)
        reason = "its operand is only part of a storage that the graph writes"
        report(views[0], "the graph around as_strided", reason, options)
        return module(*arguments)

    return run
