"""The primitives of the `view` and `axis` dialects, as functions of Values."""

import math
from collections.abc import Callable, Iterable, Sequence

import torch

from frit.torch._ir.builder import Builder
from frit.torch._ir.types import Shape, Size, same, settle, spell_type
from frit.torch._ir.value import (
    Operand,
    Value,
    apply_all,
    expand,
    is_tensor,
    join_names,
    join_types,
    resize,
    scalar,
)


def create(head: str, operands: list[Value], dtype: torch.dtype, shape: Shape) -> Value:
    """An op whose syntax is `head : (operand types) -> result type`."""
    result = Value(operands[0].builder, "", dtype, shape)
    (result.name,) = result.builder.emit_located(
        f"{head} : ({join_types(operands)}) -> {result.type}"
    )
    return result


def create_unary(head: str, x: Value, shape: Shape, dtype: torch.dtype | None = None) -> Value:
    """An op whose syntax is `head : operand type -> result type`."""
    result = Value(x.builder, "", dtype or x.dtype, shape)
    (result.name,) = x.builder.emit_located(f"{head} : {x.type} -> {result.type}")
    return result


def replace(shape: Shape, axis: int, *sizes: Size) -> list[Size]:
    """`shape` with any number of `sizes` in the place of one axis."""
    return [*shape[:axis], *sizes, *shape[axis + 1 :]]


# Sources


def full(builder: Builder, shape: Shape, fill: Operand, dtype: torch.dtype) -> Value:
    (element,) = apply_all(builder, lambda x: [scalar(builder, x, dtype)], fill)
    return expand(element, shape)


def iota(builder: Builder, shape: Shape, axis: int, dtype: torch.dtype = torch.int64) -> Value:
    result = Value(builder, "", dtype, shape)
    text = f"pw.iota {builder.spell_sizes(shape)} axis {axis} : {result.type}"
    (result.name,) = builder.emit_located(text)
    return result


# Views


def reshape(x: Value, shape: Shape) -> Value:
    return resize("reshape", x, shape)


def unsqueeze(x: Value, axis: int) -> Value:
    return reshape(x, [*x.shape[:axis], 1, *x.shape[axis:]])


def flatten(x: Value, first: int = 0) -> Value:
    """Merges the axes from `first` on."""
    return reshape(x, [*x.shape[:first], math.prod(x.shape[first:])])


def align(x: Value, axis: int, rank: int) -> Value:
    """Lets `x` broadcast against a tensor of `rank` axes, of which its first is `axis`."""
    return reshape(x, [*x.shape, *[1] * (rank - axis - x.rank)])


def permute(x: Value, order: Iterable[int]) -> Value:
    order = list(order)
    if order == sorted(order):
        return x
    return create_unary(f"view.permute {x.name} {order}", x, [x.shape[axis] for axis in order])


def invert(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)


def move(x: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(x.rank) if axis != source]
    order.insert(destination, source)
    return permute(x, order)


def flip(x: Value, axes: Iterable[int]) -> Value:
    if not (axes := sorted(axes)):
        return x
    (name,) = x.builder.emit_located(f"view.flip {x.name} axes {axes} : {x.type}")
    return Value(x.builder, name, x.dtype, x.shape)


def narrow(x: Value, axis: int, start: Size, size: Size, step: Size = 1) -> Value:
    if same(start, 0) and same(size, x.shape[axis]):
        return x
    shape = replace(x.shape, axis, size)
    if not isinstance(step := settle(step), int):
        return gather(x, {axis: iota(x.builder, shape, axis) * step + start})
    spell = x.builder.spell_size
    head = f"view.narrow {x.name} axis {axis} start {spell(start)} size {spell(size)} step {step}"
    return create_unary(head, x, shape)


def select(x: Value, axis: int, index: Size) -> Value:
    return reshape(narrow(x, axis, index, 1), replace(x.shape, axis))


def pad(x: Value, margins: dict[int, tuple[Size, Size]], fill: Operand = 0) -> Value:
    """Adds (low, high) elements to some axes. A negative amount crops."""
    if all(same(amount, 0) for pair in margins.values() for amount in pair):
        return x
    low, high = zip(*(margins.get(axis, (0, 0)) for axis in range(x.rank)), strict=True)
    spell, element = x.builder.spell_sizes, scalar(x.builder, fill, x.dtype)
    head = f"view.pad {x.name} low {spell(low)} high {spell(high)} fill {element.name}"
    return create_unary(head, x, [sum(each) for each in zip(low, x.shape, high, strict=True)])


def dilate(x: Value, axis: int, step: Size) -> Value:
    """Follows each element on `axis` with `step` - 1 zeros."""
    if same(step, 1):
        return x
    spaced = pad(unsqueeze(x, axis + 1), {axis + 1: (0, step - 1)})
    return reshape(spaced, replace(x.shape, axis, x.shape[axis] * step))


def concat(parts: list[Value], axis: int) -> Value:
    if len(parts) == 1:
        return parts[0]
    shape = replace(parts[0].shape, axis, sum(part.shape[axis] for part in parts))
    return create(f"view.concat {join_names(parts)} axis {axis}", parts, parts[0].dtype, shape)


