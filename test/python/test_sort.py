"""Sorts are stable, in each of the ways that a row's length calls for."""

import numpy as np
import pytest

import frit
from bench.tracing import trace
from harness import BITS, check, load, module

#: So that many elements are equal.
TIES = " {seed.range = [-3, 3]}"


def sort(axis=-1, **settings):
    return lambda x: x.sort(axis, **settings)


def topk(k, axis=-1, **settings):
    return lambda x: x.topk(k, axis, **settings)


#: One for each path of the schedules. The simulator runs these too.
PATHS = {
    "short_rows": (topk(2), "300x8xf32"),
    "rows_in_a_warp": (sort(descending=True), f"7x100xi32{TIES}"),
    "few_of_a_row": (topk(8), "5x256xbf16"),
    "whole_tile": (sort(), "2x4096xf32"),
    "columns": (sort(0), "70x19xf16"),
    "few_of_long_rows": (topk(50), "2x20000xf32"),
    "long_row": (sort(), f"19000xi32{TIES}"),
    "most_of_a_long_row": (topk(6000, largest=False), "2x13100xf64"),
}


def test_paths(target):
    check(module(PATHS), target)


def test_each_type(target):
    programs = {}
    for n, dtype in enumerate([*BITS, "u8", "u16", "u32", "u64"]):
        programs[f"all_{dtype}"] = (sort(descending=n % 2 == 0), f"3x300x{dtype}")
        programs[f"some_{dtype}"] = (topk(5, largest=n % 2 == 1, dtype="i32"), f"3x45x{dtype}")
    check(module(programs), target)


def test_shapes_and_prologues(target):
    def gathered(x, i):
        return x.gather(1, i).flip(1).sort(1)

    def in_a_scan(xs, state):
        return frit.ops.scan(lambda x, h: (h, (h + x).sort()[0]), [xs], [state])

    programs = {
        "one": (sort(), "4x1xf32"),
        "empty_rows": (sort(), "4x0xf32"),
        "no_rows": (sort(), "0x4xf32"),
        "none_of_them": (topk(0), "4x5xf32"),
        "middle_axis": (topk(3, 1), "3x40x5xf32"),
        "only_values": (lambda x: (x * 2).mT.sort()[0] + 1, "9x33xf32"),
        "only_positions": (lambda x: x.pad([0, 2], [0, 3], 0.5).sort()[1], "9x33xf32"),
        "broadcast": (lambda x: x.expand(3, 200).sort(), "3x1xf32"),
        "gathered": (gathered, "4x9xf32", "4x30xi32 {seed.range = [0, 8]}"),
        "in_a_scan": (in_a_scan, "4x6xi32", "6xi32"),
    }
    check(module(programs), target)


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_nan_is_greatest_and_zeros_are_equal(target, dtype):
    x = np.array([0.0, np.nan, -0.0, np.inf, -np.nan, -np.inf, 0.0, -1], dtype)
    spec = f"8xf{8 * x.itemsize}"
    compiled = load(module({"up": (sort(), spec), "down": (sort(descending=True), spec)}), target)
    for name, order in (("up", [5, 7, 0, 2, 6, 3, 1, 4]), ("down", [1, 4, 3, 0, 2, 6, 7, 5])):
        values, positions = compiled[name](x)
        assert positions.tolist() == order
        assert values.tobytes() == x[order].tobytes()


def test_one_module_serves_all_sizes_and_counts(target):
    programs = {"first": (lambda x, k: x.topk(k), "?x?xf32", "index"), "five": (topk(5), "?x?xf32")}
    compiled, rng = load(module(programs), target), np.random.default_rng(0)
    short = [(3, 0, 0), (0, 9, 5), (2, 1, 1), (9, 33, 33), (3, 700, 40)]
    for rows, length, k in [*short, (2, 4353, 4353), (1, 70_001, 9000)]:
        x = rng.integers(-99, 99, (rows, length)).astype(np.float32)
        order = np.argsort(-x, axis=1, kind="stable")
        calls = [(k, compiled["first"](x, k))] + ([(5, compiled["five"](x))] if k >= 5 else [])
        for count, (values, positions) in calls:
            np.testing.assert_array_equal(positions, order[:, :count])
            np.testing.assert_array_equal(values, np.take_along_axis(x, order[:, :count], 1))


@pytest.mark.parametrize("k", [-1, 5])
def test_a_count_outside_the_axis_is_refused(target, k):
    function = load(trace(lambda x, k: x.topk(k), "?xi32", "index"), target)
    with pytest.raises(frit.ArgumentError, match=r"axis\.sort at \S+test_sort\.py:\d+.*the count"):
        function(np.zeros(4, np.int32), k)


def test_the_maps_before_a_sort_are_in_its_kernel(target):
    function = load(trace(lambda x: (x.exp() + 1).mT.topk(2), "8x64xf32"), target)["main"]
    assert len(function.kernels) == 1


def test_a_target_with_four_buffers_and_no_i64(vulkan):
    programs = {
        "all": (sort(dtype="i32"), "2x5000xf32"),
        "some": (topk(9, dtype="i32"), "2x5000xf32"),
    }
    check(module(programs), "vulkan:minimal")


def test_derivatives(target):
    def both(x, tangent, seed):
        def top(x):
            return x.topk(3)[0]

        return [*frit.ops.vjp(top, [x], [seed]), frit.ops.jvp(top, [x], [tangent])[1]]

    rng = np.random.default_rng(0)
    x, tangent, seed = (rng.standard_normal((4, n), np.float32) for n in (20, 20, 3))
    gradient, change = load(trace(both, "4x20xf32", "4x20xf32", "4x3xf32"), target)(
        x, tangent, seed
    )
    order, expected = np.argsort(-x)[:, :3], np.zeros_like(x)
    np.put_along_axis(expected, order, seed, 1)
    np.testing.assert_array_equal(gradient, expected)
    np.testing.assert_array_equal(change, np.take_along_axis(tangent, order, 1))
