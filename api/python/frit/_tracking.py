"""Tells whether PyTorch's autograd must see a call. PyTorch is never imported here."""

import sys
from collections.abc import Collection
from typing import Any


def has_tangent(value: Any) -> bool:
    """Whether `value` is a dual tensor of PyTorch's forward mode."""
    torch = sys.modules["torch"]
    unpack = torch.autograd.forward_ad.unpack_dual
    return isinstance(value, torch.Tensor) and unpack(value).tangent is not None


def is_tracked(values: Collection[Any]) -> bool:
    """Whether a gradient, a tangent or a transform of `torch.func` may pass through `values`."""
    torch = sys.modules.get("torch")
    return torch is not None and (
        (torch._C._any_requires_grad(*values) and torch.is_grad_enabled())
        or torch._C._are_functorch_transforms_active()
        or (torch.autograd.forward_ad._current_level >= 0 and any(map(has_tangent, values)))
    )
