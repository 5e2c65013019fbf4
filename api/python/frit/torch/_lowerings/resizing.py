"""Interpolation, which is `fused.resize`, and its gradient."""

import functools
from typing import Any

import frit.ops
from frit._graph import Node
from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import Result, lowers, require_constant
from frit.torch._types import Shape, same, widen
from frit.torch._value import Value

_FLOOR = dict(method="nearest", coordinates="asymmetric", rounding="floor")
#: The options of `fused.resize` for each of PyTorch's ops.
RESIZES = {
    **{f"upsample_nearest{rank}d": _FLOOR for rank in (1, 2, 3)},
    **{f"_upsample_nearest_exact{rank}d": dict(method="nearest") for rank in (1, 2, 3)},
    "upsample_linear1d": dict(method="linear"),
    "upsample_bilinear2d": dict(method="linear"),
    "upsample_trilinear3d": dict(method="linear"),
    "upsample_bicubic2d": dict(method="cubic"),
}


def _resize(options: dict[str, Any], x: Value, shape: Shape, *rest: Any) -> Value:
    """`rest` is `align_corners`, which `nearest` lacks, and then a scale or None for each axis."""
    if options["method"] != "nearest" and not x.dtype.is_floating_point:
        raise UnsupportedError("it interpolates integers")
    if options["method"] != "nearest" and rest[0]:
        options = dict(options, coordinates="align_corners")
    factors = dict(enumerate(rest[2 - x.rank :], 2))
    # Like eager, a linear resize copies an axis that it leaves alone, infinities included.
    kept = [k for k in factors if same(x.shape[k], shape[k]) and factors[k] in (None, 1)]
    axes = [k for k in factors if k not in kept or options["method"] != "linear"]
    scales = [require_constant(factors[k]) for k in axes if (factors[k] or 0) > 0]
    if len(scales) not in (0, len(axes)):
        raise UnsupportedError("only some of its axes have a scale")
    options = dict(options, axes=axes, sizes=[shape[k] for k in axes], scales=scales)
    return ops.create("resize", shape, x, **options) if axes else x


def _forward(options: dict[str, Any], out: Result, x: Value, sizes: Shape, *rest: Any) -> Value:
    return _resize(options, x, out.shape, *rest)


def _backward(options: dict[str, Any], out: Result, grad: Value, *rest: Any) -> Value:
    def resize(x: Node) -> Node:
        return _resize(options, Value(x, out.shape), grad.shape, *rest[2:]).node

    # The op is linear, so any input has the same gradient.
    grad = grad.to(widen(grad.dtype))
    zeros = ops.full(out.builder, out.shape, 0, grad.dtype)
    return Value(frit.ops.vjp(resize, [zeros.node], [grad.node])[0], out.shape)


for _name, _options in RESIZES.items():
    lowers(f"{_name}.default")(functools.partial(_forward, _options))
    lowers(f"{_name}_backward.default")(functools.partial(_backward, _options))
