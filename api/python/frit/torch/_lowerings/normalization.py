"""Softmax and layer norm, which are `fused` ops."""

import math

from frit.torch import _primitives as ops
from frit.torch._lowerings.reductions import moments
from frit.torch._lowerings.registry import Result, lowers, wrap, wrap_all
from frit.torch._types import Shape, widen
from frit.torch._value import Operand, Value, call


@lowers("_softmax")
def _softmax(out: Result, x: Value, axis: int, half_to_float: bool) -> Value:
    axis, x = wrap(axis, x), x if x.rank else ops.reshape(x, [1])
    return ops.create("softmax", x.shape, x, axis=axis, dtype=out.dtype)


@lowers("_log_softmax")
def _log_softmax(out: Result, x: Value, axis: int, half_to_float: bool) -> Value:
    axes, x = wrap_all(axis, x), x.to(widen(x.dtype))
    shifted = x - ops.reduce("max", x, axes, keep=True)
    return shifted - call("log", ops.reduce("sum", call("exp", shifted), axes, keep=True))


@lowers("native_layer_norm")
def _layer_norm(
    out: Result, x: Value, shape: Shape, gamma: Value | None, beta: Value | None, eps: Operand
) -> list[Value]:
    last = x.rank - len(shape)
    rows = ops.flatten(x, last)
    variance, centre = moments(rows, [last])
    scale = call("rsqrt", variance + eps)
    # The fused op takes only a constant that is not negative.
    if not (isinstance(eps, int | float) and 0 <= eps < math.inf):
        y = (rows.to(scale.dtype) - centre) * scale
        y = y if gamma is None else y * ops.flatten(gamma).to(y.dtype)
        return [y if beta is None else y + ops.flatten(beta).to(y.dtype), centre, scale]

    gamma, beta = (None if each is None else ops.flatten(each) for each in (gamma, beta))
    options = dict(gamma=gamma, beta=beta, eps=float(eps), dtype=out[0].dtype)
    result = ops.create("layer_norm", rows.shape, rows, **options)
    # Only a backward pass reads the last two.
    return [result, centre, scale]
