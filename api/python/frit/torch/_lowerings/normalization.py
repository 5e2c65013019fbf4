"""Softmax and layer norm, which are `fused` ops."""

import math

from frit.torch._ir import ops
from frit.torch._ir.types import Shape, widen
from frit.torch._ir.value import Operand, Value, call
from frit.torch._lowerings.reductions import moments
from frit.torch._lowerings.registry import Result, lowers, spell_attribute, wrap, wrap_all


@lowers("_softmax")
def _softmax(out: Result, x: Value, axis: int, half_to_float: bool) -> Value:
    axis, x = wrap(axis, x), x if x.rank else ops.reshape(x, [1])
    return ops.create_unary(f"fused.softmax {x.name} axis {axis}", x, x.shape, out.dtype)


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

    head, operands = f"fused.layer_norm {rows.name}", [rows]
    for keyword, given in (("gamma", gamma), ("beta", beta)):
        if given is not None:
            operands.append(ops.flatten(given))
            head += f" {keyword} {operands[-1].name}"
    result = ops.create(f"{head} eps {spell_attribute(eps)}", operands, out[0].dtype, rows.shape)
    # Only a backward pass reads the last two.
    return [result, centre, scale]
