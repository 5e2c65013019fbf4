"""Keeps `interpolate` one op as PyTorch traces, and its gradient one op too.

Left alone, PyTorch rewrites it as indexing before autograd sees it, by a rule that
takes the difference of neighbours, which is NaN at infinity.
"""

import contextlib
import functools
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._decomp import decompositions
from torch._prims_common import suggest_memory_format
from torch._subclasses import fake_impls

from frit.torch._lowerings.resizing import RESIZES

_KEYS = (torch._C.DispatchKey.Autograd, torch._C.DispatchKey.CompositeImplicitAutograd)


def _round_scales(op: Any, x: Tensor, scales: list[float]) -> list[float]:
    """Where a scale such as 1.2 leaves a size as it is, some of eager's kernels take it for 1."""
    name, shape = op.overloadpacket.__name__, x.shape[2:]
    sizes = decompositions.upsample_compute_output_size(x.shape, None, scales)

    def is_whole(axis: int, whole: int) -> bool:
        return int(scales[axis]) == whole and bool(sizes[axis] == whole * shape[axis])

    axes = range(len(scales))
    if not x.is_cpu:
        return [1.0] * len(scales) if all(is_whole(k, 1) for k in axes) else scales
    if "linear" in name:
        wholes = [1]
    else:
        wholes = [1, 2] if name in ("upsample_nearest2d", "upsample_nearest3d") else []
    return [next((float(n) for n in wholes if is_whole(k, n)), scales[k]) for k in axes]


def _call_with_sizes(
    op: Any, original: Callable[..., Any], x: Tensor, sizes: Any, *rest: Any
) -> Any:
    """The overload that takes sizes or scales. Its kernel in C++ would fix a symbolic size."""
    *aligned, scales = rest
    if scales:
        scales = _round_scales(op, x, scales)
    if not x.is_floating_point():
        return original(x, sizes, *aligned, scales)
    sizes = decompositions.upsample_compute_output_size(x.shape, sizes, scales)
    # Dynamo has traced the result's type without this inner call, and so without its autocast.
    with torch._C._DisableAutocast():
        return op(x, sizes, *aligned, *(scales or ()))


def _infer_backward(mode: Any, op: Any, grad: Tensor, sizes: Any, shape: Any, *_: Any) -> Tensor:
    """PyTorch infers most of these gradients only for constant sizes."""
    layout = suggest_memory_format(grad)
    with mode:
        return torch.empty(shape, dtype=grad.dtype, device=grad.device, memory_format=layout)


@contextlib.contextmanager
def capturing_resizes() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for name in RESIZES:
            packet, backward = (
                getattr(torch.ops.aten, each) for each in (name, f"{name}_backward")
            )
            for op in (packet.default, packet.vec):
                op._dispatch_cache.clear()
                stack.callback(op._dispatch_cache.clear)
                stack.enter_context(mock.patch.dict(op.py_kernels))
            rule = functools.partial(
                _call_with_sizes, packet.default, packet.vec.py_kernels[_KEYS[1]]
            )
            for key in _KEYS:
                packet.default.py_kernels.pop(key, None)
                packet.vec.py_kernels[key] = rule
            inference = {backward.default: _infer_backward}
            stack.enter_context(mock.patch.dict(fake_impls.op_implementations_dict, inference))
        yield
