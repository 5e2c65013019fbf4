"""Elementwise ops, under PyTorch's rules of type promotion."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any, NoReturn

import torch
from torch._inductor import inductor_prims  # noqa: F401 (defines prims::fma)
from torch._subclasses.fake_tensor import unset_fake_temporarily

from frit._errors import ArgumentError
from frit.torch import _checks  # noqa: F401 (defines frit::check)
from frit.torch import _primitives as ops
from frit.torch._lowerings.registry import Result, is_number, lowers
from frit.torch._types import get_bits, known, widen
from frit.torch._value import (
    Operand,
    Value,
    apply,
    apply_all,
    bitcast,
    call,
    check,
    expand,
    fmax,
    fmin,
    is_tensor,
    maximum,
    minimum,
    scalar,
    where,
)

Formula = Callable[..., Value]


def compute(out: Result, formula: Formula, *operands: Operand) -> Value:
    """Applies `formula` in the type that PyTorch computes `out` in, and rounds once."""
    builder, wide = out.builder, widen(out.dtype)
    # A tensor is first promoted to the result's type. A number keeps its precision.
    types = [out.dtype if is_tensor(each) and each.rank else wide for each in operands]

    def body(*elements: Operand) -> list[Value]:
        pairs = zip(elements, types, strict=True)
        values = [scalar(builder, each, dtype).to(wide) for each, dtype in pairs]
        return [formula(*values).to(out.dtype)]

    (result,) = apply_all(builder, body, *operands, approximate=out.is_coarse)
    return expand(result, out.shape)


def compute_in(dtype: torch.dtype, out: Result, formula: Formula, *operands: Operand) -> Value:
    """Applies `formula` to operands that are all converted to `dtype`."""

    def body(*elements: Operand) -> list[Value]:
        return [formula(*(scalar(out.builder, each, dtype) for each in elements))]

    return expand(apply_all(out.builder, body, *operands)[0], out.shape)


def _rank_kind(dtype: torch.dtype) -> int:
    return 2 if dtype.is_floating_point else int(dtype != torch.bool)


def promote(*operands: Operand) -> torch.dtype:
    """`torch.result_type`: rank-0 tensors, and then numbers, count only if of a higher kind."""
    tiers: list[list[torch.dtype]] = [[], [], []]
    for each in operands:
        if is_tensor(each):
            tiers[each.rank == 0].append(each.dtype)
        elif isinstance(each, bool) or getattr(each, "dtype", None) == torch.bool:
            tiers[2].append(torch.bool)
        else:
            is_integer = isinstance(each, int | torch.SymInt)
            tiers[2].append(torch.int64 if is_integer else torch.get_default_dtype())
    return max(
        (functools.reduce(torch.promote_types, tier) for tier in tiers if tier), key=_rank_kind
    )


def _refuse_number(out: Result, number: int) -> NoReturn:
    found = f"expected a number that {out.dtype} can hold, found {number}"
    raise ArgumentError(f"{out.builder.location}: {found}")


def _require_in_range(out: Result, number: Operand) -> None:
    """Refuses an integer that would wrap, unless it is negative and the type unsigned."""
    if isinstance(number, int) and not out.dtype.is_floating_point and out.dtype != torch.bool:
        info = torch.iinfo(out.dtype)
        if not (info.min or -info.max) <= number <= info.max:
            _refuse_number(out, number)


def define(names: str, formula: Formula) -> None:
    lowers(names)(lambda out, *operands: compute(out, formula, *operands))


def define_exact(names: str, formula: Formula) -> None:
    """For an op that gives the same bits without being widened."""
    lowers(names)(lambda out, *operands: compute_in(out.dtype, out, formula, *operands))


def define_test(names: str, formula: Formula) -> None:
    lowers(names)(lambda out, *operands: compute_in(promote(*operands), out, formula, *operands))


# Arithmetic


def _compute_once(out: Result, formula: Formula, a: Operand, b: Operand) -> Value:
    """One operation on 16-bit floats is correctly rounded as it is, and a GPU does it in pairs."""
    if all(is_tensor(each) and each.dtype == out.dtype for each in (a, b)):
        return compute_in(out.dtype, out, formula, a, b)
    return compute(out, formula, a, b)


def _define_sum(names: str, formula: Formula) -> None:
    @lowers(names)
    def lower(out: Result, a: Operand, b: Operand, alpha: Operand = 1) -> Value:
        if is_number(alpha, 1):
            return _compute_once(out, formula, a, b)
        return compute(out, lambda a, b, alpha: formula(a, alpha * b), a, b, alpha)


_define_sum("add.Tensor add.Scalar", operator.add)
_define_sum("sub.Tensor sub.Scalar", operator.sub)
lowers("mul.Tensor mul.Scalar")(lambda out, a, b: _compute_once(out, operator.mul, a, b))
define("prims::fma", functools.partial(call, "fma"))


def _needs_fixup(remainder: Value, b: Value) -> Value:
    """Whether truncating the quotient has rounded it up."""
    return remainder.ne(0) & ((remainder < 0) ^ (b < 0))


def _remainder(a: Value, b: Value) -> Value:
    remainder = a % b
    return where(_needs_fixup(remainder, b), remainder + b, remainder)


def floor_divide(a: Value, b: Value) -> Value:
    remainder = a % b
    down = _needs_fixup(remainder, b).to(a.dtype)
    if not a.dtype.is_floating_point:
        return a / b - down
    # As in Python: flooring a / b itself would be wrong where that rounds up to an integer.
    near = (a - remainder) / b - down
    floor = call("floor", near)
    quotient = where(near - floor > 0.5, floor + 1, floor)
    return where(b.eq(0), a / b, where(near.eq(0), call("copysign", near, a / b), quotient))


def _round_with(function: str) -> Formula:
    return lambda x: call(function, x) if x.dtype.is_floating_point else x


def _check_divisor(out: Result, formula: Formula, divisor: Operand) -> Formula:
    """Eager raises if an integer is divided by zero, but only on the CPU."""
    is_safe = isinstance(divisor, int | torch.SymInt) and known(divisor != 0)
    if is_safe or out.dtype.is_floating_point or not out.example.is_cpu:
        return formula
    return lambda a, b: formula(a, check(b, b.ne(0), "ZeroDivisionError: an integer divisor is 0"))


def _take_remainder(formula: Formula, out: Result, a: Operand, b: Operand) -> Value:
    """Here eager rounds a number to the result's type too, which a large quotient magnifies."""

    def widened(a: Value, b: Value) -> Value:
        return formula(a.to(widen(out.dtype)), b.to(widen(out.dtype))).to(out.dtype)

    return compute_in(out.dtype, out, _check_divisor(out, widened, b), a, b)


