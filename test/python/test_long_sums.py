"""A sum keeps its terms, however many they are and whatever their type."""

import ml_dtypes
import numpy as np
import pytest

import frit
from bench.tracing import trace
from frit import ops
from frit.ops import contract, scan
from harness import check, load, module, run

HALVES = {"bf16": ml_dtypes.bfloat16, "f16": np.float16}


def histogram(combiner):
    return lambda bins, terms, ids: bins.scatter(0, ids, terms, combiner)


@pytest.mark.parametrize("dtype", HALVES)
@pytest.mark.parametrize("donated", ["", " {frit.donated}"])
def test_a_scatter_of_16_bit_floats_accumulates_in_f32(target, dtype, donated):
    types = f"2x{dtype}{donated}", f"?x{dtype}", "?xi32"
    functions = load(module({c: (histogram(c), *types) for c in ("sum", "product")}), target)
    ones, ids = np.ones(4096, HALVES[dtype]), np.zeros(4096, np.int32)
    assert functions["sum"](np.zeros(2, ones.dtype), ones, ids).tolist() == [4096, 0]
    # Half-way, the product is too large for f16.
    factors = np.array([256, 256, 256, 2**-8, 2**-8, 3], ones.dtype)
    assert functions["product"](ones[:2].copy(), factors, ids[:6]).tolist() == [768, 1]


def cumsum(axis, reverse=False):
    def body(x):
        start = x.graph.full(x.shape[:axis] + x.shape[axis + 1 :], 0, x.dtype)
        return scan(lambda x, total: [total + x] * 2, [x], [start], axis, reverse)

    return body


@pytest.mark.parametrize(
    ("spec", "shape", "axis"),
    [
        ("10000000", (10**7,), 0),
        ("?", (10**6,), 0),
        ("?x?", (3, 10**6), 1),
        ("300000x40", (300_000, 40), 0),
    ],
)
def test_a_running_sum_does_not_drift(target, spec, shape, axis):
    x = np.full(shape, 0.1, np.float32)
    sums, total = run(trace(cumsum(axis), f"{spec}xf32"), target, x)
    expected = x.cumsum(axis, np.float64)
    assert np.abs(sums / expected - 1).max() < 1e-5
    assert np.abs(total / expected.take(-1, axis) - 1).max() < 1e-5


def test_a_running_sum_counts_past_the_last_exact_integer(target):
    def body(x, start):
        return scan(lambda x, total: [total + x] * 2, [x], [start], 0, reverse=True)

    x, start = np.ones((1000, 1), np.float32), np.float32([2**24])
    sums, total = run(trace(body, "?x?xf32", "?xf32"), target, x, start)
    assert total.item() == sums[0].item() == 2**24 + 1000


def test_running_sums_side_by_side_keep_what_is_not_finite(target):
    def body(x, a, b):
        return scan(lambda x, a, b: [a + x, a + x, x * 2 + b], [x], [a, b], 0)

    x = np.ones((300, 5), np.float32)
    x[7, 1], x[[7, 9], 2], x[7, 3], x[:, 4] = np.inf, [np.inf, -np.inf], np.nan, -0.0
    start = np.full(5, -0.0, np.float32)
    sums, a, b = run(trace(body, "300x5xf32", "5xf32", "5xf32"), target, x, start, start)
    np.testing.assert_array_equal(sums[8], [9, np.inf, np.inf, np.nan, 0])
    np.testing.assert_array_equal(a, [300, np.inf, np.nan, np.nan, 0])
    np.testing.assert_array_equal(b, 2 * a)
    assert np.signbit(a[4])


@pytest.mark.parametrize("spec", ["?x?", "4000000x4"])
def test_a_long_reduction_does_not_drift(target, spec):
    x = np.full((4_000_000, 4), 0.1, np.float32)
    columns, total = run(trace(lambda x: (x.sum(0), x.sum(0, 1)), f"{spec}xf32"), target, x)
    # One chain of additions would be 4% off, and 16% for the total.
    assert np.abs(columns / 4e5 - 1).max() < 1e-3 and abs(total / 16e5 - 1) < 1e-3


