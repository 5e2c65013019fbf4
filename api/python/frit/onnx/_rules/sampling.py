"""Ops that read an image between its elements, at places that data gives."""

import itertools
import math
from collections.abc import Callable
from typing import Any

from frit import ops
from frit._errors import CompileError
from frit.onnx._graph import Tensor, sizes
from frit.onnx._rules.table import (
    RULES,
    align,
    choose,
    pick,
    positions,
    rule,
    unsqueeze,
    widened,
)
from frit.onnx._rules.windows import convolve
from frit.onnx._sizes import Extent, maximum
from frit.onnx._types import is_float

#: The position of an element, and its weight.
Tap = tuple[Tensor, Any]

METHODS = {"nearest": "nearest", "linear": "linear", "cubic": "cubic"}
METHODS |= {"bilinear": "linear", "bicubic": "cubic"}


def find_taps(x: Tensor, method: str, a: float = -0.75) -> list[Tap]:
    """The elements around the coordinates `x`."""
    if method == "nearest":
        return [(x.apply("roundeven").to("int64"), 1)]
    below = x.apply("floor")
    t, first = x - below, below.to("int64")
    if method == "linear":
        return [(first, 1 - t), (first + 1, t)]
    near = [((a + 2) * d - (a + 3)) * d * d + 1 for d in (t, 1 - t)]
    far = [((a * d - 5 * a) * d + 8 * a) * d - 4 * a for d in (t + 1, 2 - t)]
    return [(first - 1, far[0]), (first, near[0]), (first + 1, near[1]), (first + 2, far[1])]


def clamp_index(at: Tensor, n: Extent) -> Tensor:
    return at.minimum(n - 1).maximum(0)


def _sample(x: Tensor, taps: list[list[Tap]], confine: Callable[..., Any] | None) -> Tensor:
    """Weighs the elements of `x` [N, C, ...] that `taps` [N, P] name on each axis, as [N, C, P].

    Without `confine`, which brings a position into an axis, what lies outside is 0.
    """
    extents, terms = x.shape[2:], []
    flat = x.reshape(*x.shape[:2], math.prod(extents))
    for corner in itertools.product(*taps):
        place, weight, is_inside = 0, 1, True
        for (at, factor), n in zip(corner, extents, strict=True):
            place, weight = place * n + (confine or clamp_index)(at, n), weight * factor
            is_inside = is_inside if confine else (at >= 0) & (at < n) & is_inside
        term = flat.gather(2, unsqueeze(place, 1))
        term = term if isinstance(weight, int) else term * unsqueeze(weight, 1).to(x.dtype)
        terms.append(term if confine else ops.where(unsqueeze(is_inside, 1), term, 0))
    return sum(terms[1:], terms[0])


def _reflect(x: Tensor, n: Extent, align_corners: int) -> Tensor:
    low, span = (0, maximum(n - 1, 1)) if align_corners else (-0.5, n)
    return (-abs(abs(x - low).rem(2 * span) - span) + span + low).minimum(n - 1).maximum(0)


@rule("GridSample")
@widened
def _grid_sample(
    x: Tensor, grid: Tensor, *, mode: str, padding_mode: str, align_corners: int
) -> Tensor:
    method, rank, taps = choose("mode", mode, METHODS), x.ndim - 2, []
    confiners = {
        "zeros": None,
        "border": clamp_index,
        "reflection": lambda at, n: _reflect(at.to(grid.dtype), n, align_corners).to("int64"),
    }
    confine = choose("padding_mode", padding_mode, confiners)
    if method != "nearest" and not is_float(x):
        raise CompileError(f"{method} interpolation is not supported for {x.dtype}")
    points = grid.reshape(grid.shape[0], math.prod(grid.shape[1:-1]), rank)
    for i, n in enumerate(x.shape[2:]):
        at = pick(points, 2, rank - 1 - i) + 1
        at = at / 2 * (n - 1) if align_corners else (at * n - 1) / 2
        if confine and method != "cubic":
            at = clamp_index(at, n) if padding_mode == "border" else _reflect(at, n, align_corners)
        taps.append(find_taps(at, method))
    return _sample(x, taps, confine).reshape(*x.shape[:2], *grid.shape[1:-1])


