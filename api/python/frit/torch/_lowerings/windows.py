"""Sliding windows over a tensor's last axes, for convolutions and pooling."""

from typing import NamedTuple

from frit.torch import _primitives as ops
from frit.torch._types import Shape, Size
from frit.torch._value import Operand, Value


class Window(NamedTuple):
    """How the windows lie along one axis."""

    size: Size
    stride: Size
    padding: Size
    dilation: Size

    @property
    def span(self) -> Size:
        return (self.size - 1) * self.dilation + 1


def make_windows(rank: int, *settings: Shape) -> list[Window]:
    """From the sizes, strides, paddings and dilations. A single number serves all axes."""
    lists = ([*each] * rank if len(each) == 1 else each for each in settings)
    return [Window(*each) for each in zip(*lists, strict=True)]


def unfold(x: Value, windows: list[Window], counts: Shape, fill: Operand = 0) -> Value:
    """[..., *extents] as [..., *counts, *sizes], with `fill` where a window reaches outside."""
    first = x.rank - len(windows)
    margins = {
        axis: (w.padding, (count - 1) * w.stride + w.span - w.padding - x.shape[axis])
        for axis, (w, count) in enumerate(zip(windows, counts, strict=True), first)
    }
    x = ops.pad(x, margins, fill)
    for axis, w in enumerate(windows, first):
        x = ops.window(x, axis, w.size, w.stride, w.dilation)
    return x


def unfold_transposed(y: Value, windows: list[Window], extents: Shape) -> Value:
    """[..., *counts] as [..., *extents, *sizes].

    At each position and each place in a window, this is the element of `y` whose
    window has that position in that place, or 0 if none has.
    """
    first = y.rank - len(windows)
    for axis, w in enumerate(windows, first):
        y = ops.dilate(y, axis, w.stride)
    reverse = [Window(w.size, 1, w.span - 1 - w.padding, w.dilation) for w in windows]
    return ops.flip(unfold(y, reverse, extents), range(y.rank, y.rank + len(windows)))
