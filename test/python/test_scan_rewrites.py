"""Scans that are not one kernel as they are written: `--distribute-scans` and `--split-states`."""

import functools
import re

import pytest

from bench.tracing import trace
from frit import ops
from harness import check, emit, module


def recur(x, w, u, h, axis=0, reverse=False):
    """Has a product of each kind: of the slices, of the state, for an output, and for a total."""

    def step(x, h, total):
        gates = x @ w + h @ u
        a, b = gates.narrow(1, 0, 4), gates.narrow(1, 4, 4)
        following = a.tanh() * b.sigmoid()
        term = ops.contract(x, gates, lhs_over=0, rhs_over=0)
        return [following, x * 2, ops.concat([a, following], 1).sum(1), following, total + term]

    return ops.scan(step, [x], [h, w], axis, reverse)


def fade(x, rate, b, h):
    """The gradient of a selective scan is like it: a state of maps, and sums along all its axes."""

    def step(x, b, h, total):
        following = h * rate.sigmoid() + x.reshape(*x.shape, 1) * b.reshape(b.shape[0], 1, -1)
        return [following.sum(1), following.sum(2), b, following, total + (h * h).sum(0)]

    return ops.scan(step, [x, b], [h, rate], reverse=True)


def widen(x, u, h, total):
    """Its total is of sums whose terms have a narrower type."""

    def step(x, h, total):
        return [(h @ u).tanh(), total + x.sum(0, dtype="f32")]

    return ops.scan(step, [x], [h, total])


def swing(x, state, axis=0):
    def step(x, s):
        a, b, c = (s.narrow(-1, k, 1) for k in range(3))
        s = s * 0.5 + ops.concat([b.sin(), a * c.tanh(), -a], -1) * x.tanh()
        return [s, s]

    return ops.scan(step, [x], [state], axis)


def list_steps(source, target):
    """The text of each scan's body after the rewrites."""
    text = emit(source, target, "split-states")
    return re.findall(r"axis\.scan.*?axis\.yield", text, re.S)


WEIGHTS = "5x8xf32", "4x8xf32"


def test_the_rewritten_scans_agree_with_the_interpreter(target):
    sideways = functools.partial(recur, axis=1, reverse=True)
    programs = {
        "recur": (recur, "17x3x5xf32", *WEIGHTS, "3x4xf32"),
        "sideways": (sideways, "3x17x5xf32", *WEIGHTS, "3x4xf32"),
        "any_size": (recur, "?x?x5xf32", *WEIGHTS, "?x4xf32"),
        "no_steps": (recur, "?x3x5xf32 {seed.shape = [0, 3, 5]}", *WEIGHTS, "3x4xf32"),
        "fade": (fade, "17x2x6xf32", "6x4xf32", "17x2x4xf32", "2x6x4xf32"),
        "swing": (swing, "9x3xf32", "3xf32"),
        "swing_many": (functools.partial(swing, axis=1), "?x?x3xf32", "?x3xf32"),
    }
    check(module(programs), target)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80"])
def test_only_the_product_of_the_state_stays_in_the_loop(target):
    def count_products(steps):
        source = trace(recur, f"{steps}x3x5xf32", *WEIGHTS, "3x4xf32")
        return [each.count("axis.contract") for each in list_steps(source, target)]

    assert (count_products(16), count_products(15)) == ([1], [3])


def test_a_gpu_takes_the_sums_after_one_kernel_and_a_cpu_in_each_step():
    source = trace(fade, "99x8x64xf32", "64x4xf32", "99x8x4xf32", "8x64x4xf32")
    assert list_steps(source, "cpu")[0].count("axis.reduce") == 3
    source = trace(fade, "99x8x64xf32", "64x2xf32", "99x8x2xf32", "8x64x2xf32")
    assert "axis.reduce" not in list_steps(source, "cuda:sm_80")[0]
    assert "host_loop" not in emit(source, "cuda:sm_80", "fuse-by-class")


def test_a_total_that_leaves_the_loop_keeps_the_type_of_its_sums():
    source = trace(widen, "32x64x8xf16", "300x300xf32", "4x300xf32", "8xf32")
    text = emit(source, "cuda:sm_80", "distribute-scans")
    assert re.search(r"axis\.reduce sum .* : \(tensor<32x64x8xf16>\) -> tensor<8xf32>", text)


def test_a_scan_that_saves_memory_stays_as_it_is():
    def accumulate(x, up, down):
        def step(x, total):
            return [total + ops.contract((x @ up).tanh(), x, lhs_over=0, rhs_over=0)]

        return ops.scan(step, [x], [down])

    (step,) = list_steps(trace(accumulate, "32x8x4xf32", "4x64xf32", "64x4xf32"), "cuda:sm_80")
    assert step.count("axis.contract") == 2


@pytest.mark.parametrize("types", [("9x3xf32", "3xf32"), ("9x?x3xf32", "?x3xf32")])
def test_a_small_system_is_one_kernel(types):
    assert "host_loop" not in emit(trace(swing, *types), "cpu", "fuse-by-class")
