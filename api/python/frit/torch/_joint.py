"""Rewrites the joint graph of both passes, where autograd's rules leave needless work."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch
from torch import fx
from torch._prims_common import make_contiguous_strides_for

from frit.torch._importer import get_example, is_view
from frit.torch._layouts import lies_alike
from frit.torch._nodes import insert
from frit.torch._types import known

aten = torch.ops.aten


def _forget_detach(graph: fx.Graph, node: fx.Node) -> None:
    """Autograd detaches each result that it saves, and the partitioner recomputes no `detach`."""
    if all(user.op == "call_function" for user in node.users):
        node.target = aten.alias.default


def _sum_one_hot(graph: fx.Graph, node: fx.Node) -> None:
    """The gradient of a cross-entropy sums rows that have one element each, which is at hand."""
    arguments: Any = (*node.args, None, False)
    source, axes, keeps_axes = arguments[:3]
    casts = []
    while _calls(source, aten._to_copy.default):
        casts.append(source.kwargs)
        source = source.args[0]
    if not _calls(source, torch.ops.frit.one_hot.default) or node.kwargs or not keeps_axes:
        return
    total, _, _, axis = source.args
    rank = get_example(source).ndim
    is_float = all(get_example(each).is_floating_point() for each in (node, source))
    if is_float and [each % rank for each in axes or ()] == [axis]:
        for settings in reversed(casts):
            total = insert(graph, node, aten._to_copy.default, total, **settings)
        node.replace_all_uses_with(total)


def _add_into_table(graph: fx.Graph, node: fx.Node) -> None:
    """A tied embedding's gradient changes few rows of the other gradient of its table."""
    if node.kwargs or not all(isinstance(each, fx.Node) for each in node.args):
        return
    operands: Any = node.args
    for dense, sparse in (operands, operands[::-1]):
        if not _calls(sparse, aten.embedding_dense_backward.default) or len(sparse.users) > 1:
            continue
        rows, index, _, padding, by_frequency = sparse.args
        examples = [get_example(each) for each in (node, dense, sparse)]
        if by_frequency or not isinstance(padding, int) or not lies_alike(*examples):
            continue
        if padding != -1:
            is_padding = insert(graph, node, aten.eq.Scalar, index, padding)
            is_padding = insert(graph, node, aten.unsqueeze.default, is_padding, -1)
            zero = insert(graph, node, aten.full_like.default, rows, 0)
            rows = insert(graph, node, aten.where.self, is_padding, zero, rows)
        node.target, node.args = aten.index_put.default, (_skip_views(dense), [index], rows, True)
        return


def _forget_input(graph: fx.Graph, node: fx.Node) -> None:
    """A pool's gradient takes the pool's input, but needs only its shape."""
    arguments: Any = node.args
    x = get_example(arguments[1])
    if all(isinstance(size, int) for size in x.shape):
        like = dict(dtype=x.dtype, device=x.device)
        node.update_arg(1, insert(graph, node, aten.full.default, [*x.shape], 0, **like))


def _fill_anew(graph: fx.Graph, node: fx.Node) -> None:
    """A gradient that starts as zeros like an input would have the input or the zeros saved."""
    x = get_example(node)
    is_static = x.layout == torch.strided and all(isinstance(size, int) for size in x.shape)
    if is_static and x.stride() == make_contiguous_strides_for(x.shape):
        node.target, node.args = aten.full.default, ([*x.shape], node.args[1])
        node.kwargs = dict(dtype=x.dtype, device=x.device)


def _narrow_positions(rank: int, graph: fx.Graph, node: fx.Node) -> None:
    """The positions that a max pool chose are saved in as few bits as hold them."""
    arguments: Any = node.args
    chosen, count = arguments[-1], math.prod(get_example(arguments[1]).shape[-rank:])
    if fitting := [x for x in (torch.int16, torch.int32) if known(count <= torch.iinfo(x).max)]:
        with graph.inserting_after(chosen):
            narrow = insert(graph, chosen, aten._to_copy.default, chosen, dtype=fitting[0])
        wide = insert(graph, node, aten._to_copy.default, narrow, dtype=torch.int64)
        node.update_arg(len(arguments) - 1, wide)
    _forget_input(graph, node)


def _skip_views(node: fx.Node) -> fx.Node:
    """The earliest node that is the same tensor, such as `x` for `x.t().t()`."""
    found = source = node
    while source.target in (aten.permute.default, aten.alias.default) and is_view(source):
        source = source.all_input_nodes[0]
        if lies_alike(get_example(source), get_example(node)):
            found = source
    return found


def _calls(node: Any, op: Any) -> bool:
    return isinstance(node, fx.Node) and node.target is op


_RULES: dict[Any, Callable[[fx.Graph, Any], None]] = {
    aten.add.Tensor: _add_into_table,
    aten.avg_pool2d_backward.default: _forget_input,
    aten.avg_pool3d_backward.default: _forget_input,
    aten.max_pool2d_with_indices_backward.default: functools.partial(_narrow_positions, 2),
    aten.max_pool3d_with_indices_backward.default: functools.partial(_narrow_positions, 3),
    aten.detach.default: _forget_detach,
    aten.full_like.default: _fill_anew,
    aten.sum.dim_IntList: _sum_one_hot,
}


def simplify(graph: fx.Graph) -> None:
    for node in list(graph.nodes):
        if node.op == "call_function" and (rule := _RULES.get(node.target)):
            with graph.inserting_before(node):
                rule(graph, node)
    graph.eliminate_dead_code()
