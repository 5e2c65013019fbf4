"""Attention and its gradient, as `frit.torch._attention` captures them."""

from typing import Any

import torch

import frit.ops
import frit.torch._attention_ops
from frit._graph import Node
from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers, require_constant
from frit.torch._types import same
from frit.torch._value import Operand, Value


def _keep_causal(q: Value, k: Value) -> Value:
    """PyTorch aligns the first query and key, where `fused.attention` aligns the last."""
    shape = [q.shape[-2], k.shape[-2]]
    query, key = (ops.iota(q.builder, shape, axis, torch.int32) for axis in (0, 1))
    return key <= query


def _prepare(
    q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: Operand
) -> dict[str, Any]:
    """What the graph's op takes. The tensors that may have a gradient come first."""
    q.builder.fixed_sizes += [q.shape[-1], v.shape[-1]]
    bias, keep = (None, mask) if mask is not None and mask.dtype == torch.bool else (mask, None)
    if causal and not same(q.shape[2], k.shape[2]):
        causal, keep = False, _keep_causal(q, k) if keep is None else keep & _keep_causal(q, k)
    tensors = dict(query=q, key=k, value=v, bias=bias, mask=keep)
    given = {name: x.node for name, x in tensors.items() if x is not None}
    return dict(given, causal=causal, scale=None if scale is None else require_constant(scale))


@lowers("frit::attention.default")
def _attention(
    out: Result, q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: Operand
) -> Value:
    return Value(frit.ops.attention(**_prepare(q, k, v, mask, causal, scale)), out.shape)


@lowers("frit::attention_backward.default")
def _attention_backward(
    out: Result,
    grad: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    causal: bool,
    scale: Operand,
    count: int,
) -> list[Value]:
    given = _prepare(q, k, v, mask, causal, scale)
    names = [*given][:count]

    def attend(*primals: Node) -> Any:
        return frit.ops.attention(**given | dict(zip(names, primals, strict=True)))

    gradients = frit.ops.vjp(attend, [given[name] for name in names], [grad.node])
    return [Value(each, out[i].shape) for i, each in enumerate(gradients)]
