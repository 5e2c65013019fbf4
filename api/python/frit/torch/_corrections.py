"""Stands in for those of PyTorch's rules that differ from eager, and that apply before a backend's.

They all belong to tracing: eager runs none of them.
"""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._subclasses import fake_impls

from frit.torch._checks import check_labels
from frit.torch._ir.types import guarded
from frit.torch._sampling import interpolate

_ONE_HOT = torch.ops.aten.one_hot.default
_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_pytorchs_unique = fake_impls._unique


def _one_hot(labels: Tensor, num_classes: Any = -1) -> Tensor:
    """PyTorch's rule gives a row of zeros for a bad label."""
    if labels.dtype != torch.int64:
        raise RuntimeError(f"one_hot expects labels of type int64, found {labels.dtype}")
    if guarded(num_classes == -1):
        num_classes = labels.max().item() + 1
    classes = torch.arange(num_classes, device=labels.device)
    return (check_labels(labels, num_classes).unsqueeze(-1) == classes).long()


def _infer_unique(mode: Any, op: Any, x: Any, axis: int | None, *rest: Any, **named: Any) -> Any:
    """PyTorch 2.11 gives the positions and counts the type of `x`, and misreads the axis -1."""
    axis = None if axis is None else axis % max(x.ndim, 1)
    values, *others = _pytorchs_unique(mode, op, x, axis, *rest, **named)
    return values, *(x.new_empty(each.shape, dtype=torch.int64) for each in others)


@contextlib.contextmanager
def correcting_rules() -> Iterator[None]:
    _ONE_HOT._dispatch_cache.clear()
    try:
        with (
            mock.patch.dict(_ONE_HOT.py_kernels, {_COMPOSITE: _one_hot}),
            mock.patch.object(decompositions, "_upsample_linear", interpolate),
            mock.patch.object(fake_impls, "_unique", _infer_unique),
        ):
            yield
    finally:
        _ONE_HOT._dispatch_cache.clear()
