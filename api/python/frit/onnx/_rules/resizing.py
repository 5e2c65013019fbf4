"""Resize, and its older form Upsample."""

from collections.abc import Callable
from typing import Any

from frit import ops
from frit._errors import CompileError
from frit.onnx._graph import Tensor, count, numbers, sizes
from frit.onnx._rules.sampling import METHODS, clamp_index, find_taps
from frit.onnx._rules.table import align, choose, complete, pick, rule, take, wrap
from frit.onnx._sizes import Extent, divide_up
from frit.onnx._types import get_range, is_float

_COORDINATES = {
    "half_pixel": "half_pixel",
    "half_pixel_symmetric": "half_pixel_symmetric",
    "pytorch_half_pixel": "half_pixel_or_first",
    "align_corners": "align_corners",
    "asymmetric": "asymmetric",
    "tf_crop_and_resize": None,
    "tf_half_pixel_for_nn": None,
}
_ROUNDINGS: dict[str, tuple[str, Callable[[Tensor], Tensor]]] = {
    "round_prefer_floor": ("half_down", lambda x: (x - 0.5).apply("ceil")),
    "round_prefer_ceil": ("half_up", lambda x: (x + 0.5).apply("floor")),
    "floor": ("floor", lambda x: x.apply("floor")),
    "ceil": ("ceil", lambda x: x.apply("ceil")),
}
_F32_BITS = 24
#: A scale with no greater denominator, such as 1.5, multiplies any likely extent exactly.
_EXACT_DENOMINATOR = 256


def _scale(n: Extent, factor: float) -> Extent:
    """The floor of the product in f32, as ONNX Runtime takes it: 10 times 0.7 rounds up to 7.

    Sizes are integers, so this adds half of the product's last place, which doubles with each bit
    that it has beyond those of an f32. That is exact for results below 2^23.
    """
    numerator, denominator = factor.as_integer_ratio()
    product = n * numerator
    if denominator <= _EXACT_DENOMINATOR:
        return product // denominator
    bits = range(_F32_BITS, min(denominator.bit_length() + _F32_BITS - 2, 2 * _F32_BITS))
    half = sum((n >= divide_up(2**i, numerator)) * 2 ** max(i - _F32_BITS - 1, 0) for i in bits)
    return (product + half) // denominator


def _find_sizes(old: list[Extent], scales: Any, given: Any, policy: str) -> tuple[Any, Any]:
    """The new extents, and the scales if they are not the ratios of the extents."""
    if given is None or count(given) == 0:
        factors = numbers(scales)
        return [_scale(n, factor) for n, factor in zip(old, factors, strict=True)], factors
    policies = {"stretch": None, "not_larger": min, "not_smaller": max}
    if not (best := choose("keep_aspect_ratio_policy", policy, policies)):
        return sizes(given), None
    factor = best(m / int(n) for m, n in zip(numbers(given), old, strict=True))
    return [int(factor * int(n) + 0.5) for n in old], [factor] * len(old)


@rule("Resize", "Upsample")
def _resize(x: Tensor, *inputs: Any, version: int, mode: str, **options: Any) -> Tensor:
    if mode != "nearest" and not is_float(x):
        exact = x.to("float32" if x.dtype in ("int8", "uint8") else "float64")
        y = _resize(exact, *inputs, version=version, mode=mode, **options)
        low, high = get_range(x.dtype)
        return y.apply("roundeven").maximum(low).minimum(high).to(x.dtype)
    if version < 11:
        inputs = None, options.get("scales", *inputs)
        options = dict(coordinate_transformation_mode="asymmetric", nearest_mode="floor")
        # ONNX Runtime, for which such models were made, rounds up where it shrinks.
        shrinks = [scale < 1 for scale in numbers(inputs[1]) if scale != 1]
        if mode == "nearest" and any(shrinks):
            if not all(shrinks):
                raise CompileError("before opset 11, nearest cannot both shrink and stretch")
            options["nearest_mode"] = "ceil"
    roi, scales, given = complete(inputs, 3)
    axes = [wrap(axis, x.ndim) for axis in options.get("axes", range(x.ndim))]
    old, method = [x.shape[axis] for axis in axes], choose("mode", mode, METHODS)
    new, scales = _find_sizes(
        old, scales, given, options.get("keep_aspect_ratio_policy", "stretch")
    )
    if 0 in new:
        resized = dict(zip(axes, new, strict=True))
        return x.graph.full([resized.get(axis, n) for axis, n in enumerate(x.shape)], 0, x.dtype)
    kind = options["coordinate_transformation_mode"]
    coordinates = choose("coordinate_transformation_mode", kind, _COORDINATES)
    if coordinates is None:
        return _resize_by_taps(x, axes, new, scales, roi, method, options)
    changed = [i for i, n in enumerate(old) if n != new[i] or (scales and scales[i] != 1)]
    changed.sort(key=axes.__getitem__)
    if not changed:
        return x
    settings = dict(rounding=choose("nearest_mode", options["nearest_mode"], _ROUNDINGS)[0])
    if method != "nearest":
        settings = {key: options.get(key) for key in ("exclude_outside", "antialias")}
    return ops.resize(
        x,
        method=method,
        axes=[axes[i] for i in changed],
        sizes=[new[i] for i in changed],
        scales=scales and [scales[i] for i in changed],
        coordinates=coordinates,
        cubic_a=options["cubic_coeff_a"] if method == "cubic" else None,
        **settings,
    )


def _resize_by_taps(
    x: Tensor, axes: list[int], new: Any, scales: Any, roi: Tensor, method: str, options: Any
) -> Tensor:
    """For the coordinates that `fused.resize` lacks."""
    kind, y = options["coordinate_transformation_mode"], x
    if options.get("antialias") or options.get("exclude_outside"):
        raise CompileError(f"antialias and exclude_outside are not supported with {kind}")
    is_inside = x.graph.full([], True, "bool")
    for i, axis in enumerate(axes):
        n, o = x.shape[axis], x.graph.iota([new[i]], 0, "float32")
        m = x.graph.full([], n if scales else new[i], "float32") * (scales[i] if scales else 1)
        if kind == "tf_half_pixel_for_nn":
            at = (o + 0.5) / (scales[i] if scales else m / n)
        else:
            start, end = (pick(roi, 0, j).to("float32") for j in (i, i + len(axes)))
            reach = o * (end - start) * (n - 1) / (m - 1) + start * (n - 1)
            at = ops.where(m > 1, reach, (start + end) * (n - 1) / 2)
            is_inside &= align((at >= 0) & (at <= n - 1), axis, x.ndim)
        if method == "nearest":
            y = take(
                y, axis, clamp_index(_ROUNDINGS[options["nearest_mode"]][1](at).to("int64"), n)
            )
        else:
            taps = find_taps(at, method, options["cubic_coeff_a"])
            y = sum(
                take(y, axis, clamp_index(j, n)) * align(weight.to(y.dtype), axis, y.ndim)
                for j, weight in taps
            )
    outside = options["extrapolation_value"]
    return ops.where(is_inside, y, outside if is_float(x) else int(outside))