@rule("DeformConv")
@widened
def _deformable_convolution(
    x: Tensor,
    w: Tensor,
    offsets: Tensor,
    bias: Tensor = None,
    mask: Tensor = None,
    *,
    group: int,
    offset_group: int,
    kernel_shape: Any = None,
    **lists: list[int],
) -> Tensor:
    (batch, channels, *extents), kernel, out = x.shape, w.shape[2:], offsets.shape[2:]
    rank, images, points = len(kernel), batch * offset_group, math.prod([*kernel, *out])
    offsets, taps = offsets.reshape(images, *kernel, rank, *out), []
    for i in range(rank):
        shift = pick(offsets, 1 + rank, i)
        stride, dilation = (lists.get(key, [1] * rank)[i] for key in ("strides", "dilations"))
        start = positions(shift, 1 + rank + i) * stride - lists.get("pads", [0] * rank)[i]
        at = (start + positions(shift, 1 + i) * dilation).to(x.dtype) + shift
        taps.append(find_taps(at.reshape(images, points), "linear"))
    columns = _sample(x.reshape(images, channels // offset_group, *extents), taps, None)
    if mask is not None:
        columns *= mask.reshape(images, 1, points)
    columns = columns.reshape(batch, channels * math.prod(kernel), *out)
    w = w.reshape(w.shape[0], math.prod(w.shape[1:]), *[1] * rank)
    return convolve(columns, w, bias, group=group)


@rule("RoiAlign")
@widened
def _roi_align(
    x: Tensor,
    boxes: Tensor,
    images: Tensor,
    *,
    mode: str,
    output_height: int,
    output_width: int,
    sampling_ratio: int,
    spatial_scale: float,
    coordinate_transformation_mode: str = "output_half_pixel",
) -> Tensor:
    """The samples are [box, channel, row, sample of the row, column, sample of the column]."""
    shifts = {"half_pixel": 0.5, "output_half_pixel": 0}
    shift = choose("coordinate_transformation_mode", coordinate_transformation_mode, shifts)
    boxes, graph = boxes * spatial_scale - shift, x.graph
    is_taken = is_inside = graph.full([], True, "bool")
    taps, counts = [], 1
    for i, bins in enumerate((output_height, output_width)):
        start, end = (align(pick(boxes, 1, j), 0, 6) for j in (1 - i, 3 - i))
        width, n = (end - start if shift else (end - start).maximum(1)) / bins, x.shape[2 + i]
        per_bin = graph.full([], sampling_ratio, x.dtype) if sampling_ratio > 0 else None
        per_bin = width.apply("ceil") if per_bin is None else per_bin
        most = (
            sampling_ratio if sampling_ratio > 0 else sizes(per_bin.max().maximum(1).to("i64"))[0]
        )
        sample = align(graph.iota([most], 0, x.dtype), 3 + 2 * i, 6)
        at = start + align(graph.iota([bins], 0, x.dtype), 2 + 2 * i, 6) * width
        at += (sample + 0.5) * width / per_bin.maximum(1)
        counts, is_taken = per_bin.maximum(1) * counts, (sample < per_bin) & is_taken
        is_inside = (at >= -1) & (at <= n) & is_inside
        taps.append(
            [(clamp_index(j, n), weight) for j, weight in find_taps(clamp_index(at, n), "linear")]
        )
    wide = x.reshape(*x.shape[:3], 1, x.shape[3], 1)
    first, zero = align(images, 0, 6), graph.full([1] * 6, 0, "int64")
    terms = [
        wide.gather([0, 2, 3, 4, 5], [first, row, zero, column, zero]) * (a * b)
        for (row, a), (column, b) in itertools.product(*taps)
    ]
    if choose("mode", mode, {"avg": True, "max": False}):
        return (ops.where(is_taken & is_inside, sum(terms), 0) / counts).sum(3, 5)
    peaks = ops.where(is_inside, RULES["Max"](*terms), 0)
    peaks = ops.where(is_taken, peaks, -math.inf).max(3, 5)
    return ops.where(is_taken.any(3, 5), peaks, 0)