lowers("fmod")(functools.partial(_take_remainder, operator.mod))
lowers("remainder")(functools.partial(_take_remainder, _remainder))


@lowers("div.Tensor div.Scalar div.Tensor_mode div.Scalar_mode true_divide.Tensor")
def _divide(out: Result, a: Operand, b: Operand, mode: str | None = None) -> Value:
    if mode is None:
        return compute(out, operator.truediv, a, b)
    # A quotient that is about to be cut to an integer must not be approximate.
    exact = floor_divide if mode == "floor" else lambda a, b: _round_with("trunc")(a / b)
    return compute_in(widen(out.dtype), out, _check_divisor(out, exact, b), a, b)


def _power(a: Value, b: Value) -> Value:
    return call("pow", a, b)


_SIMPLE_POWERS: dict[float, Formula] = {
    -2: lambda x: 1 / (x * x),
    -1: lambda x: 1 / x,
    -0.5: lambda x: call("rsqrt", x),
    0.5: lambda x: call("sqrt", x),
    1: lambda x: x,
    2: lambda x: x * x,
    3: lambda x: x * x * x,
}


@lowers("pow.Tensor_Scalar pow.Tensor_Tensor pow.Scalar")
def _pow(out: Result, a: Operand, b: Operand) -> Value:
    if isinstance(b, int | float) and b in _SIMPLE_POWERS:
        return compute(out, _SIMPLE_POWERS[b], a)
    _require_in_range(out, b)
    # `ipowi` takes its power as signed.
    if not out.dtype.is_signed:
        b = b.to(out.dtype) if is_tensor(b) else b
        return compute_in(torch.int64, out, _power, a, b)
    return compute(out, _power, a, b)


