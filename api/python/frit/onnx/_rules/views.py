"""Ops that make a tensor, or move its elements by their positions alone."""

import math
from typing import Any

import numpy as np

from frit import ops
from frit._errors import CompileError
from frit.onnx import _sizes
from frit.onnx._graph import Array, Known, SizedGraph, Tensor, count, number, numbers, size, sizes
from frit.onnx._rules.table import (
    RULES,
    choose,
    expand,
    pad,
    positions,
    rule,
    split,
    take,
    unsqueeze,
    wrap,
)
from frit.onnx._shapes import replace
from frit.onnx._sizes import Extent, clamp, divide_up, find_bounds, maximum, minimum, select
from frit.onnx._types import get_type, is_float, make_constant, widen, with_coding

RULES |= {
    "Identity": lambda x=None: (x,),
    "Shape": lambda x, *, start=0, end=None: x.graph.know(x.shape[start:end], "int64"),
    "Size": lambda x: x.graph.know(count(x), "int64"),
    "Concat": lambda *parts, axis: ops.concat(parts, axis),
    "Expand": lambda x, shape: expand(x, sizes(shape)),
    "Transpose": lambda x, *, perm=None: x.permute(perm or list(reversed(range(x.ndim)))),
    "Unsqueeze": lambda x, axes: unsqueeze(x, *numbers(axes)),
}


@rule("Constant")
def _constant(*, graph: SizedGraph, outputs: list[str], **attributes: Any) -> Tensor:
    ((key, value),) = attributes.items()
    kinds = {"value": None, "sparse_value": None, "value_int": np.int64, "value_float": np.float32}
    dtype = choose("the attribute", key.removesuffix("s"), kinds)
    return make_constant(graph, np.asarray(value, dtype), outputs[0])


@rule("ConstantOfShape")
def _constant_of_shape(shape: Tensor, *, value: Array | None = None) -> Tensor:
    value = np.zeros((), np.float32) if value is None else value.reshape(())
    element = make_constant(shape.graph, value, "")
    return with_coding(element.expand(sizes(shape)), element.coding)


@rule("Range")
def _range(start: Tensor, limit: Tensor, delta: Tensor, *, stash_type: int = 1) -> Tensor:
    graph, step = start.graph, number(delta)
    if step == 0:
        raise CompileError("expected a delta other than 0")
    if not is_float(start):
        reach = (size(limit) - size(start)) * (1 if step > 0 else -1)
        length = divide_up(reach, abs(step))
    elif all(isinstance(each, Known) for each in (start, limit)):
        length = math.ceil((number(limit) - number(start)) / step)
    else:
        reach = limit.to("float64") - start.to("float64")
        length = size((reach / step).apply("ceil").to("int64"))
    first = widen(start).reshape([])
    return (first + graph.iota([maximum(length, 0)], 0, first.dtype) * step).to(start.dtype)


@rule("EyeLike")
def _eye_like(x: Tensor, *, k: int, dtype: int | None = None) -> Tensor:
    return (positions(x, 1) - positions(x, 0) == k).to(get_type(dtype) if dtype else x.dtype)


@rule("Trilu")
def _trilu(x: Tensor, k: Tensor = None, *, upper: int) -> Tensor:
    diagonal, k = positions(x, -1) - positions(x, -2), 0 if k is None else k.reshape([])
    return ops.where(diagonal >= k if upper else diagonal <= k, x, 0)


@rule("Reshape")
def _reshape(x: Tensor, shape: Any, *, allowzero: int = 0) -> Tensor:
    extents = [x.shape[i] if n == 0 and not allowzero else n for i, n in enumerate(sizes(shape))]
    if extents.count(-1) == 1 and (others := -math.prod(extents)) != 0:
        extents[extents.index(-1)] = count(x) // others
    return x.reshape(extents)


@rule("Flatten")
def _flatten(x: Tensor, *, axis: int) -> Tensor:
    axis = axis if axis == x.ndim else wrap(axis, x.ndim)
    return x.reshape(math.prod(x.shape[:axis]), math.prod(x.shape[axis:]))


@rule("Squeeze")
def _squeeze(x: Tensor, axes: Any = None) -> Tensor:
    if axes is None:
        dropped = [axis for axis, n in enumerate(x.shape) if _sizes.equal(n, 1)]
    else:
        dropped = [wrap(axis, x.ndim) for axis in numbers(axes)]
    return x.reshape([n for axis, n in enumerate(x.shape) if axis not in dropped])


def _from_end(position: Extent, extent: Extent) -> Extent:
    return select(position < 0, position + extent, position)


