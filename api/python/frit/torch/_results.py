"""Gives a program's results the strides in the graph's metadata, or an argument's place."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import fx

from frit.torch._importer import get_example, get_static_strides, get_tensors
from frit.torch._ir import ops
from frit.torch._ir.builder import Parameter
from frit.torch._ir.types import same
from frit.torch._ir.value import Value
from frit.torch._symbols import Symbols


class Export(NamedTuple):
    result: Parameter
    #: Adds what the host must still do to the tensor that the program returns.
    finish: Callable[[fx.Node], fx.Node] = lambda node: node


def commit(destination: torch.Tensor, result: torch.Tensor) -> torch.Tensor:
    """Completes the mutation of an input, unless the program has done it in place."""
    if result.data_ptr() != destination.data_ptr():
        destination.copy_(result)
    return destination


def _restride(tensor: torch.Tensor, strides: list[int]) -> torch.Tensor:
    return tensor.new_empty_strided(tensor.shape, strides).copy_(tensor)


def _order_axes(tensor: torch.Tensor) -> list[int]:
    """From the outermost in memory to the innermost."""
    strides = [each if isinstance(each, int) else each.node.hint for each in tensor.stride()]
    if None in strides:
        return list(range(tensor.ndim))
    return sorted(range(tensor.ndim), key=lambda a: (-strides[a], same(tensor.shape[a], 1)))


def _is_dense(tensor: torch.Tensor, order: list[int]) -> bool:
    span = 1
    for axis in reversed(order):
        size, stride = tensor.shape[axis], tensor.stride(axis)
        if not (same(stride, span) or same(size, 1)):
            return False
        span *= torch.sym_max(size, 1)
    return True


def _overlaps_itself(tensor: torch.Tensor) -> bool:
    """Whether the strides, as traced, may give two elements one address."""
    span = 1
    for axis in reversed(_order_axes(tensor)):
        size, stride = (
            each if isinstance(each, int) else each.node.hint or 0
            for each in (tensor.shape[axis], tensor.stride(axis))
        )
        if size > 1 and stride < span:
            return True
        span += stride * max(size - 1, 0)
    return False


def _find_donor(node: fx.Node, value: Value) -> int | None:
    """The position of the argument that `node` mutates, if no other argument shares its memory."""
    destination, sources = node.all_input_nodes[0], value.builder.sources
    storage = get_example(destination).untyped_storage()
    sharing = [
        source
        for source in sources
        if isinstance(source, fx.Node)
        and any(each.untyped_storage() is storage for each in get_tensors(source))
    ]
    if sharing != [destination] or _overlaps_itself(get_example(destination)):
        return None
    return sources.index(destination)


def export(node: fx.Node, value: Value, symbols: Symbols) -> Export:
    if node.target is torch.ops.aten.copy_.default:
        donor = _find_donor(node, value)
        return Export(Parameter(value.name, value.type, value.dtype, replaces=donor))

    example, natural = get_example(node), list(range(value.rank))
    row_major = Parameter(value.name, value.type, value.dtype)
    strides = get_static_strides(example)
    is_static = "?" not in value.type and None not in strides
    if _overlaps_itself(example) or (is_static and 0 in value.shape):
        return Export(row_major)
    if is_static:
        is_plain = strides == torch._prims_common.make_contiguous_strides_for(tuple(value.shape))
        return Export(Parameter(value.name, value.type, value.dtype, None if is_plain else strides))
    if _is_dense(example, natural):
        return Export(row_major)

    # Only a result of static shape can declare strides. Another is stored with its axes permuted.
    order = _order_axes(example)
    stored = ops.permute(value, order)

    def finish(result: fx.Node) -> fx.Node:
        result = result.graph.call_method("permute", (result, ops.invert(order)))
        if _is_dense(example, order):
            return result
        wanted = [symbols.compute_size(each) for each in example.stride()]
        return result.graph.call_function(_restride, (result, wanted))

    return Export(Parameter(stored.name, stored.type, stored.dtype), finish)
