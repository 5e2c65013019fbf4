"""Convolutions of any rank and their gradients, as contractions over windows.

Activations are [N, C, ...]. A weight is [O, I / G, ...] and takes I channels to
O, in G groups. A transposed convolution applies the same weight the other way.
"""

from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, lowers
from frit.torch._lowerings.windows import Window, make_windows, unfold, unfold_transposed
from frit.torch._types import Shape, Size, widen
from frit.torch._value import Value


def _group(x: Value, axis: int, groups: Size) -> Value:
    return ops.reshape(x, ops.replace(x.shape, axis, groups, x.shape[axis] // groups))


def _convolve(
    x: Value, weight: Value, windows: list[Window], groups: Size, transposed: bool, shape: Shape
) -> Value:
    rank = len(windows)
    patches = (unfold_transposed if transposed else unfold)(x, windows, shape[2:])
    # [N, G, C, *positions, *sizes] times [G, O, I, *sizes] is [G, N, *positions, channels].
    over = [(2, 1 if transposed else 2), *((3 + rank + i, 3 + i) for i in range(rank))]
    product = ops.contract(
        _group(patches, 1, groups), _group(weight, 0, groups), over, [(1, 0)], widen(x.dtype)
    )
    return ops.reshape(ops.permute(product, [1, 0, 2 + rank, *range(2, 2 + rank)]), shape)


@lowers("convolution.default")
def _convolution(
    out: Result,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: Size,
) -> Value:
    windows = make_windows(x.rank - 2, weight.shape[2:], stride, padding, dilation)
    y = _convolve(x, weight, windows, groups, transposed, out.shape)
    return y if bias is None else y + ops.align(bias.to(y.dtype), 1, y.rank)


@lowers("convolution_backward.default")
def _convolution_backward(
    out: Result,
    grad: Value,
    x: Value,
    weight: Value,
    bias_sizes: Shape | None,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    transposed: bool,
    output_padding: Shape,
    groups: Size,
    wanted: list[bool],
) -> list[Value]:
    wide, rank = widen(x.dtype), x.rank - 2
    windows = make_windows(rank, weight.shape[2:], stride, padding, dilation)
    # The weight's gradient pairs each window with the element that lies on its other side.
    whole, strided = (grad, x) if transposed else (x, grad)
    patches = unfold(whole, windows, strided.shape[2:])
    over = [(axis, axis) for axis in (0, *range(3, 3 + rank))]
    return [
        _convolve(grad, weight, windows, groups, not transposed, x.shape),
        ops.contract(_group(strided, 1, groups), _group(patches, 1, groups), over, [(1, 1)], wide),
        ops.reduce("sum", grad.to(wide), [0, *range(2, grad.rank)]),
    ]