@rule("Slice")
def _slice(x: Tensor, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Tensor:
    starts, ends = sizes(starts), sizes(ends)
    axes, steps = numbers(axes) or range(len(starts)), numbers(steps) or [1] * len(starts)
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        n = x.shape[wrap(axis, x.ndim)]
        start, end = _from_end(start, n), _from_end(end, n)
        if step < 0:
            x, start, end = x.flip(axis), n - 1 - maximum(start, 0), n - 1 - end
        is_single = find_bounds(minimum(end, n) - start)[1] == 1
        start, end, step = clamp(start, 0, n), clamp(end, 0, n), min(abs(step), 2**31)
        extent = divide_up(maximum(end - start, 0), step)
        x = x.narrow(axis, start, minimum(extent, 1) if is_single else extent, step)
    return x


def _check_parts(parts: list[Extent], whole: Extent) -> None:
    if isinstance(excess := sum(parts) - whole, int) and excess:
        raise CompileError(f"expected parts that add up to the axis, found {excess} more")


@rule("Split")
def _split(x: Tensor, split_: Any = None, *, outputs: list[str], **attributes: Any) -> Any:
    axis = wrap(attributes["axis"], x.ndim)
    n, parts = x.shape[axis], sizes(attributes.get("split", split_))
    if not parts:
        each = divide_up(n, len(outputs))
        parts = [clamp(n - i * each, 0, each) for i in range(len(outputs))]
        parts = parts if "num_outputs" in attributes else [n // len(outputs)] * len(outputs)
    _check_parts(parts, n)
    if isinstance(x, Known) and x.ndim == 1 and all(isinstance(each, int) for each in parts):
        cut = np.split(x.array, np.cumsum(parts)[:-1])
        return tuple(x.graph.know(each, x.dtype) for each in cut)
    return split(x, axis, parts)


@rule("Tile")
def _tile(x: Tensor, repeats: Tensor) -> Tensor:
    pairs = list(zip(sizes(repeats), x.shape, strict=True))
    copies = unsqueeze(x, *range(0, 2 * x.ndim, 2)).expand([n for pair in pairs for n in pair])
    return copies.reshape([times * n for times, n in pairs])


_MARGINS = {
    "edge": lambda at, n: at.maximum(0).minimum(n - 1),
    "wrap": lambda at, n: at % n,
    "reflect": lambda at, n: n - 1 - abs(at % maximum(2 * n - 2, 1) - (n - 1)),
}


@rule("Pad")
def _pad(x: Tensor, pads: Any, value: Any = None, axes: Any = None, *, mode: str) -> Tensor:
    pads, axes = sizes(pads), range(x.ndim) if axes is None else numbers(axes)
    margins = list(zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True))
    margins = [each for each in margins if each[1:] != (0, 0)]
    if mode != "constant":
        source = choose("mode", mode, _MARGINS)
        for axis, low, high in margins:
            x = pad(x, axis, minimum(low, 0), minimum(high, 0))
            n, low, high = x.shape[axis], maximum(low, 0), maximum(high, 0)
            x = take(x, axis, source(x.graph.iota([low + n + high], 0, "int64") - low, n))
        return x
    if isinstance(value, float) or value is None or count(value) == 0:
        fill = value if isinstance(value, float) and is_float(x) else 0
    elif isinstance(value, Known) and x.dtype != "uint64":
        fill = size(value)
    else:
        inside = _pad(x.graph.full(x.shape, True, "bool"), pads, None, list(axes), mode=mode)
        return ops.where(inside, _pad(x, pads, None, list(axes), mode=mode), value.reshape([]))
    low, high = [0] * x.ndim, [0] * x.ndim
    for axis, before, after in margins:
        low, high = replace(low, wrap(axis, x.ndim), before), replace(high, axis, after)
    return x.pad(low, high, fill)


@rule("DepthToSpace")
def _depth_to_space(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    if choose("mode", mode, {"DCR": True, "CRD": False}):
        blocks = x.reshape(n, b, b, c // b**2, h, w).permute(0, 3, 4, 1, 5, 2)
    else:
        blocks = x.reshape(n, c // b**2, b, b, h, w).permute(0, 1, 4, 2, 5, 3)
    return blocks.reshape(n, c // b**2, h * b, w * b)


@rule("SpaceToDepth")
def _space_to_depth(x: Tensor, *, blocksize: int, mode: str = "DCR") -> Tensor:
    (n, c, h, w), b = x.shape, blocksize
    order = choose("mode", mode, {"DCR": (0, 3, 5, 1, 2, 4), "CRD": (0, 1, 3, 5, 2, 4)})
    return x.reshape(n, c, h // b, b, w // b, b).permute(order).reshape(n, c * b**2, h // b, w // b)