def _hypot(a: Value, b: Value) -> Value:
    large, small = maximum(abs(a), abs(b)), minimum(abs(a), abs(b))
    ratio = where(large.eq(0), large, small / large)
    infinite = abs(a).eq(math.inf) | abs(b).eq(math.inf)
    return where(infinite, math.inf, large * call("sqrt", 1 + ratio * ratio))


def _as_integer(x: Value) -> Value:
    return bitcast(x, getattr(torch, f"int{get_bits(x.dtype)}"))


def _signbit(x: Value) -> Value:
    return (_as_integer(x) if x.dtype.is_floating_point else x) < 0


def _nextafter(a: Value, b: Value) -> Value:
    bits = _as_integer(a)
    stepped = bitcast(where((a < b) ^ (a < 0), bits + 1, bits - 1), a.dtype)
    tiniest = call("copysign", bitcast(scalar(a.builder, 1, bits.dtype), a.dtype), b)
    return where(a.ne(a) | b.ne(b), a + b, where(a.eq(b), b, where(a.eq(0), tiniest, stepped)))


def _ldexp(x: Value, power: Value) -> Value:
    """x·2^power, by three exact factors, since 2^power itself may be out of range."""
    info, whole = torch.finfo(x.dtype), _as_integer(x).dtype
    bias, fraction_bits = 1 - int(math.log2(info.tiny)), -int(math.log2(info.eps))
    rest, factors = maximum(minimum(power, 3 * bias), -3 * bias).to(whole), []
    for _ in range(3):
        part = maximum(minimum(rest, bias), 1 - bias)
        factors.append(bitcast((part + bias) << fraction_bits, x.dtype))
        rest = rest - part
    # The mildest factor comes first, so that only the last product can be rounded.
    return functools.reduce(operator.mul, reversed(factors), x)


@lowers("ldexp.Tensor")
def _scale_by_power(out: Result, x: Value, power: Value) -> Value:
    if power.dtype.is_floating_point or not x.dtype.is_floating_point:
        return compute(out, lambda x, power: x * call("exp2", power), x, power)
    return apply(lambda x, power: _ldexp(x.to(widen(out.dtype)), power.to(torch.int64)), x, power)


def _sign(x: Value) -> Value:
    return x if x.dtype == torch.bool else (x > 0).to(x.dtype) - (x < 0).to(x.dtype)


#: The `math` dialect has these under the same names.
_FUNCTIONS = """
    acos acosh asin asinh atan atan2 atanh cos cosh erf erfc exp exp2 expm1 log log10 log1p log2
    rsqrt sin sinh sqrt tan tanh
"""
for _name in _FUNCTIONS.split():
    define(_name, functools.partial(call, _name))
for _name in ("ceil", "floor", "trunc"):
    define(_name, _round_with(_name))
define("round.default", _round_with("roundeven"))
define("copysign", functools.partial(call, "copysign"))
define("reciprocal", lambda x: 1 / x)
define("hypot", _hypot)
define("angle", lambda x: where(x.ne(x), x, (x < 0).to(x.dtype) * math.pi))

define_exact("abs", abs)
define_exact("neg", operator.neg)
define_exact("sign", _sign)
define_exact("nextafter", _nextafter)
define_exact("maximum", maximum)
define_exact("minimum", minimum)
define_exact("fmax", fmax)
define_exact("fmin", fmin)
define_exact("bitwise_and", operator.and_)
define_exact("bitwise_or", operator.or_)
define_exact("bitwise_xor", operator.xor)
define_exact("bitwise_not", operator.invert)
define_exact("bitwise_left_shift __lshift__", operator.lshift)
define_exact("bitwise_right_shift __rshift__", operator.rshift)
# These ops' results are booleans, so their operands become booleans too.
define_exact("logical_and", operator.and_)
define_exact("logical_or", operator.or_)
define_exact("logical_xor", operator.xor)
define_exact("logical_not", operator.invert)

define_test("eq", Value.eq)
define_test("ne", Value.ne)
define_test("lt", operator.lt)
define_test("le", operator.le)
define_test("gt", operator.gt)
define_test("ge", operator.ge)
define_test("isnan", lambda x: x.ne(x))
define_test("isinf", lambda x: abs(x).eq(math.inf) if x.dtype.is_floating_point else x.ne(x))
define_test("signbit", _signbit)


