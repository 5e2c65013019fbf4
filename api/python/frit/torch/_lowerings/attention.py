"""Attention and its gradient, as `frit.torch._attention` captures them."""

import math

import torch

import frit.torch._attention  # noqa: F401
from frit.torch._ir import ops
from frit.torch._ir.types import same, widen
from frit.torch._ir.value import Operand, Value, apply, call, expand, scalar, where
from frit.torch._lowerings.registry import Result, lowers, spell_attribute


def _keep_causal(q: Value, k: Value) -> Value:
    """PyTorch aligns the first query and key, where `fused.attention` aligns the last."""
    shape = [q.shape[-2], k.shape[-2]]
    query, key = (ops.iota(q.builder, shape, axis, torch.int32) for axis in (0, 1))
    return key <= query


def _split_mask(mask: Value | None) -> tuple[Value | None, Value | None]:
    """What is added to the scores, and what says which keys are kept."""
    return (None, mask) if mask is not None and mask.dtype == torch.bool else (mask, None)


@lowers("frit::attention.default")
def _attention(
    out: Result, q: Value, k: Value, v: Value, mask: Value | None, causal: bool, scale: Operand
) -> Value:
    bias, keep = _split_mask(mask)
    if causal and not same(q.shape[2], k.shape[2]):
        causal, keep = False, _keep_causal(q, k) if keep is None else keep & _keep_causal(q, k)
    head, operands = f"fused.attention {q.name}, {k.name}, {v.name}", [q, k, v]
    for keyword, given in (("bias", bias), ("mask", keep)):
        if given is not None:
            head += f" {keyword} {given.name}"
            operands.append(given)
    if scale is not None:
        head += f" scale {spell_attribute(scale)}"
    return ops.create(head + " causal" * causal, operands, out.dtype, out.shape)


def _softmax_or_zero(scores: Value) -> Value:
    last = [scores.rank - 1]
    top = ops.reduce("max", scores, last, keep=True)
    weights = call("exp", scores - apply(lambda top: where(top.eq(-math.inf), 0, top), top))
    total = ops.reduce("sum", weights, last, keep=True)
    return weights * apply(lambda total: where(total.eq(0), total, 1 / total), total)


@lowers("frit::attention_backward.default")
def _attention_backward(
    out: Result,
    grad: Value,
    result: Value,
    q: Value,
    k: Value,
    v: Value,
    mask: Value | None,
    causal: bool,
    scale: Operand,
) -> list[Value]:
    """Computes the weights anew, so the forward pass stores none."""
    wide, groups, full = widen(q.dtype), k.shape[1], out[3].shape
    if scale is None:
        scale = call("rsqrt", scalar(q.builder, q.shape[3], wide))
    scale = scalar(q.builder, scale, wide)

    def group(x: Value) -> Value:
        """[B, H, ...] as [B, G, H / G, ...]."""
        return ops.reshape(x, ops.replace(x.shape, 1, groups, x.shape[1] // groups))

    def multiply(a: Value, b: Value, *over: tuple[int, int]) -> Value:
        return ops.contract(a.to(q.dtype), b, over, [(0, 0), (1, 1)], wide)

    q, grad, result = map(group, (q, grad, result))
    scores = multiply(q, k, (4, 3)) * scale
    bias, keep = _split_mask(None if mask is None else group(expand(mask, full)))
    if bias is not None:
        scores = scores + bias.to(wide)
    if keep is not None:
        scores = where(keep, scores, -math.inf)
    if causal:
        scores = where(_keep_causal(q, k), scores, -math.inf)
    weights = _softmax_or_zero(scores)

    mean = ops.reduce("sum", grad.to(wide) * result.to(wide), [4], keep=True)
    scores_grad = weights * (multiply(grad, v, (4, 3)) - mean)
    queries = ((2, 2), (3, 3))
    return [
        multiply(scores_grad, k, (4, 2)) * scale,
        multiply(scores_grad, q, *queries) * scale,
        multiply(weights, grad, *queries),
        scores_grad,
    ]
