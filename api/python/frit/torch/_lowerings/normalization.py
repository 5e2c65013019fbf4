"""Softmax, layer norm and batch norm, which are `fused` ops."""

import math
from typing import Any

from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.reductions import moments
from frit.torch._lowerings.registry import Result, lowers, require_constant, wrap, wrap_all
from frit.torch._types import Shape, widen
from frit.torch._value import Operand, Value, call, scalar


@lowers("_softmax")
def _softmax(out: Result, x: Value, axis: int, half_to_float: bool) -> Value:
    axis, x = wrap(axis, x), ops.with_rank(x)
    x.builder.softmaxes.append(x.shape[-2:])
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


def _blend(old: Value, new: Value, momentum: Operand) -> Value:
    blended: Value = momentum * new + (1 - momentum) * old.to(new.dtype)
    return blended


@lowers("_native_batch_norm_legit_functional.default")
def _batch_norm(out: Result, x: Value, *rest: Any) -> list[Value]:
    """The result, what the backward pass reads, and the next running statistics."""
    *vectors, training, momentum, eps = rest
    gamma, beta, mean, variance = (None if v is None else ops.flatten(v) for v in vectors)
    if not 0 <= require_constant(eps) < math.inf:
        raise UnsupportedError("its eps is negative or infinite")
    options = dict(gamma=gamma, beta=beta, eps=eps)
    if not training:
        y = ops.create("batch_norm", x.shape, x, mean=mean, variance=variance, **options)
        saved = [mean, call("rsqrt", vectors[3].to(widen(x.dtype)) + eps)]
        # On a CPU, the backward pass reads the running statistics instead.
        return [y, *([out[1].full(0)] * 2 if out[1].example.is_cpu else saved), *vectors[2:]]

    y, centre, spread = ops.create_all("batch_norm", [x.shape, *[x.shape[1:2]] * 2], x, **options)
    results = [y, centre, call("rsqrt", spread + eps)]
    if mean is None or variance is None:
        return results
    count = scalar(x.builder, math.prod(ops.replace(x.shape, 1)), spread.dtype)
    unbiased = spread * (count / (count - 1))
    return [*results, _blend(mean, centre, momentum), _blend(variance, unbiased, momentum)]


@lowers("_native_batch_norm_legit_no_training.default")
def _batch_norm_of_inference(out: Result, *arguments: Any) -> list[Value]:
    return _batch_norm(out, *arguments[:5], False, *arguments[5:])[:3]


@lowers("_native_batch_norm_legit.no_stats")
def _batch_norm_without_statistics(out: Result, *arguments: Any) -> list[Value]:
    return _batch_norm(out, *arguments[:3], None, None, *arguments[3:])
