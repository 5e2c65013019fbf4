"""Finds the elements of small tensors that depend on no data: sizes, starts and initial values."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from frit._kinds import numpy_dtype
from frit.stablehlo import _sizes
from frit.stablehlo._ir import Op, Region, Type, Value
from frit.stablehlo._sizes import Integer, Symbolic, is_less

Elements = np.ndarray[Any, Any]

#: The paddings of a tensor of the greatest rank have this many elements.
_MOST_ELEMENTS = 128
#: A size that grows past this many terms is left to the device.
_MOST_TERMS = 32
#: The operands of these ops give the shape of the result, from this position on.
_FIRST_SIZES = {
    "dynamic_iota": 0,
    **dict.fromkeys(("dynamic_broadcast_in_dim", "dynamic_reshape"), 1),
    **dict.fromkeys(("real_dynamic_slice", "set_dimension_size"), 1),
    **dict.fromkeys(("dynamic_conv", "dynamic_gather", "dynamic_pad", "rng"), 2),
    "@stablehlo.dynamic_top_k": 1,
}

_COMPARISONS: dict[str, Callable[[Integer, Integer], Integer]] = {
    "LT": is_less,
    "GT": lambda a, b: is_less(b, a),
    "LE": lambda a, b: 1 - is_less(b, a),
    "GE": lambda a, b: 1 - is_less(a, b),
    "NE": lambda a, b: is_less(a, b) + is_less(b, a),
    "EQ": lambda a, b: 1 - is_less(a, b) - is_less(b, a),
}
#: On integers. A boolean is 1 or 0.
_ARITHMETIC: dict[str, Callable[..., Integer]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "negate": operator.neg,
    "divide": _sizes.divide,
    "remainder": lambda a, b: a - b * _sizes.divide(a, b),
    "minimum": _sizes.minimum,
    "maximum": _sizes.maximum,
    "clamp": lambda low, x, high: _sizes.minimum(_sizes.maximum(x, low), high),
    "abs": lambda x: _sizes.maximum(x, -x),
    "sign": lambda x: is_less(0, x) - is_less(x, 0),
    "select": lambda holds, a, b: b + holds * (a - b),
    "convert": lambda x: x,
}
_MODULAR = ("add", "subtract", "multiply", "negate", "convert")
_LOGIC: dict[str, Callable[..., Integer]] = {
    "and": operator.mul,
    "or": _sizes.maximum,
    "not": lambda x: 1 - x,
    "convert": lambda x: _COMPARISONS["NE"](x, 0),
}


def _is_integer(of: Type) -> bool:
    return "float" not in of.dtype


def _is_counter(of: Type) -> bool:
    return not of.shape and of.dtype in ("int32", "int64")


def _as_elements(x: Any) -> Elements:
    return np.array(x, dtype=object)


def _wrap(x: Integer, to: Type) -> Integer | None:
    """Sizes are taken to fit in 32 bits and a sign, and in nothing less."""
    if isinstance(x, Symbolic):
        fits = to.dtype in ("bool", "int32", "int64") or (
            to.bits >= 32 and _sizes.is_nonnegative(x)
        )
        return x if fits and len(x.terms) <= _MOST_TERMS else None
    least = -(1 << to.bits - 1) if to.dtype.startswith("int") else 0
    return (x - least) % (1 << to.bits) + least


def _compute(op: Op, name: str, operands: list[Elements]) -> Elements | None:
    result = op.results[0].type
    if name == "convert" and not _is_integer(result):
        if any(isinstance(x, Symbolic) or abs(x) > 2**24 for x in operands[0].flat):
            return None
        with np.errstate(all="ignore"):
            return _read(operands[0].astype(np.float64).astype(numpy_dtype(result.dtype)))
    function = (_LOGIC if result.dtype == "bool" else _ARITHMETIC).get(name)
    if name == "compare":
        function = _COMPARISONS[op.attributes["comparison_direction"]]
    if not function or not all(_is_integer(each.type) for each in op.operands):
        return None
    # What a loop carries may overflow, which only sums and products survive.
    if name not in _MODULAR and any(get_sizes(each) is None for each in op.operands):
        return None
    elements = [_wrap(function(*each), result) for each in np.broadcast(*operands)]
    return (
        None if None in elements else _as_elements(elements).reshape(np.broadcast(*operands).shape)
    )


def _move(op: Op, name: str, operands: list[Elements], shape: Any) -> Elements | None:
    x, attributes = operands[0], op.attributes
    if name == "reshape":
        return x.reshape(shape)
    if name == "concatenate":
        return np.concatenate(operands, attributes["dimension"])
    if name == "slice":
        bounds = (attributes[each] for each in ("start_indices", "limit_indices", "strides"))
        return _as_elements(x[tuple(map(slice, *bounds))])
    if name == "broadcast_in_dim":
        axes = attributes["broadcast_dimensions"]
        new = [axis for axis in range(len(shape)) if axis not in axes]
        return np.broadcast_to(np.expand_dims(x.transpose(np.argsort(axes)), new), shape)
    return _compute(op, name, operands)


def _read(array: Elements) -> Elements:
    convert = float if "float" in array.dtype.name else int
    return _as_elements([convert(each) for each in array.flat]).reshape(array.shape)


def get_extent(x: Value, axis: int) -> Integer:
    extent = x.type.shape[axis]
    return _sizes.make_atom("size", x, axis, is_nonnegative=True) if extent is None else extent


def find_known(op: Op) -> Elements | None:
    """The elements of the op's one result, if those of its operands give them."""
    name, shape = op.name.removeprefix("stablehlo."), op.results[0].type.shape
    if len(op.results) > 1 or None in shape or math.prod(shape) > _MOST_ELEMENTS:  # type: ignore[arg-type]
        return None
    if name == "constant":
        return _read(op.attributes["value"])
    if name == "get_dimension_size":
        return _as_elements(get_extent(op.operands[0], op.attributes["dimension"]))
    operands = [each.known for each in op.operands if each.known is not None]
    if not operands or len(operands) < len(op.operands):
        return None
    return _move(op, name, operands, shape)


