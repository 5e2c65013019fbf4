"""Gives a program's results the strides in the graph's metadata, or an argument's place."""

import collections
import operator
from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

import torch
from torch import Tensor, fx
from torch.utils import _pytree as pytree

from frit.torch import _primitives as ops
from frit.torch._builder import Parameter
from frit.torch._importer import get_example, get_static_strides, get_tensors
from frit.torch._layouts import is_dense, lies_alike, order_axes, overlaps_itself
from frit.torch._symbols import Symbols
from frit.torch._value import Value


class Export(NamedTuple):
    result: Parameter
    #: Adds what the host must still do to the tensor that the program returns.
    finish: Callable[[fx.Node], fx.Node] = lambda node: node


def commit(destinations: Sequence[Tensor], results: Sequence[Tensor]) -> None:
    """Copies a program's last results to the inputs that it mutates, unless they are in place."""
    results = results[-len(destinations) :]
    if not all(map(operator.is_, destinations, results)):
        for destination, result in zip(destinations, results, strict=True):
            if result.data_ptr() != destination.data_ptr():
                destination.copy_(result)


def _restride(tensor: torch.Tensor, strides: list[int]) -> torch.Tensor:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def find_donors(sources: Sequence[object]) -> dict[fx.Node, int]:
    """The positions of the arguments whose elements no other argument, or element, shares."""
    tensors = {x: get_tensors(x) for x in sources if isinstance(x, fx.Node)}
    holders = collections.Counter(x.untyped_storage() for each in tensors.values() for x in each)
    return {
        source: position
        for position, source in enumerate(sources)
        if isinstance(source, fx.Node)
        and [holders[x.untyped_storage()] for x in tensors[source]] == [1]
        and not overlaps_itself(tensors[source][0])
    }


def _may_overwrite(node: fx.Node, made: Container[fx.Node]) -> bool:
    """Whether `node` changes a part of an earlier program's result, which nothing else reads."""
    if node.target is not torch.ops.aten.index_put.default:
        return False
    source, *others = pytree.tree_leaves(node.args)
    is_dead = source in made and len(source.users) == 1 and source not in others
    old, new = get_example(source), get_example(node)
    return is_dead and lies_alike(old, new) and is_dense(new, list(range(new.ndim)))


def export(
    node: fx.Node,
    value: Value,
    symbols: Symbols,
    made: Container[fx.Node],
    donors: Callable[[], dict[fx.Node, int]],
) -> Export:
    """`made` holds the results of earlier programs."""
    if node.target is torch.ops.aten.copy_.default or _may_overwrite(node, made):
        return Export(Parameter(value.node, replaces=donors().get(node.all_input_nodes[0])))

    example, natural = get_example(node), list(range(value.rank))
    row_major = Parameter(value.node)
    strides = get_static_strides(example)
    is_static = row_major.is_static and None not in strides
    if overlaps_itself(example) or (is_static and 0 in value.shape):
        return Export(row_major)
    if is_static:
        is_plain = strides == torch._prims_common.make_contiguous_strides_for(tuple(value.shape))
        return Export(Parameter(value.node, None if is_plain else strides))
    if is_dense(example, natural):
        return Export(row_major)

    # Only a result of static shape can declare strides. Another is stored with its axes permuted.
    order = order_axes(example)
    value.builder.location = f"%{node.name}"
    stored = ops.permute(value, order)

    def finish(result: fx.Node) -> fx.Node:
        result = result.graph.call_method("permute", (result, ops.invert(order)))
        if is_dense(example, order):
            return result
        wanted = [symbols.compute_size(each) for each in example.stride()]
        return result.graph.call_function(_restride, (result, wanted))

    return Export(Parameter(stored.node), finish)
