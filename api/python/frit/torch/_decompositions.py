"""The ops that PyTorch rewrites in terms of others as it traces."""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, _decomp, _refs
from torch._higher_order_ops.out_dtype import out_dtype, out_dtype_fallback
from torch._refs import linalg
from torch.utils import _pytree as pytree

from frit.torch._checks import check_probabilities
from frit.torch._fast_paths import FAST_PATHS
from frit.torch._losses import LOSSES, log_softmax
from frit.torch._lowerings import LOWERINGS
from frit.torch._sampling import sample_grid
from frit.torch._triangles import tril_indices, triu_indices
from frit.torch._types import guarded, widen

aten = torch.ops.aten

#: PyTorch has rules for these too, outside its core table.
_BEYOND_CORE = """
    _addmm_activation _batch_norm_no_update _batch_norm_with_update
    _batch_norm_with_update_functional _native_batch_norm_legit addmv batch_norm_backward cauchy
    dist exponential log_normal native_batch_norm native_group_norm special_ndtr
"""

_BATCH_NORMS = [
    aten._native_batch_norm_legit.no_stats,
    aten._native_batch_norm_legit_functional.default,
    aten._native_batch_norm_legit_no_training.default,
]

#: Of a float32.
_EXPONENT_BITS = 0x7F800000

#: Each has a twin that copies, named with `_copy`.
_VIEWS = """
    alias as_strided detach diagonal expand narrow permute select slice split split_with_sizes
    squeeze t transpose unbind unfold unsqueeze view
"""


def _copy_view(view: Callable[..., Any], *arguments: Any, **named: Any) -> Any:
    """The gradient of a `scan` is full of these twins, and PyTorch has rules for only some."""
    copy = functools.partial(torch.clone, memory_format=torch.contiguous_format)
    return pytree.tree_map(copy, view(*arguments, **named))


