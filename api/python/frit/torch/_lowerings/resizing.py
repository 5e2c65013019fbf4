"""Interpolation, which is `fused.resize`, and its gradient."""

import functools
from typing import Any

from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import Result, lowers, require_constant
from frit.torch._types import Shape, same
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


def _repeat(x: Value, shape: Shape, factors: dict[int, Any]) -> tuple[Value, dict[int, Any]]:
    """Repeats along each axis that grows by a power of two, and gives the other axes' factors.

    Only the symbols show that a run-time size is a multiple of another.
    """
    others = {}
    for axis, factor in factors.items():
        count = int(factor) if isinstance(factor, float) and factor.is_integer() else 0
        if count.bit_count() == 1 and same(shape[axis], count * x.shape[axis]):
            x = ops.repeat(x, axis, count, shape[axis])
        else:
            others[axis] = factor
    return x, others


def _resize(options: dict[str, Any], x: Value, shape: Shape, *rest: Any) -> Value:
    """`rest` is `align_corners`, which `nearest` lacks, and then a scale or None for each axis."""
    if options["method"] != "nearest" and not x.dtype.is_floating_point:
        raise UnsupportedError("it interpolates integers")
    if options["method"] != "nearest" and rest[0]:
        options = dict(options, coordinates="align_corners")
    factors = dict(enumerate(rest[2 - x.rank :], 2))
    if options["method"] == "nearest":
        x, factors = _repeat(x, shape, factors)
    # A linear resize copies an axis that it leaves alone, and so keeps its infinities.
    kept = [k for k in factors if same(x.shape[k], shape[k]) and factors[k] in (None, 1)]
    axes = [k for k in factors if k not in kept or options["method"] != "linear"]
    # The op takes a scale for all of its axes or for none.
    scales = {k: require_constant(factors[k]) for k in axes if (factors[k] or 0) > 0}
    for some in filter(None, ([*scales], [k for k in axes if k not in scales])):
        sizes, steps = [shape[k] for k in some], [scales[k] for k in some if k in scales]
        resized = [shape[k] if k in some else n for k, n in enumerate(x.shape)]
        x = ops.create("resize", resized, x, axes=some, sizes=sizes, scales=steps, **options)
    return x


def _forward(options: dict[str, Any], out: Result, x: Value, sizes: Shape, *rest: Any) -> Value:
    return _resize(options, x, out.shape, *rest)


def _backward(options: dict[str, Any], out: Result, grad: Value, *rest: Any) -> Value:
    return ops.transpose(lambda x: _resize(options, x, grad.shape, *rest[2:]), out.shape, grad)


for _name, _options in RESIZES.items():
    lowers(f"{_name}.default")(functools.partial(_forward, _options))
    lowers(f"{_name}_backward.default")(functools.partial(_backward, _options))
