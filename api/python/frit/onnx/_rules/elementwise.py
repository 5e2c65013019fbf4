"""Ops on each element."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from frit import ops
from frit._errors import CompileError
from frit.onnx._graph import Known, Tensor, number
from frit.onnx._rules.table import RULES, align, choose, rule, widened, wrap
from frit.onnx._types import CODED, bitcast, cast, get_type, is_float, type_of, with_coding


def _unary(op: str) -> Callable[..., Tensor]:
    return lambda x: x.apply(op)


def _binary(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Before opset 7, `axis` says where the axes of `b` start."""
    return lambda a, b, *, broadcast=0, axis=None: function(
        a, b if axis is None else align(b, wrap(axis, a.ndim), a.ndim)
    )


def _nonzero(divisor: Tensor) -> Tensor:
    return divisor.check(divisor != 0, "an integer is divided by zero")


def _divide(a: Tensor, b: Tensor) -> Tensor:
    return a / b if is_float(a) else a.apply("truncdiv", _nonzero(b))


def _power(a: Tensor, b: Tensor) -> Tensor:
    if is_float(a) and (a.dtype == b.dtype or isinstance(b, Known)):
        exponent = b.array.astype(a.dtype) if a.dtype != b.dtype else None
        if exponent is None or (exponent.astype(b.dtype) == b.array).all():
            return a ** b.to(a.dtype)
    if is_float(a) or is_float(b):
        return (a.to("float64") ** b.to("float64")).to(a.dtype)
    return (a.to("int64") ** b.to("int64")).to(a.dtype)


def _softplus(x: Tensor) -> Tensor:
    return x.maximum(0) + (-abs(x)).exp().apply("log1p")


def _hard_sigmoid(x: Tensor, *, alpha: float, beta: float) -> Tensor:
    return (x * alpha + beta).minimum(1).maximum(0)


def _elu(x: Tensor, *, alpha: float) -> Tensor:
    return ops.where(x < 0, x.apply("expm1") * alpha, x)


_PLAIN = "Abs Acos Acosh Asin Asinh Atan Atanh Ceil Cos Cosh Erf Exp Expm1 Floor Log Log1p Neg Not"
_PLAIN += " Sigmoid Sin Sinh Sqrt Tan Tanh"
_BINARY: dict[str, Callable[..., Tensor]] = {
    "Add": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "Div": _divide,
    "Pow": _power,
    "And": operator.and_,
    "Or": operator.or_,
    "Xor": operator.xor,
    "BitwiseAnd": operator.and_,
    "BitwiseOr": operator.or_,
    "BitwiseXor": operator.xor,
    "Equal": operator.eq,
    "Less": operator.lt,
    "LessOrEqual": operator.le,
    "Greater": operator.gt,
    "GreaterOrEqual": operator.ge,
}
#: The activations, which a recurrent op may name too.
FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Celu": lambda x, *, alpha: x.maximum(0) + ((x / alpha).apply("expm1") * alpha).minimum(0),
    "Elu": _elu,
    "HardSigmoid": _hard_sigmoid,
    "HardSwish": lambda x: x * _hard_sigmoid(x, alpha=1 / 6, beta=0.5),
    "LeakyRelu": lambda x, *, alpha: ops.where(x < 0, x * alpha, x),
    "Mish": lambda x: x * _softplus(x).tanh(),
    "Selu": lambda x, *, alpha, gamma: _elu(x, alpha=alpha) * gamma,
    "Softplus": _softplus,
    "Softsign": lambda x: x / (abs(x) + 1),
    "Swish": lambda x, *, alpha: x * (x * alpha).sigmoid(),
    "ThresholdedRelu": lambda x, *, alpha: ops.where(x > alpha, x, 0),
    "Sum": lambda *xs: functools.reduce(operator.add, xs),
    "Mean": lambda *xs: functools.reduce(operator.add, xs) / len(xs),
}

RULES |= {name: _unary(name.lower()) for name in _PLAIN.split()}
RULES |= {name: _binary(function) for name, function in _BINARY.items()}
RULES |= {name: widened(function) for name, function in FORMULAS.items()}
RULES |= {
    "BitwiseNot": _unary("not"),
    "BitShift": lambda x, by, *, direction: x.apply(
        choose("direction", direction, {"LEFT": "shl", "RIGHT": "shr"}), by
    ),
    "Round": _unary("roundeven"),
    "Reciprocal": lambda x: 1 / x,
    "Relu": lambda x: x.relu() if is_float(x) else x.maximum(0),
    "PRelu": lambda x, slope, *, version: ops.where(
        x < 0, x * (align(slope, 1, x.ndim) if version < 7 and slope.ndim == 1 else slope), x
    ),
    "Gelu": lambda x, *, approximate="none": x.apply(
        choose("approximate", approximate, {"none": "gelu", "tanh": "gelu_tanh"})
    ),
    "Sign": lambda x: ops.where(x != x, x, (x > 0).to(x.dtype) - (x < 0).to(x.dtype)),
    "IsNaN": lambda x: x != x,
    "IsInf": lambda x, *, detect_negative, detect_positive: (
        (x == -math.inf) & bool(detect_negative) | (x == math.inf) & bool(detect_positive)
    ),
    "Max": lambda *xs: functools.reduce(lambda a, b: a.maximum(b), xs),
    "Min": lambda *xs: functools.reduce(lambda a, b: a.minimum(b), xs),
    "Where": lambda condition, a, b: ops.where(condition, a, b),
    "Cast": lambda x, *, to, **rounding: cast(x, get_type(to), **rounding),
    "CastLike": lambda x, like, **rounding: cast(x, type_of(like), **rounding),
}


@rule("Clip")
def _clip(x: Tensor, min: Any = None, max: Any = None) -> Tensor:
    x = x if min is None else x.maximum(min)
    return x if max is None else x.minimum(max)


@rule("Mod")
def _mod(a: Tensor, b: Tensor, *, fmod: int) -> Tensor:
    rest = a.rem(b if is_float(a) else _nonzero(b))
    if fmod:
        return rest
    rest = ops.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)
    return rest.apply("copysign", b) if is_float(a) else rest


@rule("BitCast")
def _bit_cast(x: Tensor, *, to: int) -> Tensor:
    source, dtype = type_of(x), get_type(to)
    if np.dtype(source).itemsize != np.dtype(dtype).itemsize:
        raise CompileError(f"expected types of one width, found {source} and {dtype}")
    if dtype in CODED:
        return with_coding(x.to("uint8"), dtype)
    if is_float(x) and "float" in dtype:
        return bitcast(bitcast(x, f"int{8 * np.dtype(dtype).itemsize}"), dtype)
    return bitcast(x, dtype)


@rule("Dropout")
def _dropout(
    x: Tensor,
    ratio: Any = None,
    training_mode: Tensor = None,
    *,
    version: int,
    seed: int = 0,
    is_test: int = 1,
) -> tuple[Tensor, Tensor]:
    is_training = number(training_mode) if training_mode is not None else not is_test
    if is_training and (ratio is None or number(ratio) != 0):
        raise CompileError("dropping elements at random is not supported")
    return x, x.graph.full(x.shape, 1, "bool" if version >= 10 else x.dtype)
