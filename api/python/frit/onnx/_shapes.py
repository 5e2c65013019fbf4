"""The shape of an op's result in terms of its operands' sizes.

A graph says only that an extent is left to run time. This says which size it is.
"""

from collections.abc import Callable, Sequence
from typing import Any

from frit._errors import CompileError
from frit._graph import Node
from frit.onnx._sizes import Extent, Size, count_windows, find_bounds

Shape = Sequence[Extent]


def _is_single(n: Extent) -> bool:
    """Whether it is 1 unless a tensor is empty, as that of the slice `x[:1]` is."""
    return isinstance(n, Size) and find_bounds(n)[1] == 1


def _meet(extents: Sequence[Extent]) -> Extent:
    """The simplest of extents that broadcast. A call must give those of run time alike."""
    if len({n for n in extents if isinstance(n, int)} - {1}) > 1:
        raise CompileError(f"the extents {list(extents)} do not broadcast")
    chosen = min(extents, key=lambda n: (n == 1, _is_single(n), getattr(n, "complexity", 0)))
    for other in extents:
        if isinstance(other, Size) and other != chosen:
            other.graph.require_equal(other, 1 if _is_single(other) else chosen)
    return chosen


def broadcast(*shapes: Shape) -> list[Extent]:
    rank = max(map(len, shapes))
    columns = zip(*([1] * (rank - len(each)) + list(each) for each in shapes), strict=True)
    return list(map(_meet, columns))


def fix_singles(x: Any, shape: Shape) -> Any:
    """The graph broadcasts only an extent that it knows to be 1. `x` is to broadcast to `shape`."""
    pairs = zip(x.shape, shape[len(shape) - x.ndim :], strict=True)
    fixed = tuple(1 if _is_single(n) and n != wanted else n for n, wanted in pairs)
    return x if fixed == tuple(x.shape) else x.reshape(fixed)


def prepare(op: str, operands: Sequence[Any]) -> Sequence[Any]:
    """The operands, in shapes that the graph can broadcast if the op is elementwise."""
    tensors = [x for x in operands if isinstance(x, Node) and x.ndim]
    if op in _RULES or len(tensors) < 2 or not any(_is_single(n) for x in tensors for n in x.shape):
        return operands
    shape = broadcast(*(x.shape for x in tensors))
    return [fix_singles(x, shape) if isinstance(x, Node) and x.ndim else x for x in operands]


def replace(shape: Shape, axis: int, *extents: Extent) -> list[Extent]:
    axis %= len(shape)
    return [*shape[:axis], *extents, *shape[axis + 1 :]]


def _without(shape: Shape, axes: Sequence[int]) -> list[Extent]:
    dropped = [axis % len(shape) for axis in axes]
    return [n for axis, n in enumerate(shape) if axis not in dropped]


def _reduce(x: Shape, axes: Sequence[int], keep: bool = False, **_: Any) -> Shape:
    reduced = [axis % len(x) for axis in axes] or range(len(x))
    return [1 if i in reduced else n for i, n in enumerate(x)] if keep else _without(x, reduced)


def _matmul(x: Shape, y: Shape, **_: Any) -> Shape:
    return [*broadcast(x[:-2], y[:-2]), *x[-2:-1], *(y[-1:] if len(y) > 1 else ())]


def _contract(x: Shape, y: Shape, **axes: Any) -> Shape:
    batch = axes.get("lhs_batch", ())
    rows = _without(x, [*batch, *axes["lhs_over"]])
    columns = _without(y, [*axes.get("rhs_batch", ()), *axes["rhs_over"]])
    return [*(x[axis] for axis in batch), *rows, *columns]


def _gather(x: Shape, axes: Any, indices: Any, **_: Any) -> Shape:
    for axis in [axes] if isinstance(axes, int) else axes:
        x = replace(x, axis, 1)
    return broadcast(x, *(each.shape for each in (indices if type(indices) is list else [indices])))


def _slide(x: Shape, window: Shape, **options: Any) -> Shape:
    if options.get("ceil"):
        return [*x[:2], *[None] * len(window)]
    lists = (options[key] for key in ("low", "high", "dilations", "strides"))
    counts = (
        count_windows(low + n + high, (k - 1) * dilation + 1, stride)
        for n, k, low, high, dilation, stride in zip(x[2:], window, *lists, strict=True)
    )
    return [*x[:2], *counts]


def _convolution(x: Shape, w: Shape, sizes: Shape | None = None, **options: Any) -> Shape:
    return [x[0], w[0], *(_slide(x, w[2:], **options)[2:] if sizes is None else sizes)]


def _resize(x: Shape, axes: Sequence[int], sizes: Shape, **_: Any) -> Shape:
    resized = dict(zip(axes, sizes, strict=True))
    return [resized.get(axis, n) for axis, n in enumerate(x)]


def _stack(*parts: Shape, axis: int) -> Shape:
    shape = list(parts[0])
    shape.insert(axis % (len(shape) + 1), len(parts))
    return shape


_RULES: dict[str, Callable[..., Shape]] = {
    **dict.fromkeys(("expand", "full", "iota"), lambda *_, shape, **__: shape),
    **dict.fromkeys(("sum", "product", "mean", "max", "min", "any", "all"), _reduce),
    **dict.fromkeys(("argmax", "argmin"), _reduce),
    **dict.fromkeys(("max_pool", "average_pool"), _slide),
    **dict.fromkeys(("scatter", "update", "batch_norm"), lambda x, *_, **__: x),
    **dict.fromkeys(("input", "scan", "while", "yield", "dynamic"), lambda *_, **__: []),
    "reshape": lambda _, shape: [None if n == -1 else n for n in shape],
    "permute": lambda x, axes: [x[axis] for axis in axes],
    "transpose": lambda x: [*x[:-2], x[-1], x[-2]],
    "narrow": lambda x, axis, size, **_: replace(x, axis, size),
    "pad": lambda x, low, high, **_: [sum(each) for each in zip(low, x, high, strict=True)],
    "concat": lambda *parts, axis: replace(parts[0], axis, sum(each[axis] for each in parts)),
    "stack": _stack,
    "sort": lambda x, axis, first=None, **_: x if first is None else replace(x, axis, first),
    "gather": _gather,
    "matmul": _matmul,
    "contract": _contract,
    "convolution": _convolution,
    "resize": _resize,
    "attention": lambda q, k, v, **_: [*q[:3], v[3]],
}


def infer(op: str, operands: Sequence[Any], options: dict[str, Any]) -> Shape:
    """Holds None for an extent that is a new size, and is empty if all are.

    An op without a rule is elementwise.
    """
    shapes = [each.shape for each in operands if isinstance(each, Node)]
    return _RULES[op](*shapes, **options) if op in _RULES else broadcast(*shapes)
