"""Vulkan keeps the rules on numbers, with and without the optional capabilities."""

import numpy as np
import pytest
import torch

from bench.tracing import trace
from harness import BITS, check, load, module, run

NOTHING_NARROW = "float16=false,storage8=false,storage16=false"
HALVES = {"f16": torch.float16, "bf16": torch.bfloat16}
SPECIAL = np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, 1.5, -1.5], np.float32)


@pytest.fixture(params=["", NOTHING_NARROW], ids=["native", "emulated"])
def variant(vulkan, request):
    return ",".join(filter(None, [vulkan, request.param]))


def assert_same_bits(got, expected):
    """But for which NaN it is."""
    nan = expected.isnan()
    assert torch.equal(got.isnan(), nan)
    bits = {2: torch.int16, 4: torch.int32}[expected.element_size()]
    assert torch.equal(got[~nan].view(bits), expected[~nan].view(bits))


def every_value(dtype):
    return torch.arange(-(2**15), 2**15).to(torch.int16).view(HALVES[dtype])


def ulps(got, exact):
    return np.abs(got - exact) / np.spacing(np.abs(exact).astype(np.float32))


@pytest.mark.parametrize("dtype", HALVES)
def test_every_16_bit_float_widens(variant, dtype):
    x = every_value(dtype)
    (got,) = run(trace(lambda x: x.to("f32"), f"65536x{dtype}"), variant, x)
    assert_same_bits(got, x.float())


@pytest.mark.parametrize("dtype", HALVES)
def test_narrowing_rounds_to_nearest_even(variant, dtype):
    values = every_value(dtype).double()
    values = values[values.isfinite()].unique()
    last = 1.5 * values[-1:] - 0.5 * values[-2:-1]
    ties = torch.cat([(values[1:] + values[:-1]) / 2, last, -last]).float()
    near = [ties.nextafter(torch.tensor(way)) for way in (-torch.inf, torch.inf)]
    nans = torch.tensor([0x7F800001, 0x7FFFFFFF, -1], dtype=torch.int32).view(torch.float32)
    x = torch.cat([ties, *near, nans, torch.from_numpy(SPECIAL)])
    # The round trip is what a driver is tempted to drop.
    text = trace(lambda x: (x.to(dtype), x.to(dtype).to("f32")), "?xf32")
    narrowed, round_trip = run(text, variant, x)
    assert_same_bits(narrowed, x.to(HALVES[dtype]))
    assert_same_bits(round_trip, x.to(HALVES[dtype]).float())


def test_narrow_tensors_of_odd_sizes(variant):
    """Neighbours in one word are written by different threads."""
    programs = {}
    for dtype in ["i1", "i8", "i16", "f16", "bf16"]:
        loose = f"{{frit.align = {max(1, BITS[dtype] // 8)}}}"
        programs |= {
            f"flip {dtype}": (lambda x: x.flip(0), f"1031x{dtype}"),
            f"transpose {dtype}": (lambda x: x.mT, f"37x67x{dtype}"),
            f"pad {dtype}": (lambda x: x.pad([1, 2], [0, 1], 1), f"5x7x{dtype} {loose}"),
            f"scalar {dtype}": (lambda x, fill: x.pad([3], [2], fill), f"64x{dtype}", dtype),
        }
        if dtype != "i1":
            programs[f"sum {dtype}"] = (lambda x: (x * x + x).sum(1), f"7x131x{dtype}")
            programs[f"max {dtype}"] = (lambda x: x.max(0), f"33x19x{dtype}")
    check(module(programs), variant)


@pytest.mark.parametrize("dtype", ["i1", "i8", "i16", "i32", "i64"])
def test_integer_ops(vulkan, dtype):
    ops = "addi subi muli divsi divui remsi remui floordivsi ceildivsi ceildivui minsi maxsi"
    ops += " minui maxui andi ori xori shli shrsi shrui"
    tests = "eq ne slt sle sgt sge ult ule ugt uge"

    def body(a, b):
        yield from (a.apply(f"arith.{op}", b) for op in ops.split())
        yield from (a.apply("arith.cmpi", b, predicate=test) for test in tests.split())
        yield from (a.apply(op) for op in ["absi", "ctlz", "cttz", "ctpop"])
        for op in ["sitofp", "uitofp"]:
            yield a.apply(f"arith.{op}", dtype="f32")
        for other in ["i1", "i8", "i16", "i32", "i64"]:
            casts = ["extsi", "extui"] if BITS[other] > BITS[dtype] else ["trunci"]
            for op in casts * (other != dtype):
                yield a.apply(f"arith.{op}", dtype=other)

    top = 2 ** min(BITS[dtype] - 1, 50)
    wide, small = (f" {{seed.range = [{-n}, {n - 1}]}}" * (dtype != "i1") for n in (top, 9))
    check(trace(body, f"999x{dtype}{wide}", f"999x{dtype}{small}"), vulkan)


