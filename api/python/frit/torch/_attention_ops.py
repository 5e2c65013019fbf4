"""The op `frit::attention`, and the op for its gradient.

Both lower to `fused.attention`. Their kernels here serve only where PyTorch runs
a graph itself, as in the body of a higher-order op that Frit lacks.
"""

from typing import Any

import torch
from torch import Tensor

from frit.torch._types import same, widen

_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float? scale"
torch.library.define("frit::attention", f"({_OPERANDS}) -> Tensor")
torch.library.define(
    "frit::attention_backward", f"(Tensor grad, {_OPERANDS}, int count) -> Tensor[]"
)


def attend_plainly(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    causal: bool,
    scale: float | None,
    dropout: float = 0.0,
    grouped: bool = True,
) -> Any:
    """The result and the weights, in plain ops, which autograd differentiates to any order."""
    if mask is not None and mask.dtype == torch.bool:
        mask = torch.where(mask, query.new_zeros(()), -torch.inf)
    if mask is not None and causal:
        later = query.new_full((query.shape[-2], key.shape[-2]), -torch.inf).triu(1)
        mask, causal = mask + later, False
    return torch.ops.aten._scaled_dot_product_attention_math(
        query, key, value, mask, dropout, causal, scale=scale, enable_gqa=grouped
    )


def _pull_back_plainly(grad: Tensor, *operands: Any) -> list[Tensor]:
    """What `frit::attention_backward` gives, in plain ops."""
    *tensors, mask, causal, scale, count = operands
    grad, query, key, value = (each.to(widen(each.dtype)) for each in (grad, *tensors))
    heads = key.shape[1]
    key, value = (each.repeat_interleave(query.shape[1] // heads, 1) for each in (key, value))
    scale = query.shape[-1] ** -0.5 if scale is None else scale

    _, weights = attend_plainly(query, key, value, mask, causal, scale)
    grad_weights = grad @ value.mT
    grad_scores = weights * (grad_weights - (weights * grad_weights).sum(-1, keepdim=True))
    grads = [grad_scores @ key * scale]
    for each in (grad_scores.mT @ query * scale, weights.mT @ grad):
        grads.append(each.unflatten(1, (heads, -1)).sum(2))
    if count == 4:
        grads.append(grad_scores.sum_to_size(mask.shape))
    return [each.to(operand.dtype) for each, operand in zip(grads, operands, strict=False)]


def _infer_forward(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Tensor:
    # Most of PyTorch's kernels lay the result out like the query.
    if same(query.stride(-1), 1) and same(query.shape[-1], value.shape[-1]):
        return torch.empty_like(query)
    return query.new_empty(*query.shape[:-1], value.shape[-1])


def _infer_backward(grad: Tensor, *operands: Any) -> list[Tensor]:
    """The gradients of the first `count` operands."""
    return [torch.empty_like(each) for each in operands[: operands[-1]]]


def _run_forward(*operands: Any) -> Tensor:
    return _infer_forward(*operands).copy_(attend_plainly(*operands)[0])


def _run_backward(*operands: Any) -> list[Tensor]:
    return list(map(Tensor.copy_, _infer_backward(*operands), _pull_back_plainly(*operands)))


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.settings = inputs[4:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    # Autograd records a backward pass if that is to be differentiated in turn.
    is_recorded = torch.is_grad_enabled()
    pull_back = _pull_back_plainly if is_recorded else torch.ops.frit.attention_backward
    count = 4 if ctx.needs_input_grad[3] else 3
    return (*pull_back(grad, *ctx.saved_tensors, *ctx.settings, count), None, None, None)[:6]


torch.library.impl("frit::attention", ("cpu", "cuda"), _run_forward)
torch.library.impl("frit::attention_backward", ("cpu", "cuda"), _run_backward)
torch.library.register_fake("frit::attention", _infer_forward)
torch.library.register_fake("frit::attention_backward", _infer_backward)
torch.library.register_autograd("frit::attention", _differentiate, setup_context=_save)
