"""What docs/numbers.md promises of each scalar op, against NumPy's long double.

FRIT_MATH_SAMPLES sets the size of the sweeps, and `pytest -s` prints their errors.
"""

import math
import operator
import os
from fractions import Fraction

import mpmath
import numpy as np
import pytest

from harness import aarch64, load

SAMPLES = int(os.environ.get("FRIT_MATH_SAMPLES", 1 << 13))
LONG = np.longdouble
OLDER_CPUS = ["cpu:x86-64-v3", "cpu:x86-64"]

# The bits of the significand, and the exponent of the smallest normal number.
FLOATS = {"f16": (11, -14), "bf16": (8, -126), "f32": (24, -126), "f64": (53, -1022)}
DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64, "i1": np.bool_}
DTYPES |= {f"i{bits}": np.dtype(f"int{bits}") for bits in (8, 16, 32, 64)}

#: What a Vulkan device's own division and square root may add to a bound.
VULKAN_SLACK = 2.5

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def evaluate(target, cases, layout=""):
    """Runs each (op on %a, %b and %c, its result type, [(operand type, values), ...])."""
    text = ""
    for index, (op, result, operands) in enumerate(cases):
        names, size = "abc"[: len(operands)], len(operands[0][1])
        types = [f"tensor<{size}x{stored(type_)}>" for type_, _ in operands]
        out = f"tensor<{size}x{stored(result)}>"
        arguments = (f"%in_{n}: {t} {layout}" for n, t in zip(names, types, strict=True))
        text += f"""
func.func @f{index}({", ".join(arguments)}) -> {out} {{
  %out = pw.map ({", ".join(f"%stored_{n} = %in_{n}" for n in names)})
      : ({", ".join(types)}) -> {out} {{
    {body(op, result, operands)}
    pw.yield %stored : {stored(result)}
  }}
  return %out : {out}
}}"""
    step = 2 if layout else 1
    calls = [[encode(v, t).repeat(step)[::step] for t, v in operands] for _, _, operands in cases]
    if target.startswith("cpu:aarch64"):
        results = aarch64.call_each(text, target, calls)
    else:
        module = load(text, target)
        results = [module[f"f{i}"](*arguments) for i, arguments in enumerate(calls)]
    return [decode(values, type_) for values, (_, type_, _) in zip(results, cases, strict=True)]


def stored(type_):
    """NumPy has no bf16, which therefore travels as its bits."""
    return "i16" if type_ == "bf16" else type_


def body(op, result, operands):
    lines = [
        f"%{name} = arith.bitcast %stored_{name} : {stored(type_)} to {type_}"
        for name, (type_, _) in zip("abc", operands, strict=False)
    ]
    cast = f"%stored = arith.bitcast %result : {result} to {stored(result)}"
    return "\n    ".join([*lines, op if "%result" in op else f"%result = {op}", cast])


def encode(values, type_):
    if type_ == "bf16":
        return (np.asarray(values, np.float32).view(np.int32) >> 16).astype(np.int16)
    return np.asarray(values).astype(DTYPES[type_])


def decode(values, type_):
    return (values.astype(np.int32) << 16).view(np.float32) if type_ == "bf16" else values


def largest(type_):
    bits, lowest = FLOATS[type_]
    return np.ldexp(2 - np.ldexp(LONG(1), 1 - bits), 1 - lowest)


def ulp(values, type_):
    bits, lowest = FLOATS[type_]
    exponent = np.where(values == 0, lowest, np.maximum(np.frexp(values)[1] - 1, lowest))
    return np.ldexp(LONG(1), exponent + 1 - bits)


def rounded(values, type_):
    """The nearest numbers of a type, as long doubles."""
    values = np.asarray(values, LONG)
    nearest = np.rint(values / ulp(values, type_)) * ulp(values, type_)
    return np.where(abs(nearest) > largest(type_), np.copysign(np.inf, values), nearest)


