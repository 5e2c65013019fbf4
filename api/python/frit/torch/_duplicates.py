"""Merges the equal ops of a joint graph, so that one saved tensor serves all their readers.

PyTorch's own pass would merge calls of most random ops and of ops with effects, and takes -0.0 for
0.0. It also imports all of Inductor, which takes longer than the rest of a small first step.
"""

import operator
from collections.abc import Hashable

import torch
from torch import fx
from torch._ops import OpOverload
from torch.utils import _pytree as pytree

from frit.torch._effects import has_effect
from frit.torch._importer import get_example, get_tensors

_PURE_LIBRARIES = ("aten", "prims", "frit")


def _writes(node: fx.Node) -> bool:
    return isinstance(node.target, OpOverload) and node.target._schema.is_mutable


def _is_repeatable(node: fx.Node) -> bool:
    """Whether equal operands give an equal result. A size from data gets a new symbol each time."""
    if node.op != "call_function" or has_effect(node) or node.meta.get("unbacked_bindings"):
        return False
    if isinstance(op := node.target, OpOverload):
        is_random = torch.Tag.nondeterministic_seeded in op.tags
        return op.namespace in _PURE_LIBRARIES and not (is_random or "empty" in op._opname)
    return op is operator.getitem or isinstance(get_example(node), torch.SymInt)


def _list_storages(node: fx.Node) -> list[torch.UntypedStorage]:
    return [each.untyped_storage() for each in get_tensors(node) if each.layout == torch.strided]


def _describe(node: fx.Node) -> Hashable:
    """As text, 1 differs from 1.0 and True. The annotations say on which stream it runs."""
    leaves, structure = pytree.tree_flatten((node.args, node.kwargs))
    operands = tuple(each if isinstance(each, fx.Node) else repr(each) for each in leaves)
    return node.target, operands, str(structure), repr(node.meta.get("custom"))


def merge_duplicates(graph: fx.Graph) -> None:
    """A tensor that is returned stays apart, as the caller may write it."""
    kept = {x for node in graph.output_node().all_input_nodes for x in _list_storages(node)}
    first: dict[Hashable, fx.Node] = {}
    for node in [*graph.nodes]:
        if _writes(node):
            first.clear()
        elif _is_repeatable(node) and kept.isdisjoint(_list_storages(node)):
            original = first.setdefault(_describe(node), node)
            if original is not node:
                node.replace_all_uses_with(original)
                graph.erase_node(node)