def window(x: Value, axis: int, size: Size, stride: Size = 1, dilation: Size = 1) -> Value:
    """Sliding windows along `axis`, whose elements lie along a new last axis."""
    size, stride, dilation = map(settle, (size, stride, dilation))
    count = (x.shape[axis] - (size - 1) * dilation - 1) // stride + 1
    shape = [*replace(x.shape, axis, count), size]
    if all(isinstance(each, int) for each in (size, stride, dilation)) and size > 0:
        head = f"view.window {x.name} axis {axis} size {size} stride {stride} dilation {dilation}"
        return create_unary(head, x, shape)
    index = iota(x.builder, shape, axis) * stride + iota(x.builder, shape, x.rank) * dilation
    return gather(expand(unsqueeze(x, x.rank), [*x.shape, size]), {axis: index})


def gather(x: Value, indices: dict[int, Value]) -> Value:
    """Reads `x` at the indices given for some axes. They have the result's shape."""
    values = list(indices.values())
    # As in eager, a bad index is a failure even if a `where` discards what it reads.
    head = f"view.gather {x.name}[{join_names(values)}] axes {list(indices)} {{view.strict}}"
    return create(head, [x, *values], x.dtype, values[0].shape)


def update(x: Value, part: Value, axis: int, start: Operand) -> Value:
    """`x` with `part` from `start` on, which is a size or a tensor of rank 0."""
    where = f"({start.name} : {start.type})" if is_tensor(start) else x.builder.spell_size(start)
    head = f"view.update {x.name} with {part.name} axis {axis} start {where}"
    return create(head, [x, part], x.dtype, x.shape)


# Ops along an axis


def _adapt(combiner: str, dtype: torch.dtype) -> str:
    """The combiner that does the job for elements of type `dtype`."""
    if dtype == torch.bool:
        return {"sum": "any", "max": "any", "product": "all", "min": "all"}.get(combiner, combiner)
    is_ordered = combiner.endswith(("max", "min"))
    return f"u{combiner}" if is_ordered and not dtype.is_signed else combiner


def reduce(combiner: str, x: Value, axes: Iterable[int], keep: bool = False) -> Value:
    """Combines the elements along `axes`, which stay with the extent 1 if `keep`."""
    axes, is_position = sorted(axes), combiner.startswith("arg")
    if not axes:
        return full(x.builder, x.shape, 0, torch.int64) if is_position else x
    if is_position and x.dtype == torch.bool:
        x = x.to(torch.int8)
    head = f"axis.reduce {_adapt(combiner, x.dtype)} {x.name} axes {axes}"
    shape = [size for axis, size in enumerate(x.shape) if axis not in axes]
    result = create(head, [x], torch.int64 if is_position else x.dtype, shape)
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    return reshape(result, kept) if keep else result


def contract(
    a: Value,
    b: Value,
    over: Iterable[tuple[int, int]],
    batch: Iterable[tuple[int, int]] = (),
    dtype: torch.dtype | None = None,
) -> Value:
    """Sums products over pairs of axes. The result has the batch axes, then a's, then b's."""
    over, batch, dtype = list(over), list(batch), dtype or a.dtype
    # The op takes its operands as signed when it widens them.
    if not (a.dtype.is_signed and b.dtype.is_signed):
        a, b = a.to(dtype), b.to(dtype)

    def spell(pairs: list[tuple[int, int]]) -> str:
        return f"{[i for i, _ in pairs]} x {[j for _, j in pairs]}"

    shape = [a.shape[i] for i, _ in batch]
    for side, x in enumerate((a, b)):
        paired = [pair[side] for pair in over + batch]
        shape += [size for axis, size in enumerate(x.shape) if axis not in paired]
    head = f"axis.contract {a.name}, {b.name}{f' batch {spell(batch)}' if batch else ''}"
    return create(f"{head} over {spell(over)}", [a, b], dtype, shape)


def scatter(x: Value, indices: dict[int, Value], updates: Value, combiner: str = "") -> Value:
    """`x` with `updates` written at the indices given for some axes, or combined with it there."""
    values = list(indices.values())
    head = f"axis.scatter {combiner and _adapt(combiner, x.dtype)} {x.name}[{join_names(values)}]"
    head += f" axes {list(indices)} with {updates.name}"
    return create(head, [x, *values, updates], x.dtype, x.shape)


def scan(
    step: Callable[[list[Value], list[Value]], tuple[list[Value], list[Value]]],
    inputs: list[Value],
    states: list[Value],
    axis: int,
) -> tuple[list[Value], list[Value]]:
    """Loops along `axis`. Both `step` and the loop take (inputs, states) to (outputs, states)."""
    builder, length = inputs[0].builder, inputs[0].shape[axis]
    slices = [Value(builder, builder.make_name(), x.dtype, replace(x.shape, axis)) for x in inputs]
    carried = [Value(builder, builder.make_name(), x.dtype, x.shape) for x in states]
    with builder.region() as body:
        outputs, following = step(slices, carried)
        yielded = [*outputs, *(reshape(a, b.shape) for a, b in zip(following, states, strict=True))]
        builder.write(f"axis.yield {join_names(yielded)} : {join_types(yielded)}")

    def bind(inner: list[Value], outer: list[Value]) -> str:
        return ", ".join(f"{a.name} = {b.name}" for a, b in zip(inner, outer, strict=True))

    types = [(x.dtype, [*x.shape[:axis], length, *x.shape[axis:]]) for x in outputs]
    types += [(x.dtype, x.shape) for x in states]
    head = f"axis.scan axis {axis} ({bind(slices, inputs)}) init ({bind(carried, states)})"
    head += f" : ({join_types(inputs + states)}) -> ({', '.join(spell_type(*t) for t in types)})"
    names = builder.emit_located(head, len(types), body)
    results = [Value(builder, name, *type) for name, type in zip(names, types, strict=True)]
    return results[: len(outputs)], results[len(outputs) :]
