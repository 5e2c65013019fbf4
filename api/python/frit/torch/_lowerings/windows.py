"""Sliding windows, which are views, and the sums of overlapping windows."""

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers, per_axis
from frit.torch._types import Shape, Size, known
from frit.torch._value import Value


@lowers("unfold_backward.default")
def _unfold_backward(
    out: Result, grad: Value, shape: Shape, axis: int, size: Size, step: Size
) -> Value:
    if any(known(extent == 0) for extent in grad.shape):
        return out.full(0)
    whole, axis = out.shape or [1], axis % max(len(out.shape), 1)
    return ops.transpose(lambda x: ops.window(x, axis, size, step), whole, grad)


def _cut_patches(x: Value, *lists: Shape) -> Value:
    """[..., C, H, W] to [..., C, kh, kw, h, w]."""
    size, dilation, padding, stride = (per_axis(each, 2) for each in lists)
    patches = ops.windows(x, size, stride, [(each, each) for each in padding], dilation)
    rank = x.rank
    return ops.permute(patches, [*range(rank - 2), rank, rank + 1, rank - 2, rank - 1])


@lowers("im2col.default")
def _im2col(out: Result, x: Value, *lists: Shape) -> Value:
    return _cut_patches(x, *lists)


@lowers("col2im.default")
def _col2im(out: Result, columns: Value, _: Shape, *lists: Shape) -> Value:
    return ops.transpose(lambda x: _cut_patches(x, *lists), out.shape, columns)
