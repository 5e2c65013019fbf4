"""Attention and its gradient, as `frit.torch._attention` captures them."""

from collections.abc import Sequence

import torch

import frit.torch._attention_ops  # noqa: F401
from frit._autograd import Derivative
from frit.torch._ir import gradients, ops
from frit.torch._ir.builder import Parameter
from frit.torch._ir.types import same
from frit.torch._ir.value import Operand, Value
from frit.torch._lowerings.registry import Result, lowers, spell_attribute


def _keep_causal(q: Value, k: Value) -> Value:
    """PyTorch aligns the first query and key, where `fused.attention` aligns the last."""
    shape = [q.shape[-2], k.shape[-2]]
    query, key = (ops.iota(q.builder, shape, axis, torch.int32) for axis in (0, 1))
    return key <= query


def _prepare(
    q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: Operand
) -> tuple[str, list[Value]]:
    """The op up to its types, with a `{}` for each operand; and the operands."""
    bias, keep = (None, mask) if mask is not None and mask.dtype == torch.bool else (mask, None)
    if causal and not same(q.shape[2], k.shape[2]):
        causal, keep = False, _keep_causal(q, k) if keep is None else keep & _keep_causal(q, k)
    head, operands = "fused.attention {}, {}, {}", [q, k, v]
    for keyword, given in (("bias", bias), ("mask", keep)):
        if given is not None:
            head += f" {keyword} {{}}"
            operands.append(given)
    if scale is not None:
        head += f" scale {spell_attribute(scale)}"
    return head + " causal" * causal, operands


@lowers("frit::attention.default")
def _attention(
    out: Result, q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: Operand
) -> Value:
    head, operands = _prepare(q, k, v, mask, causal, scale)
    return ops.create(head.format(*(x.name for x in operands)), operands, out.dtype, out.shape)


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
    head, operands = _prepare(q, k, v, mask, causal, scale)

    def spell(given: Sequence[Parameter], results: Sequence[str]) -> str:
        types = ", ".join(x.type for x in given)
        return f"{head.format(*(x.name for x in given))} : ({types}) -> {results[0]}"

    names = gradients.differentiate(
        spell, operands, [grad.type], [Derivative(True, tuple(range(count)))], [grad]
    )
    return [
        Value(grad.builder, name, x.dtype, x.shape)
        for name, x in zip(names, operands, strict=False)
    ]