@lowers("round.decimals")
def _round_decimals(out: Result, x: Value, decimals: int) -> Value:
    scale = 10.0 ** abs(decimals)

    def formula(x: Value) -> Value:
        if decimals < 0:
            return call("roundeven", x / scale) * scale
        return call("roundeven", x * scale) / scale

    return compute_in(widen(out.dtype), out, formula, x)


@lowers("where.self")
def _where(out: Result, condition: Value, a: Value, b: Value) -> Value:
    return where(condition.to(torch.bool), a.to(out.dtype), b.to(out.dtype))


def _fit_bound(out: Result, side: str, bound: Operand) -> Operand:
    """Asks eager, as its releases wrap, ignore or refuse a bound that the type cannot hold."""
    if not isinstance(bound, int) or out.dtype.is_floating_point or out.dtype == torch.bool:
        return bound
    info = torch.iinfo(out.dtype)
    if info.min <= bound <= info.max:
        return bound
    with unset_fake_temporarily():
        extreme = torch.tensor(getattr(info, side), dtype=out.dtype, device="cpu")
        try:
            return int(extreme.clamp(**{side: bound}))
        except RuntimeError:
            _refuse_number(out, bound)


@lowers("clamp hardtanh")
def _clamp(out: Result, x: Value, low: Operand, high: Operand) -> Value:
    low, high = _fit_bound(out, "min", low), _fit_bound(out, "max", high)
    if low is not None:
        x = compute_in(out.dtype, out, maximum, x, low)
    return x if high is None else compute_in(out.dtype, out, minimum, x, high)


lowers("frit::check.default")(lambda out, *operands: check(*operands))


# Activations


def _activate(kind: str, out: Result, x: Value) -> Value:
    x = x.to(out.dtype)
    return ops.create(kind, x.shape, x)


lowers("sigmoid")(functools.partial(_activate, "sigmoid"))
lowers("silu")(functools.partial(_activate, "silu"))
lowers("gelu")(lambda out, x, form: _activate("gelu_tanh" if form == "tanh" else "gelu", out, x))
define_exact("relu", lambda x: maximum(x, 0))
define("leaky_relu", lambda x, slope: where(x > 0, x, x * slope))
define(
    "elu", lambda x, alpha, scale, inner: scale * where(x > 0, x, alpha * call("expm1", x * inner))
)


# As single maps, these gradients of 16-bit floats may take cheaper forms, like their functions.


def _silu_slope(x: Value) -> Value:
    sigmoid = 1 / (1 + call("exp", -x))
    return sigmoid * (1 + x * (1 - sigmoid))


def _gelu_slope(x: Value) -> Value:
    density = call("exp", x * x * -0.5) * (1 / math.sqrt(2 * math.pi))
    return 0.5 * (1 + call("erf", x * math.sqrt(0.5))) + x * density


def _gelu_tanh_slope(x: Value) -> Value:
    scale, cubic, square = math.sqrt(2 / math.pi), 0.044715, x * x
    tanh = call("tanh", scale * (x + cubic * square * x))
    return 0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * (scale * (1 + 3 * cubic * square))


define("silu_backward.default", lambda grad, x: grad * _silu_slope(x))


@lowers("gelu_backward.default")
def _gelu_backward(out: Result, grad: Value, x: Value, form: str) -> Value:
    slope = _gelu_tanh_slope if form == "tanh" else _gelu_slope
    return compute(out, lambda grad, x: grad * slope(x), grad, x)


# Copies and casts. A Result converts what a lowering returns.


@lowers("clone _to_copy lift_fresh_copy prims::convert_element_type")
def _copy(out: Result, x: Value, *_: Any) -> Value:
    return x


@lowers("copy.default copy_.default")
def _overwrite(out: Result, _: Value, source: Operand, non_blocking: bool) -> Value:
    if not is_tensor(source):
        return out.full(source)
    surplus = max(source.rank - len(out.shape), 0)
    return expand(ops.reshape(source, source.shape[surplus:]), out.shape)
