"""The known faults of fusion compilers, from cases.py, written in Frit's ops."""

import math

import pytest
import torch

from bench.programs import activation, describe, softmax
from bench.tracing import trace
from cases import CASES
from frit import ops
from frit.ops import concat, contract, where
from harness import run

PROGRAMS = {}


def program(body):
    PROGRAMS[body.__name__] = body
    return body


def mean(x, *axes, keep=False):
    count = math.prod(x.shape[axis] for axis in axes or range(x.ndim))
    return (x.sum(*axes, keep=keep, dtype="f32") / count).to(x.dtype)


def cumsum(x, axis):
    """As a sum under a triangular mask, which is a reduction fused with another's epilogue."""
    n, shape = x.shape[axis], [x.shape[axis], *x.shape]
    terms = where(x.graph.iota(shape, axis + 1) > x.graph.iota(shape, 0), 0, x.expand(n, *x.shape))
    sums = terms.sum(axis + 1)
    return sums.permute(*range(1, axis + 1), 0, *range(axis + 1, x.ndim))


@program
def pad_after_long_reduction(keep):
    counts = keep.to("i32").sum(1)
    return counts.pad([2], [1], -4), cumsum(counts.to("i64"), 0).pad([1], [0])


@program
def slice_lying_wholly_in_padding(x):
    wide = x.exp().pad([0, 3], [0, 1], -6.5)
    last, first = wide.narrow(1, 10, 1).reshape(4), wide.narrow(1, 0, 3)
    return last * 2, abs(first).sum(1), x.pad([0, 0], [0, 2]).cos().sum(1)


def floor_mod(a, b):
    return a - a // b * b


@program
def flip_of_repeated_view(x):
    back = (x + 0.5).permute(2, 0, 1).reshape(30, 1).expand(30, 3).reshape(90).flip(0)
    offsets = 4 - x.graph.iota([90], 0, "i64")
    picked = back.gather(0, floor_mod(offsets, 11))
    return back, back.narrow(0, 2, 13, step=7), picked + (offsets // 3).to("f32")


@program
def reshape_of_gapped_input(x):
    return x.reshape(3, 3, 10) * 0.25, x.reshape(9, 10).sum(0)


@program
def moments_of_permuted_view(x):
    v = x.permute(2, 0, 1)
    centre = mean(v, 2, keep=True)
    dev = v - centre
    return centre, mean(dev * dev, 2), dev.reshape(6, 20).mT.reshape(8, 15).max(1)


@program
def empty_contraction_and_empty_output(x, w, b):
    y = contract(x, w, lhs_over=2, rhs_over=1) + b
    nothing = contract(x, w.narrow(0, 0, 0), lhs_over=2, rhs_over=1) + b.narrow(0, 0, 0)
    return y, nothing, x.product(2), concat([x, y, x], 2)


@program
def rank0_through_axis_ops(s):
    line = s.reshape(1)
    return (
        s * -1.75,
        cumsum(line, 0).reshape(),
        line.flip(0).reshape(),
        mean(line),
        softmax(line).reshape(),
    )


@program
def byte_min_max_ignore_idle_lanes(u, s):
    return u.min(1), u.narrow(0, 0, 1).narrow(1, 0, 6).min(), s.max(1), s.max()


@program
def integer_division_in_tail(a, b):
    return a.rem(b), floor_mod(a, b), a // b, a.apply("truncdiv", b)


@program
def max_min_propagate_nan(x):
    return x.max(1), x.min(1), x.maximum(x.flip(0)), activation("relu", x)


@program
def attention_with_fully_masked_rows(q, k, v, allow):
    by_hand = softmax(where(allow, q @ k.mT / 4, -math.inf)) @ v
    return ops.attention(q, k, v, mask=allow), by_hand


@program
def norm_with_large_offset(x):
    dev = x - mean(x, 1, keep=True)
    return ops.layer_norm(x), (dev * dev).sum(1) / 44


@program
def half_reductions_accumulate_wide(h, b):
    return mean(h), mean(h, 1), b.sum(1)


@program
def cast_round_trip_is_kept(x):
    return x - x.to("bf16").to("f32"), x.to("f16").to("f32")


@program
def argmax_ties_take_first(x):
    above = (x > 2).to("i8")
    return (
        x.argmax(1),
        x.argmin(1),
        x.argmax(0),
        above.argmax(1),
    )


@program
def bool_scan_and_sum_promote(m):
    on = m.graph.iota(m.shape, 0) > -1
    return cumsum(on.to("i64"), 0), cumsum(m.to("i64"), 1), m.to("i64").sum(1), (m | on).to("i32")


@program
def tanh_and_gelu_saturate(x):
    softplus = where(x > 20, x, x.exp().apply("log1p"))
    return x.tanh(), activation("gelu_tanh", x), activation("silu", x), softplus


@program
def more_groups_than_one_grid_axis(rows, a, b):
    return softmax(rows), a.reshape(a.shape[0], 1) ^ b


@program
def blowup_shared_subexpressions(re, im):
    return CASES["blowup_shared_subexpressions"]()[0](re, im)


@program
def blowup_deep_chain(x):
    for i in range(1200):
        x = (i % 7 - 3) - x.flip(0) if i % 100 == 0 else -(x + (i % 5 - 2))
    return x


# A function changes no argument, so these return the new values after their results.


@program
def inplace_shift_through_snapshot(buf):
    shifted = buf.update(buf.narrow(1, 0, 1198), 1, 3)
    return shifted.sum(1), shifted


@program
def inplace_save_then_overwrite(saved, live):
    saved, live = saved.update(live, 0, 0), live * -0.5
    return saved + live, saved, live


TOLERANCES = {
    "cast_round_trip_is_kept": {"rtol": 0, "atol": 0},
    "norm_with_large_offset": {"rtol": 1e-2, "atol": 1e-2},
    "inplace_shift_through_snapshot": {"rtol": 1e-5, "atol": 1e-4},
}


@pytest.mark.parametrize("name", CASES)
def test_case(target, name):
    in_place = name.startswith("inplace")
    fn, args = CASES[name]()
    expected = fn(*args)
    expected = [expected] if isinstance(expected, torch.Tensor) else list(expected)
    expected += args if in_place else []

    _, args = CASES[name]()
    types = [describe(arg) + " {frit.donated}" * in_place for arg in args]
    results = run(trace(PROGRAMS[name], *types), target, *args)
    for got, wanted in zip(results, expected, strict=True):
        torch.testing.assert_close(got, wanted, equal_nan=True, **TOLERANCES.get(name, {}))