def make_unknown(carried: Value) -> Elements | None:
    """Stands for an integer that a loop carries, so that what counts with it can be told."""
    if not _is_counter(carried.type):
        return None
    return _as_elements(_sizes.make_atom("carried", carried, is_nonnegative=False))


def get_producer(x: Value, name: str) -> Op | None:
    return x.producer if x.producer and x.producer.name == f"stablehlo.{name}" else None


def find_window(op: Op) -> Value | None:
    """The sizes of a `real_dynamic_slice` of neighbours, if its limits add them to its starts."""
    if op.name != "stablehlo.real_dynamic_slice":
        return None
    _, starts, limits, steps = op.operands
    add = get_producer(limits, "add")
    if not add or starts not in add.operands or set(get_sizes(steps) or []) != {1}:
        return None
    return add.operands[add.operands[0] is starts]


def list_size_arguments(body: Region) -> list[Value]:
    """The integers of rank 0 among a function's arguments from which some extent follows."""
    pending: list[Value] = []
    for op in body.walk():
        first = _FIRST_SIZES.get(op.name.removeprefix("stablehlo."))
        if first is not None and None in op.results[0].type.shape:
            window = find_window(op)
            pending += [window] if window else op.operands[first:]
    reached: set[Value] = set()
    while pending:
        x = pending.pop()
        if x not in reached and x.type.is_small and x.known is None:
            reached.add(x)
            pending += x.producer.operands if x.producer else []
    return [x for x in body.arguments if x in reached and _is_counter(x.type)]


def make_size(argument: Value) -> Elements:
    """Stands for an argument that the host is given."""
    return _as_elements(_sizes.make_atom("argument", argument, is_nonnegative=False))


def get_scalar(x: Value) -> Any:
    """The one element of `x`, if it is known."""
    return x.known.item() if x.known is not None and x.known.size == 1 else None


def get_sizes(x: Value) -> list[Integer] | None:
    """The integers in `x`, if the host can compute them."""
    if x.known is None or not all(getattr(each, "is_size", True) for each in x.known.flat):
        return None
    return list(x.known.flat)