@pytest.mark.parametrize("spec", ["?x?", "150001x4"])
def test_a_deep_product_does_not_drift(target, spec):
    x = np.full((150_001, 4), 0.3, np.float32)
    x[7, 2], x[9, 3] = np.inf, np.nan
    (product,) = run(
        trace(lambda x: contract(x, x, lhs_over=0, rhs_over=0), f"{spec}xf32"), target, x
    )
    np.testing.assert_allclose(product, x.T.astype(np.float64) @ x, rtol=5e-5)


# Lavapipe ends a thread's loops after 65,535 steps.


@pytest.mark.parametrize("dtype", ["f32", "f64", "i64", "i8"])
def test_a_deep_product_of_run_time_size(target, dtype):
    x = np.ones((60_000, 4), {"f": "float", "i": "int"}[dtype[0]] + dtype[1:])
    (product,) = run(trace(lambda x: x.mT @ x, f"?x?x{dtype}"), target, x)
    assert (product == np.array(60_000).astype(x.dtype)).all()


@pytest.mark.parametrize("spec", ["100000", "?"])
@pytest.mark.parametrize("columns", [1, 2])
def test_a_scatter_of_many_updates(target, spec, columns):
    types = f"2x{columns}xi32", f"{spec}x{columns}xi32", f"{spec}x{columns}xi32"
    ones = np.ones((100_000, columns), np.int32)
    (counts,) = run(trace(histogram("sum"), *types), target, ones[:2] * 0, ones, ones)
    assert counts.tolist() == [[0] * columns, [100_000] * columns]


def test_a_recurrence_of_many_steps(target):
    def body(x, h):
        return scan(lambda x, h: [h * 3 + x] * 2, [x], [h], 0)

    x = np.arange(600_000, dtype=np.int64).reshape(-1, 1)
    outputs, state = run(trace(body, "?x1xi64", "1xi64"), target, x, np.int64([1]))
    np.testing.assert_array_equal(outputs[1:], outputs[:-1] * 3 + x[1:])
    assert outputs[0].item() == 3 and state.item() == outputs[-1].item()


def test_every_loop_that_takes_turns_agrees_with_the_interpreter(vulkan):
    def selective(*given):
        return ops.selective_scan(*given)

    programs = {
        "selective": (selective, "2x?x5xf16", "2x?x5xf16", "5x16xf16", *["2x?x16xf16"] * 2),
        "product": (lambda a, b: (a @ b).tanh(), "70x?xf32", "?x33xf32 {seed.std = 0.1}"),
        "halves": (cumsum(0), "?x3xbf16"),
        "scatter": (histogram(""), "5x3xf32", "?x3xf32", "?x3xi32"),
    }
    check(module(programs), f"{vulkan},max_loop_steps=80", "--size=101")


def test_a_loop_that_the_driver_ends_is_an_error(vulkan):
    if "llvmpipe" not in frit.devices()[-1].name or frit.devices()[-2].backend == "vulkan":
        pytest.skip("needs lavapipe as the default device")
    function = load(trace(lambda x: x.mT @ x, "?x?xf32"), f"{vulkan}:desktop")
    ones = np.ones((60_000, 4), np.float32)
    with pytest.raises(frit.DeviceError, match=r"'main_0\w*' takes more than 65535 steps of loops"):
        function(ones)
    assert (function(ones[:50_000]) == 50_000).all()


def test_a_running_sum_beside_other_states_does_not_drift(target):
    def body(x, up, down, other):
        return scan(
            lambda x, a, b, c: [a + x, a + x, b - x, c * 0.5 + x], [x], [up, down, other], 0
        )

    x, start = np.full((1_000_000, 2), 0.1, np.float32), np.zeros(2, np.float32)
    source = trace(body, "?x2xf32", *["2xf32"] * 3)
    _, up, down, other = run(source, target, x, start, start, start)
    np.testing.assert_allclose([up, down, other], [[1e5] * 2, [-1e5] * 2, [0.2] * 2], rtol=1e-5)


def test_a_running_product_stays_zero(target):
    def body(x):
        return scan(lambda x, product: [product * x] * 2, [x], [x.graph.full((), 1, x.dtype)], 0)

    x = np.full(20_000, 1e3, np.float32)
    x[0] = 0
    products, last = run(trace(body, "20000xf32"), target, x)
    assert not products.any() and last == 0