def edges(type_):
    bits, lowest = FLOATS[type_]
    some = [
        0,
        0.5,
        1,
        1.5,
        2,
        2.5,
        3,
        1 - 2.0**-bits,
        1 + 2.0 ** (1 - bits),
        0.5 - 2.0 ** -(bits + 1),
        2 ** (bits - 1) - 0.5,
    ]
    some += [2**bits - 1, 2.0**lowest, 2.0 ** (lowest + 1 - bits), largest(type_), np.inf, np.nan]
    return rounded([*some, *(-LONG(x) for x in some)], type_)


def sweep(type_, seed=0):
    """All numbers of a 16-bit type. Of a wider one, the edges and samples at every scale."""
    if type_ in ("f16", "bf16"):
        every = np.random.default_rng(seed).permutation(1 << 16).astype(np.int16)
        return (every.view(np.float16) if type_ == "f16" else decode(every, type_)).astype(LONG)
    random, count = np.random.default_rng(seed), SAMPLES // 8
    limit = np.log(largest(type_))
    parts = [
        edges(type_),
        np.frombuffer(random.bytes(count * 8), DTYPES[type_])[:count],
        random.uniform(-1, 1, 2 * count),
        random.uniform(-5, 5, count),
        random.uniform(-30, 30, count),
        random.uniform(-1.2, 1.2, count) * limit,
        1 + random.normal(size=count // 2) * 2.0 ** random.uniform(-30, 0, count // 2),
        random.normal(size=count) * 2.0 ** random.uniform(-25, 25, count),
        np.rint(2.0 ** random.uniform(0, 30, count // 2)) * np.arccos(LONG(0)),
        # The numbers of each type that are nearest to a multiple of pi / 2.
        [16367173 * 2.0**72, 6381956970095103 * 2.0**797, 252.89820861816406],
    ]
    return rounded(np.concatenate([np.asarray(part, LONG) for part in parts]), type_)


def pairs(type_):
    """Two sweeps, and every pair of edges."""
    grid = np.meshgrid(edges(type_), edges(type_))
    first, second = sweep(type_), np.random.default_rng(0).permutation(sweep(type_, 1))
    return np.append(first, grid[0]), np.append(second, grid[1])


def flushable(target, type_, *arrays):
    """Where a subnormal is involved that the target may take for zero."""
    tiny = 2.0 ** FLOATS[type_][1]
    involved = np.any([(abs(array) < tiny) & (array != 0) for array in arrays], axis=0)
    return involved & (target.startswith("vulkan") and type_ != "f16")


def assert_within(bound, name, type_, got, exact, *inputs, skip=False):
    """Errors are in ULP. A bound of 0 asks for the nearest number, and any for a zero's sign."""
    got, exact, nearest = got.astype(LONG), exact.astype(LONG), rounded(exact, type_)
    # Infinity counts as the number after the largest.
    top = largest(type_) + ulp(largest(type_), type_)
    distance = abs(np.clip(got, -top, top) - np.clip(exact, -top, top))
    errors = distance / ulp(np.clip(exact, -largest(type_), largest(type_)), type_)
    errors[got == nearest] = np.minimum(errors, bound)[got == nearest]
    errors[np.isnan(got) & np.isnan(exact)] = 0
    errors[np.isnan(got) != np.isnan(exact)] = np.inf
    errors[np.isinf(exact) & (got != exact)] = np.inf
    errors[(exact == 0) & ((got != 0) | (np.signbit(got) != np.signbit(exact)))] = np.inf
    errors[skip] = 0
    at = np.argmax(errors)
    if bound:
        print(f"{name} {type_} {errors[at]:.2f}", end="; ")
    arguments = ", ".join(repr(float(array[at])) for array in inputs)
    assert errors[at] <= bound, f"{name}({arguments}) in {type_} is {got[at]}, not {exact[at]}"


def special(name):
    """A function that NumPy lacks. The C library's serves for inputs of f32 and less."""

    def reference(x):
        result = np.array([getattr(math, name)(value) for value in x], LONG)
        with mpmath.workprec(80):
            for at in np.flatnonzero((abs(x) < 28) & (x != x.astype(np.float32))):
                result[at] = LONG(mpmath.nstr(getattr(mpmath, name)(float(x[at])), 22))
        return result

    return reference


def round_away(x):
    return np.copysign(np.floor(abs(x) + LONG(0.5)), x)


# Each function, and its bound in ULP.
FUNCTIONS = {
    "exp": (np.exp, 1.5),
    "exp2": (np.exp2, 1.5),
    "expm1": (np.expm1, 2.5),
    "log": (np.log, 1.5),
    "log2": (np.log2, 2.5),
    "log10": (np.log10, 1),
    "log1p": (np.log1p, 2),
    "sinh": (np.sinh, 3),
    "cosh": (np.cosh, 2),
    "tanh": (np.tanh, 3),
    "asinh": (np.arcsinh, 3),
    "acosh": (np.arccosh, 3),
    "atanh": (np.arctanh, 3),
    "erf": (special("erf"), 3),
    "erfc": (special("erfc"), 4),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
    "tan": (np.tan, 4),
    "asin": (np.arcsin, 3),
    "acos": (np.arccos, 2),
    "atan": (np.arctan, 2),
    "cbrt": (np.cbrt, 1),
    "sqrt": (np.sqrt, 0.5),
    "rsqrt": (lambda x: 1 / np.sqrt(x), 2),
    "floor": (np.floor, 0),
    "ceil": (np.ceil, 0),
    "trunc": (np.trunc, 0),
    "round": (round_away, 0),
    "roundeven": (np.rint, 0),
    "absf": (abs, 0),
}


def check_functions(target, type_):
    x = sweep(type_)
    cases = [(f"math.{name} %a : {type_}", type_, [(type_, x)]) for name in FUNCTIONS]
    for (name, (reference, bound)), got in zip(
        FUNCTIONS.items(), evaluate(target, cases), strict=True
    ):
        exact = reference(x)
        skip = flushable(target, type_, x, exact)
        if bound and type_ in ("f16", "bf16"):
            bound = 0.51 if target.startswith("cpu") else 1
            if not target.startswith("cpu") and name in ("exp", "exp2"):
                skip |= exact < 2.0**-126
        elif bound and target.startswith("vulkan"):
            bound += VULKAN_SLACK
        assert_within(bound, name, type_, got, exact, x, skip=skip)


@pytest.mark.parametrize("type_", FLOATS)
def test_functions(target, type_):
    check_functions(target, type_)


@pytest.mark.parametrize(("type_", "most"), [("f32", 37), ("f64", 307)])
def test_powers_of_ten_have_whole_logarithms(type_, most):
    powers = list(range(-most, most + 1))
    x = rounded(np.array([float(f"1e{power}") for power in powers]), type_)
    (got,) = evaluate("cpu", [(f"math.log10 %a : {type_}", type_, [(type_, x)])])
    assert got.tolist() == powers


def test_cheaper_forms(target):
    x = sweep("f32")
    names = ["exp", "exp2", "tanh", "erf", "sqrt", "rsqrt"]
    cases = [(f"math.{name} %a fastmath<afn> : f32", "f32", [("f32", x)]) for name in names]
    for name, got in zip(names, evaluate(target, cases), strict=True):
        exact = FUNCTIONS[name][0](x)
        skip = flushable(target, "f32", x) | (exact > 0) & (exact < 2.0**-125)
        assert_within(2**10, name, "f32", got, exact, x, skip=skip)


def ordered(pick, sign):
    """`pick`, with -0 less than 0."""

    def reference(x, y):
        zero = np.where(sign(np.signbit(x), np.signbit(y)), -0.0, 0.0)
        return np.where((x == 0) & (y == 0), zero, pick(x, y))

    return reference


BINARY = {
    "arith.addf": (operator.add, 0.5),
    "arith.subf": (operator.sub, 0.5),
    "arith.mulf": (operator.mul, 0.5),
    "arith.divf": (operator.truediv, 0.5),
    "arith.remf": (np.fmod, 0),
    "arith.maximumf": (ordered(np.maximum, operator.and_), 0),
    "arith.minimumf": (ordered(np.minimum, operator.or_), 0),
    "arith.maxnumf": (ordered(np.fmax, operator.and_), 0),
    "arith.minnumf": (ordered(np.fmin, operator.or_), 0),
    "math.atan2": (np.arctan2, 3),
    "math.powf": (np.power, 2),
}


def check_binary_ops(target, type_):
    x, y = pairs(type_)
    # Powers that are large but finite show any error of the logarithm.
    base = abs(sweep(type_, 2))
    scale = np.random.default_rng(0).uniform(-1, 1, len(base)) * np.log(largest(type_))
    x, y = np.append(x, base), np.append(y, rounded(scale / np.log(base), type_))
    cases = [(f"{op} %a, %b : {type_}", type_, [(type_, x), (type_, y)]) for op in BINARY]
    for (op, (reference, bound)), got in zip(BINARY.items(), evaluate(target, cases), strict=True):
        exact = reference(x, y)
        if type_ in ("f16", "bf16") and bound:
            bound = min(bound, 0.51)
        if target.startswith("vulkan") and op in ("arith.divf", "math.atan2", "math.powf"):
            bound += VULKAN_SLACK
        skip = flushable(target, type_, x, y, exact)
        assert_within(bound, op, type_, got, exact, x, y, skip=skip)


@pytest.mark.parametrize("type_", FLOATS)
def test_binary_ops(target, type_):
    check_binary_ops(target, type_)


def test_extrema_with_a_constant(target):
    """They have shorter forms."""
    x = edges("f32")
    constants = {"0.0": 0.0, "-0.0": -0.0, "1.5": 1.5, "0xFF800000": -np.inf, "0x7FC00000": np.nan}
    cases, expected = [], []
    for op in ("arith.maximumf", "arith.minimumf"):
        for text, value in constants.items():
            for operands in ("%a, %k", "%k, %a"):
                lines = f"%k = arith.constant {text} : f32\n%result = {op} {operands} : f32"
                cases.append((lines, "f32", [("f32", x)]))
                expected.append(BINARY[op][0](x, np.full_like(x, value)))
    for case, exact, got in zip(cases, expected, evaluate(target, cases), strict=True):
        assert_within(0, case[0], "f32", got, exact, x, skip=flushable(target, "f32", x))


@pytest.mark.parametrize("exponent", [2.0, 3.0])
def test_a_small_power_has_the_same_bits_whether_or_not_it_is_constant(target, exponent):
    x = sweep("f32", 2)
    constant = f"%k = arith.constant {exponent} : f32\n%result = math.powf %a, %k : f32"
    cases = [
        (constant, "f32", [("f32", x)]),
        ("math.powf %a, %b : f32", "f32", [("f32", x), ("f32", np.full_like(x, exponent))]),
    ]
    folded, general = evaluate(target, cases)
    exact = np.power(x, exponent)
    skip = flushable(target, "f32", x, exact)
    np.testing.assert_array_equal(folded[~skip], general[~skip])
    assert_within(1.5, "math.powf", "f32", folded, exact, x, skip=skip)


@pytest.mark.parametrize("type_", ["f32", "f64"])
def test_integer_powers(target, type_):
    random = np.random.default_rng(0)
    n = np.rint(random.normal(size=4096) * 2.0 ** random.uniform(0, 28, 4096)).astype(np.int32)
    x = rounded(np.exp(random.uniform(-80, 80, 4096) / n) * random.choice([-1, 1], 4096), type_)
    grid = np.meshgrid(edges(type_), [0, 1, 2, 3, -1, -2, 2**31 - 1, -(2**31)])
    x, n = np.append(x, grid[0]), np.append(n, grid[1])
    case = (f"math.fpowi %a, %b : {type_}, i32", type_, [(type_, x), ("i32", n)])
    exact = np.power(x, n.astype(LONG))
    skip = flushable(target, type_, x, exact)
    assert_within(2, "fpowi", type_, *evaluate(target, [case]), exact, x, n, skip=skip)


def check_fma(target, type_):
    """The addend cancels the product's leading bits, or is small enough to break a tie."""
    random = np.random.default_rng(0)
    bits = FLOATS[type_][0]
    a = rounded(random.uniform(1, 2, 4096), type_)
    b = np.append(rounded(random.uniform(1, 2, 2048), type_), np.full(2048, 1.5))
    tiny = random.choice([-1, 1], 2048) * max(2.0 ** (-4 * bits), 2.0**-24 * (type_ == "f16"))
    c = np.append(rounded(-a * b, type_)[:2048], tiny)
    nearest = []
    for x, y, z in zip(*(map(Fraction, v.astype(float)) for v in (a, b, c)), strict=True):
        exact = x * y + z
        unit = Fraction(float(ulp(LONG(float(exact)), type_)))
        nearest.append(float(round(exact / unit) * unit))
    case = (f"math.fma %a, %b, %c : {type_}", type_, [(type_, a), (type_, b), (type_, c)])
    assert_within(0, "fma", type_, *evaluate(target, [case]), np.array(nearest), a, b, c)


@pytest.mark.parametrize("type_", FLOATS)
def test_fma_rounds_once(target, type_):
    if target.startswith("vulkan") and type_ in ("f32", "f64"):
        pytest.skip("a Vulkan driver may split an fma")
    check_fma(target, type_)


@pytest.mark.parametrize("type_", FLOATS)
def test_nothing_else_is_fused(target, type_):
    random = np.random.default_rng(0)
    a, b = (rounded(random.uniform(1, 2, 1024), type_) for _ in range(2))
    exact = type_ != "f64"
    product = rounded(a * b, type_) if exact else a.astype(float) * b.astype(float)
    op = f"%product = arith.mulf %a, %b : {type_}\n%result = arith.subf %product, %c : {type_}"
    (got,) = evaluate(target, [(op, type_, [(type_, a), (type_, b), (type_, product)])])
    assert not got.any()


@pytest.mark.parametrize("type_", FLOATS)
def test_classes_and_signs(target, type_):
    x, y = pairs(type_)
    classes = {
        "isnan": np.isnan(x),
        "isinf": np.isinf(x),
        "isfinite": np.isfinite(x),
        "isnormal": np.isfinite(x) & (abs(x) >= 2.0 ** FLOATS[type_][1]),
    }
    cases = [(f"math.{name} %a : {type_}", "i1", [(type_, x)]) for name in classes]
    cases.append((f"math.copysign %a, %b : {type_}", type_, [(type_, x), (type_, y)]))
    *flags, signed = evaluate(target, cases)
    for (name, expected), got in zip(classes.items(), flags, strict=True):
        np.testing.assert_array_equal(got, expected, name)
    skip = flushable(target, type_, x) | np.isnan(y)
    assert_within(0, "copysign", type_, signed, np.copysign(x, y), x, y, skip=skip)


def near_ties(type_, wider):
    """Halfway between each two numbers of a 16-bit type, and one step to either side."""
    ties = (sweep(type_) + ulp(sweep(type_), type_) / 2).astype(DTYPES[wider])
    beside = [np.nextafter(ties, DTYPES[wider](end)) for end in (-np.inf, np.inf)]
    return np.concatenate([ties, *beside, sweep(wider)])


def check_float_casts(target, type_):
    wide = {wider: near_ties(type_, wider) for wider in ("f32", "f64")}
    cases = [(f"arith.truncf %a : {w} to {type_}", type_, [(w, x)]) for w, x in wide.items()]
    cases += [(f"arith.extf %a : {type_} to {w}", w, [(type_, sweep(type_))]) for w in wide]
    for (op, result, [(_, x)]), got in zip(cases, evaluate(target, cases), strict=True):
        assert_within(0, op, result, got, x, x, skip=flushable(target, type_, x))


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_float_casts_round_once(target, type_):
    check_float_casts(target, type_)


@pytest.mark.parametrize("type_", ["f16", "bf16"])
def test_a_round_trip_rounds(target, type_):
    x = near_ties(type_, "f32")
    trip = f"""%narrow = arith.truncf %a : f32 to {type_}
        %wide = arith.extf %narrow : {type_} to f32
        %result = """
    users = {"arith.negf %wide": -1, "arith.mulf %wide, %b": 1}
    operands = [("f32", x), ("f32", np.ones_like(x))]
    cases = [(f"{trip}{user} : f32", "f32", operands) for user in users]
    for (user, sign), got in zip(users.items(), evaluate(target, cases), strict=True):
        assert_within(0, user, type_, got, sign * x, x, skip=flushable(target, "f32", x))


def wrap(value, bits):
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


@pytest.mark.parametrize("type_", FLOATS)
def test_casts_from_integers_round_once(target, type_):
    cases, exact = [], []
    for bits in (8, 32, 64):
        ties = [
            (1 << top) + (odd << top >> FLOATS[type_][0]) for top in range(bits) for odd in (1, 3)
        ]
        values = [wrap(s * (tie + d), bits) for tie in ties for d in (-1, 0, 1) for s in (1, -1)]
        for op, numbers in ("sitofp", values), ("uitofp", [v % (1 << bits) for v in values]):
            cases.append((f"arith.{op} %a : i{bits} to {type_}", type_, [(f"i{bits}", values)]))
            exact.append(np.array([LONG(str(number)) for number in numbers]))
    for case, x, got in zip(cases, exact, evaluate(target, cases), strict=True):
        assert_within(0, case[0], type_, got, x, x)


@pytest.mark.parametrize("type_", FLOATS)
def test_casts_to_integers_saturate(target, type_):
    powers = np.array([s * 2.0**top for top in (7, 8, 15, 16, 31, 32, 63, 64) for s in (1, -1)])
    beside = [powers + step * ulp(powers, type_) for step in (-1, -0.5, 0, 1)]
    # A CPU has a shorter way for a vector whose lanes all fit.
    fitting = np.repeat([-0.75, 100.5, -100.5, 255.5, -30000, 60000, 2.0**31 - 128], 32)
    x = rounded(np.concatenate([fitting, edges(type_), *beside]), type_)
    whole = [0 if np.isnan(v) else int(np.clip(v, -(2.0**70), 2.0**70)) for v in x]
    cases, expected = [], []
    for bits in (8, 16, 32, 64):
        for op, low in ("fptosi", -(1 << bits - 1)), ("fptoui", 0):
            cases.append((f"arith.{op} %a : {type_} to i{bits}", f"i{bits}", [(type_, x)]))
            expected.append([wrap(min(max(v, low), low + (1 << bits) - 1), bits) for v in whole])
    for case, want, got in zip(cases, expected, evaluate(target, cases), strict=True):
        assert got.tolist() == want, case[0]


def integer_ops(bits):
    def divide(rounding):
        return lambda x, y: rounding(Fraction(x, y)) if y else 0

    def unsigned(function):
        return lambda x, y: function(x % (1 << bits), y % (1 << bits))

    def remainder(x, y):
        return x - y * divide(math.trunc)(x, y)

    def amount(y):
        return min(y % (1 << bits), bits)

    return {
        "arith.divsi": divide(math.trunc),
        "arith.floordivsi": divide(math.floor),
        "arith.ceildivsi": divide(math.ceil),
        "arith.divui": unsigned(divide(math.floor)),
        "arith.ceildivui": unsigned(divide(math.ceil)),
        "arith.remsi": remainder,
        "arith.remui": unsigned(remainder),
        "arith.shli": lambda x, y: x << amount(y),
        "arith.shrsi": lambda x, y: x >> amount(y),
        "arith.shrui": lambda x, y: x % (1 << bits) >> amount(y),
        "math.ipowi": lambda x, y: pow(x, abs(y), 1 << bits) if y >= 0 or abs(x) == 1 else 0,
    }


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_integer_ops_are_defined_everywhere(target, bits):
    low, type_ = -(1 << bits - 1), f"i{bits}"
    some = [0, 1, -1, 2, -2, 7, -7, bits - 1, bits, bits + 1, 100, low, low + 1, -low - 1]
    some += [1 << bits // 2, (1 << bits // 2) + 3]
    xs, ys = [x for x in some for _ in some], some * len(some)
    ops = integer_ops(bits)
    cases = [(f"{op} %a, %b : {type_}", type_, [(type_, xs), (type_, ys)]) for op in ops]
    for (op, reference), got in zip(ops.items(), evaluate(target, cases), strict=True):
        expected = [wrap(reference(x, y), bits) for x, y in zip(xs, ys, strict=True)]
        assert got.tolist() == expected, op


@pytest.mark.parametrize("bits", [8, 16, 32, 64])
def test_bit_counts(target, bits):
    xs = [wrap(odd << shift, bits) for odd in (0, 1, 5, -1, -3) for shift in range(bits)]
    digits = [f"{x % (1 << bits):0{bits}b}" for x in xs]
    expected = {
        "ctpop": [text.count("1") for text in digits],
        "ctlz": [bits - len(text.lstrip("0")) for text in digits],
        "cttz": [bits - len(text.rstrip("0")) for text in digits],
        "absi": [wrap(abs(x), bits) for x in xs],
    }
    cases = [(f"math.{name} %a : i{bits}", f"i{bits}", [(f"i{bits}", xs)]) for name in expected]
    for (name, want), got in zip(expected.items(), evaluate(target, cases), strict=True):
        assert got.tolist() == want, name


def test_merged_bits_under_a_select(target):
    """LLVM 22 gets this wrong on AVX-512, unless it is kept from folding the select."""
    a, b = np.random.default_rng(0).integers(-(2**31), 2**31, (2, 256))
    merge = """%mask = arith.constant 2147483647 : i32
        %rest = arith.constant -2147483648 : i32
        %low = arith.andi %a, %mask : i32
        %high = arith.andi %b, %rest : i32
        %less = arith.cmpi slt, %a, %b : i32
        %merged = arith.ori {} : i32
        %result = arith.select %less, %merged, {} : i32"""
    forms = [(both, other) for both in ("%low, %high", "%high, %low") for other in ("%a", "%b")]
    cases = [(merge.format(*form), "i32", [("i32", a), ("i32", b)]) for form in forms]
    for (_, other), got in zip(forms, evaluate(target, cases), strict=True):
        expected = np.where(a < b, a & 0x7FFFFFFF | b & -0x80000000, a if other == "%a" else b)
        np.testing.assert_array_equal(got, expected)


def test_a_strided_argument_gives_the_same_bits(target):
    x = sweep("f32")[::16]
    cases = [(f"math.{name} %a : f32", "f32", [("f32", x)]) for name in FUNCTIONS]
    strided = evaluate(target, cases, "{frit.layout = strided<[2]>}")
    for name, got, dense in zip(FUNCTIONS, strided, evaluate(target, cases), strict=True):
        np.testing.assert_array_equal(got, dense, name)


@pytest.mark.parametrize("level", OLDER_CPUS)
@pytest.mark.parametrize("type_", FLOATS)
def test_older_processors(level, type_):
    """They lack instructions, and must not call a library for them."""
    check_functions(level, type_)
    check_binary_ops(level, type_)
    check_fma(level, type_)
    if type_ in ("f16", "bf16"):
        check_float_casts(level, type_)


def test_edges_on_aarch64():
    """Its extrema, conversions and shifts have other rules than those of x86-64."""
    target = "cpu:aarch64"
    check_binary_ops(target, "f32")
    test_extrema_with_a_constant(target)
    check_float_casts(target, "f16")
    test_casts_to_integers_saturate(target, "f32")
    test_integer_ops_are_defined_everywhere(target, 32)