def _native_dropout(x: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    if train is False:
        return x.clone(), torch.ones_like(x, dtype=torch.bool)
    keep = torch.ops.frit.draw_mask(x.detach(), p)
    return x * keep * (0.0 if p == 1 else 1 / (1 - p)), keep


def _native_dropout_backward(grad: Tensor, keep: Tensor, scale: float) -> Tensor:
    """PyTorch's rule rounds the scale to the gradient's type, which biases one of 16 bits."""
    return grad * keep * scale


def _bernoulli(x: Tensor, p: float | Tensor, *, generator: torch.Generator | None = None) -> Any:
    if generator is not None:
        return NotImplemented
    if isinstance(p, Tensor):
        p = check_probabilities(p, "probabilities")
    elif not 0 <= p <= 1:
        raise RuntimeError(f"bernoulli expects a probability from 0 to 1, found {p}")
    return (torch.rand_like(x, dtype=torch.float32) < p).to(x.dtype)


def _geometric(x: Tensor, p: float, *, generator: torch.Generator | None = None) -> Any:
    """PyTorch's rule draws its uniform numbers in the type of `x`, which may be an integer."""
    if generator is not None:
        return NotImplemented
    return _refs.geometric(x if x.is_floating_point() else x.float(), p).to(x.dtype)


def _masked_scatter(x: Tensor, mask: Tensor, source: Tensor) -> Any:
    if source.numel() == 0:
        return NotImplemented
    x, mask = torch.broadcast_tensors(x, mask)
    positions = (mask.flatten().cumsum(0) - 1).clamp_min(0)
    return torch.where(mask, source.flatten()[positions].view(x.shape), x)


def _vector_norm(x: Tensor, order: float = 2, axes: Any = None, *rest: Any, **named: Any) -> Any:
    """PyTorch's rule keeps an axis of extent 1 if it is counted from the end."""
    axes = [axis % max(x.ndim, 1) for axis in axes] if axes else None
    return linalg.vector_norm(x, order, axes, *rest, **named)


def _weight_norm(v: Tensor, g: Tensor, axis: int = 0) -> tuple[Tensor, Tensor]:
    """PyTorch's rule takes the norm of all of a vector, and overflows in float16."""
    wide, others = v.to(widen(v.dtype)), [each for each in range(v.ndim) if each != axis]
    norm = torch.linalg.vector_norm(wide, 2, others, keepdim=True) if others else wide.abs()
    return (wide * (g / norm)).to(v.dtype), norm


def _cdist(a: Tensor, b: Tensor, p: float, compute_mode: int | None) -> Tensor:
    differences = a.unsqueeze(-2) - b.unsqueeze(-3)
    distances: Tensor = torch.linalg.vector_norm(differences, p, -1)
    return distances


# PyTorch's rules for these two index by tensors, which for rank 0 means reading their values.


def _take(x: Tensor, index: Tensor) -> Tensor:
    return x.reshape(-1)[index.reshape(-1)].view(index.shape)


def _bucketize(
    x: Tensor, boundaries: Tensor, *, out_int32: bool = False, right: bool = False
) -> Tensor:
    """Eager's binary search, probe for probe. PyTorch's rule takes floor divisions of int64."""
    if boundaries.ndim != 1:
        raise RuntimeError(f"bucketize expects boundaries of rank 1, found {boundaries.ndim}")
    flat, count, reach = x.reshape(-1), boundaries.shape[0], 1
    start = torch.zeros_like(flat, dtype=torch.int32 if guarded(count < 2**30) else torch.int64)
    end = start + count
    while guarded(reach <= count):
        # A search that has ended has `start` = `middle` = `end`, and stays there.
        middle = (start + end) >> 1
        probe = boundaries.index_select(0, middle.clamp_max(count - 1))
        is_below = probe > flat if right else probe >= flat
        start, end = start.where(is_below, end.minimum(middle + 1)), middle.where(is_below, end)
        reach *= 2
    return start.view(x.shape).to(torch.int32 if out_int32 else torch.int64)


def _std_mean(x: Tensor, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    """Eager's CPU kernel squares in float64, so a variance out of range must do no harm there."""
    wide = x.to(widen(x.dtype))
    unit = wide.new_ones(())
    if x.is_cpu and wide.dtype == torch.float32 and guarded(x.numel() > 0):
        # The unit is the power of 2 in the largest element, so that dividing by it is exact.
        largest = wide.abs().amax(dim or [], keepdim=True).clamp(2.0**-126, 2.0**126)
        unit = (largest.view(torch.int32) & _EXPONENT_BITS).view(torch.float32)
    variance, mean = torch.var_mean(wide / unit, dim, correction=correction, keepdim=True)
    axes = [] if keepdim else dim or list(range(x.ndim))
    std = (variance.sqrt() * unit).squeeze(axes).to(x.real.dtype)
    return std, (mean * unit).squeeze(axes).to(x.dtype)


def _addbmm(x: Tensor, a: Tensor, b: Tensor, *, beta: float = 1, alpha: float = 1) -> Tensor:
    return torch.addmm(x, a.transpose(0, 1).flatten(1), b.flatten(0, 1), beta=beta, alpha=alpha)


def _out_dtype(op: Any, dtype: torch.dtype, *operands: Any) -> Any:
    """On CUDA, torchao asks in this way for the 32-bit sums of a product of bytes."""
    is_of_bytes = op is aten.mm.default and all(each.dtype == torch.int8 for each in operands)
    if is_of_bytes and dtype == torch.int32:
        return torch._int_mm(*operands)
    return out_dtype_fallback(op, dtype, *operands)


@functools.cache
def get_decompositions(is_differentiated: bool) -> dict[Any, Callable[..., Any]]:
    table = _decomp._core_aten_decompositions_post_autograd()
    table |= _decomp.get_decompositions([getattr(aten, name) for name in _BEYOND_CORE.split()])
    table |= FAST_PATHS | LOSSES
    table |= {
        aten._cdist_forward.default: _cdist,
        aten._weight_norm_interface.default: _weight_norm,
        aten.linalg_vector_norm.default: _vector_norm,
        aten.masked_scatter.default: _masked_scatter,
        aten.addbmm.default: _addbmm,
        aten.bernoulli.Tensor: _bernoulli,
        aten.bernoulli.default: lambda x, **named: _bernoulli(x, x, **named),
        aten.bernoulli.p: _bernoulli,
        aten.bucketize.Tensor: _bucketize,
        aten.geometric.default: _geometric,
        aten.grid_sampler_2d.default: sample_grid,
        aten.grid_sampler_3d.default: sample_grid,
        aten.native_dropout.default: _native_dropout,
        aten.native_dropout_backward.default: _native_dropout_backward,
        aten.std.correction: lambda *given, **named: _std_mean(*given, **named)[0],
        aten.std_mean.correction: _std_mean,
        aten.take.default: _take,
        aten.tril_indices.default: tril_indices,
        aten.triu_indices.default: triu_indices,
        out_dtype: _out_dtype,
    }
    for name in _VIEWS.split():
        view, twin = getattr(aten, name), getattr(aten, f"{name}_copy")
        for overload in twin.overloads():
            if not overload.endswith("out"):
                table[getattr(twin, overload)] = functools.partial(_copy_view, view)
    # This rule returns the weights in place of the log-sum-exp that the op's gradient reads.
    del table[aten._scaled_dot_product_flash_attention_for_cpu.default]
    table = {op: rule for op, rule in table.items() if op not in LOWERINGS}
    if is_differentiated:
        # The partitioner would save the result of a whole batch norm. Of its parts, it saves
        # only the statistics, and lets the backward pass compute the result again.
        table |= _decomp.get_decompositions(_BATCH_NORMS)
        table[aten._log_softmax.default] = log_softmax
    return table
