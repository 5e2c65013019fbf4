"""Captures scaled_dot_product_attention as one op, whose gradient is one op too.

Left alone, PyTorch picks one of several kernels as it traces, and each of their
backward ops reads a by-product of its own forward op. Replacing just one of such
a pair gives wrong gradients. So Frit steps in before the choice is made.
"""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from frit.torch._ir.types import ELEMENTS, same

_SDPA = torch.ops.aten.scaled_dot_product_attention.default
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd

# These ops exist only in graphs that are about to be lowered, and so have no kernels.
_OPERANDS = "Tensor query, Tensor key, Tensor value, Tensor? mask, bool causal, float? scale"
torch.library.define("frit::attention", f"({_OPERANDS}) -> Tensor")
torch.library.define(
    "frit::attention_backward", f"(Tensor grad, {_OPERANDS}, int count) -> Tensor[]"
)


def _infer_forward(query: Tensor, key: Tensor, value: Tensor, *_: Any) -> Tensor:
    # PyTorch's kernels lay the result out like the query, and callers' views rely on that.
    if same(query.stride(-1), 1) and same(query.shape[-1], value.shape[-1]):
        return torch.empty_like(query)
    return query.new_empty(*query.shape[:-1], value.shape[-1])


def _infer_backward(grad: Tensor, *operands: Any) -> list[Tensor]:
    """The gradients of the first `count` operands."""
    return [torch.empty_like(each) for each in operands[: operands[-1]]]


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:4])
    ctx.settings = inputs[4:]


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    count = 4 if ctx.needs_input_grad[3] else 3
    grads = torch.ops.frit.attention_backward(grad, *ctx.saved_tensors, *ctx.settings, count)
    return (*grads, None, None, None)[:6]


torch.library.register_fake("frit::attention", _infer_forward)
torch.library.register_fake("frit::attention_backward", _infer_backward)
torch.library.register_autograd("frit::attention", _differentiate, setup_context=_save)


def _fits(query: Tensor, key: Tensor, value: Tensor, grouped: bool) -> bool:
    """Whether these are operands of `fused.attention`, as they are or with a batch of one."""
    return bool(
        query.dtype == key.dtype == value.dtype
        and query.dtype.is_floating_point
        and query.dtype in ELEMENTS
        and query.device.type in ("cpu", "cuda")
        and query.ndim == key.ndim == value.ndim
        and query.ndim in (3, 4)
        and query.shape[:-3] == key.shape[:-3]
        and key.shape[:-1] == value.shape[:-1]
        and 0 not in (*query.shape, *value.shape)
        and (query.shape[-3] == key.shape[-3] or (grouped and query.shape[-3] % key.shape[-3] == 0))
    )


def _attend(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    dropout_p: float = 0.0,
    is_causal: bool = False,
    *,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Any:
    if (
        dropout_p == 0
        and _fits(query, key, value, enable_gqa)
        and not torch._C._are_functorch_transforms_active()
    ):
        if query.ndim == 4:
            return torch.ops.frit.attention(query, key, value, attn_mask, is_causal, scale)
        batched = (query[None], key[None], value[None])
        return torch.ops.frit.attention(*batched, attn_mask, is_causal, scale)[0]
    # The rest is written in plain ops, which autograd differentiates one by one.
    if attn_mask is not None and attn_mask.dtype == torch.bool:
        attn_mask = torch.where(attn_mask, query.new_zeros(()), -torch.inf)
    return torch.ops.aten._scaled_dot_product_attention_math(
        query, key, value, attn_mask, dropout_p, is_causal, scale=scale, enable_gqa=enable_gqa
    )[0]


@contextlib.contextmanager
def capturing_attention() -> Iterator[None]:
    """Affects only tracing: nothing else goes through Python's dispatcher."""
    saved = _SDPA.py_kernels.copy()
    _SDPA.py_kernels[_COMPOSITE] = _attend
    _SDPA._dispatch_cache.clear()
    try:
        yield
    finally:
        _SDPA.py_kernels.clear()
        _SDPA.py_kernels.update(saved)
        _SDPA._dispatch_cache.clear()