def test_comparisons_and_extrema_of_special_values(vulkan):
    a, b = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    unordered = np.isnan(a) | np.isnan(b)
    ordered = {"eq": a == b, "ne": (a != b) & ~unordered, "rd": ~unordered}
    ordered |= {"lt": a < b, "le": a <= b, "gt": a > b, "ge": a >= b}
    expected = {f"o{name}": holds for name, holds in ordered.items()}
    expected |= {f"u{name}": holds | unordered for name, holds in ordered.items() if name != "rd"}
    expected["uno"] = unordered

    def body(a, b):
        tests = [a.apply("arith.cmpf", b, predicate=test) for test in expected]
        return a.maximum(b), a.minimum(b), *tests

    larger, smaller, *tests = run(trace(body, "49xf32", "49xf32"), vulkan, a, b)
    for name, got in zip(expected, tests, strict=True):
        np.testing.assert_array_equal(got, expected[name], name)
    b_is_larger = (a < b) | ((a == b) & np.signbit(a))
    for got, take_b in [(larger, b_is_larger), (smaller, ~b_is_larger)]:
        exact = np.where(unordered, np.float32(np.nan), np.where(take_b, b, a))
        assert_same_bits(torch.from_numpy(got), torch.from_numpy(exact))


def test_a_product_is_rounded_before_it_is_added(vulkan):
    a, b = np.random.default_rng(0).standard_normal((2, 4096), np.float32)
    (got,) = run(trace(lambda a, b, c: a * b - c, *["4096xf32"] * 3), vulkan, a, b, a * b)
    assert not got.any()


def test_division_and_square_root_over_the_whole_range(vulkan):
    random = np.random.default_rng(0)
    exponents = np.repeat(np.arange(-126, 128), 64)
    b = np.ldexp(random.uniform(1, 1.99, exponents.size), exponents).astype(np.float32)
    a = np.ldexp(random.uniform(1, 1.99, exponents.size), exponents // 2).astype(np.float32)
    text = trace(lambda a, b: (a / b, b.sqrt()), "?xf32", "?xf32")
    compiled = load(text, vulkan)
    quotient, root = compiled(a, b)
    assert ulps(quotient, a.astype(np.float64) / b).max() <= 2.5
    assert ulps(root, np.sqrt(b.astype(np.float64))).max() <= 4

    a, b = (grid.ravel() for grid in np.meshgrid(SPECIAL, SPECIAL))
    with np.errstate(all="ignore"):
        for got, exact in zip(compiled(a, b), [a / b, np.sqrt(b)], strict=True):
            np.testing.assert_allclose(got, exact, rtol=1e-6)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_products_and_quotients_with_a_constant_zero(vulkan, dtype):
    def body(x):
        return x / 0.0, x / -0.0, x * 0.0, 0.0 * x, x * -0.0

    x = torch.from_numpy(SPECIAL).to(HALVES.get(dtype, torch.float32))
    results = run(trace(body, f"7x{dtype}"), vulkan, x)
    for got, expected in zip(results, body(x), strict=True):
        assert_same_bits(got, expected)


@pytest.mark.parametrize("dtype", ["f32", "f64"])
@pytest.mark.parametrize("source", ["integers", "constants"])
def test_a_zero_that_the_driver_can_work_out(vulkan, dtype, source):
    def body(x, i):
        zero = (i ^ i).to(dtype) if source == "integers" else (i * 0 + 1).to(dtype) - 1
        return x / zero, zero / x, zero * x, zero - x, x + zero

    x = torch.from_numpy(SPECIAL).to(torch.float32 if dtype == "f32" else torch.float64)
    results = run(trace(body, f"7x{dtype}", "7xi32"), vulkan, x, torch.arange(7).int())
    zero = torch.zeros_like(x)
    for got, expected in zip(
        results, (x / zero, zero / x, zero * x, zero - x, x + zero), strict=True
    ):
        assert_same_bits(got.float(), expected.float())


@pytest.mark.parametrize("predicate", ["slt", "sle", "sgt", "sge"])
def test_a_widened_integer_is_compared_with_a_constant(vulkan, predicate):
    source = f"""
    func.func @main(%x: tensor<6xi32>) -> tensor<6xi1> {{
      %y = pw.map (%a = %x) : (tensor<6xi32>) -> tensor<6xi1> {{
        %wide = arith.extsi %a : i32 to i64
        %one = arith.constant 1 : i64
        %holds = arith.cmpi {predicate}, %wide, %one : i64
        pw.yield %holds : i1
      }}
      return %y : tensor<6xi1>
    }}"""
    x = np.array([-(2**31), -3, 0, 1, 2, 2**31 - 1], np.int32)
    expected = dict(slt=x < 1, sle=x <= 1, sgt=x > 1, sge=x >= 1)[predicate]
    assert run(source, vulkan, x)[0].tolist() == expected.tolist()
