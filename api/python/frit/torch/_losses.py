"""Rules for the losses where PyTorch's own differ from eager."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import decompositions

from frit.torch._checks import check_labels, check_probabilities
from frit.torch._ir.types import widen

aten = torch.ops.aten

_MEAN = 1


def _nll_loss(x: Tensor, labels: Tensor, weight: Tensor | None, *rest: Any) -> tuple[Tensor, ...]:
    """In 16 bits, the sum of the losses may overflow though their mean does not."""
    wide = widen(x.dtype)
    weight = None if weight is None else weight.to(wide)
    results = decompositions._nll_loss_forward(x.to(wide), labels.long(), weight, *rest)
    return tuple(each.to(x.dtype) for each in results)


def _nll_loss_backward(
    grad: Tensor,
    x: Tensor,
    labels: Tensor,
    weight: Tensor | None,
    reduction: int,
    ignored: int,
    total_weight: Tensor,
) -> Tensor:
    """Only the labelled class gets a gradient, even an infinite one."""
    axis, wide = min(x.ndim - 1, 1), widen(x.dtype)
    per_class = [-1, *[1] * (x.ndim - 1 - axis)]
    slope = -grad.to(wide).expand(labels.shape).unsqueeze(axis)
    if reduction == _MEAN:
        slope = slope / total_weight
    if weight is not None:
        slope = slope * weight.view(per_class)
    labels, classes = labels.long().unsqueeze(axis), torch.arange(x.shape[axis], device=x.device)
    is_labelled = (labels == classes.view(per_class)) & (labels != ignored)
    return torch.where(is_labelled, slope, 0).to(x.dtype)


def _binary_cross_entropy(x: Tensor, target: Tensor, *rest: Any) -> Any:
    x, target = check_probabilities(x, "inputs"), check_probabilities(target, "targets")
    return decompositions.binary_cross_entropy(x, target, *rest)


def _multilabel_margin_loss(x: Tensor, labels: Tensor, reduction: int) -> Any:
    labels = check_labels(labels, x.shape[-1] if x.ndim else 1, lowest=-1)
    return decompositions.multilabel_margin_loss_forward(x, labels, reduction)


LOSSES: dict[Any, Callable[..., Any]] = {
    aten.binary_cross_entropy.default: _binary_cross_entropy,
    aten.multilabel_margin_loss_forward.default: _multilabel_margin_loss,
    aten.nll_loss2d_backward.default: _nll_loss_backward,
    aten.nll_loss2d_forward.default: _nll_loss,
    aten.nll_loss_backward.default: _nll_loss_backward,
    aten.nll_loss_forward.default: _nll_loss,
}
