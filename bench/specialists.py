"""The libraries that do one workload best on CUDA, each called as its users would call it."""

import importlib.util
from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.attention.flex_attention import create_block_mask, flex_attention

Calls = dict[str, Callable[[], torch.Tensor]]


def causal_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> Calls:
    def by(backend: SDPBackend) -> torch.Tensor:
        with sdpa_kernel(backend):
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return {
        "cuDNN": lambda: by(SDPBackend.CUDNN_ATTENTION),
        "FlashAttention-2": lambda: by(SDPBackend.FLASH_ATTENTION),
    }


def softcap_attention(q: torch.Tensor, k: torch.Tensor, v: torch.Tensor) -> Calls:
    length = q.shape[2]

    def cap(score: Any, *_: Any) -> Any:
        return (score / 30).tanh() * 30

    def keep(_batch: Any, _head: Any, i: Any, j: Any) -> Any:
        return (i >= j) & (i - j <= length // 2)

    mask = create_block_mask(keep, None, None, length, length, device=q.device)
    flex: Any = torch.compile(flex_attention, dynamic=False)
    return {"FlexAttention": lambda: flex(q, k, v, cap, mask)}


def gated_delta_net(*args: torch.Tensor) -> Calls:
    if not importlib.util.find_spec("fla"):
        return {}
    from fla.ops import gated_delta_rule as rule

    q, k, v, g, beta = args
    return {
        "fla, recurrent": lambda: rule.fused_recurrent_gated_delta_rule(q, k, v, g=g, beta=beta)[0],
        "fla, chunked": lambda: rule.chunk_gated_delta_rule(q, k, v, g=g, beta=beta)[0],
    }


SPECIALISTS: dict[str, Callable[..., Calls]] = {
    "causal_attention": causal_attention,
    "softcap_attention": softcap_attention,
    "gated_delta_net": gated_delta_net,
}
