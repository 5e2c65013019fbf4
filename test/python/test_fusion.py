"""What fuses, that fusing changes no bit, and that cost follows a program's size."""

import functools
import math
import operator
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import frit
from bench import programs as workloads
from bench import scaling
from bench.tracing import trace
from frit.ops import concat, scan, stack, where
from harness import check, emit, kernels, module, outputs, run

# These need no device.
ALL_TARGETS = ["cpu", "cuda:sm_80", "cuda:sm_90a", "vulkan"]


def scaled_by_squares(a):
    t = a.exp()
    return t * (t * t).sum(1, keep=True)


def siblings(x):
    return x.sum(1), x.max(1), (x * x).sum(1)


def squarings(x, steps):
    for _ in range(steps):
        x = x * x
    return x


def ladder(x, steps):
    re, im = x, x.mT
    for _ in range(steps):
        re, im = 0.8 * re - 0.6 * im, 0.6 * re + 0.8 * im
    return re, im


def repeated(step):
    def body(x, steps):
        for _ in range(steps):
            x = step(x)
        return x

    return body


def shifted(x):
    """x[i] + x[i + 1], which reads the first x at one more index with each step."""
    return (x + x.pad([0, -1], [0, 1])) * 0.5


@pytest.mark.parametrize("spec", ALL_TARGETS)
@pytest.mark.parametrize(("rows", "width", "dtype"), [(7, 38, "f32"), (4096, 4096, "bf16")])
def test_one_kernel_each(spec, rows, width, dtype):
    x, v, square = f"{rows}x{width}x{dtype}", f"{width}x{dtype}", f"{width}x{width}x{dtype}"
    cube = f"2x{square}"
    programs = {
        "silu_mul_add": (workloads.silu_mul_add, x, x, x),
        "swiglu": (workloads.swiglu, x),
        "softmax": (workloads.softmax, x),
        "residual_rms_norm": (workloads.residual_rms_norm, x, x, v),
        "residual_layer_norm": (workloads.residual_layer_norm, x, x, v, v, v),
        "matmul_bias_act": (workloads.matmul_bias_gelu, x, square, v),
        "movement_chain": (workloads.movement_chain, cube, cube),
        "plus_transpose": (lambda x: x + x.mT, square),
        "scaled_by_squares": (scaled_by_squares, x),
        "siblings": (siblings, x),
        "squarings": (lambda x: squarings(x, 60), x),
        "two_results": (lambda x, y: (s := x + y, s * y), x, x),
    }
    assert kernels(module(programs), spec) == dict.fromkeys(programs, 1)


@pytest.mark.parametrize("spec", ALL_TARGETS)
def test_fusion_can_be_switched_off(spec):
    text = trace(lambda a, b: (a * b + a).exp(), "37xf32", "37xf32")
    assert kernels(text, spec, options="fuse=false") == {"main": 3}


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_fusing_maps_and_views_changes_no_bit(target, dtype):
    x, cube = f"33x70x{dtype}", f"2x21x21x{dtype}"
    programs = {
        "multiply_add": (lambda a, b, c: a * b + c, x, x, x),
        "cancelling": (lambda a, b: (a + b) - b + (a * 3) / 3 - a, x, x),
        "round_trip": (lambda a: (a * 1.1).to("bf16").to("f16").to(dtype) - a, x),
        "silu_mul_add": (workloads.silu_mul_add, x, x, x),
        "long_chain": (workloads.long_chain, x, x, x),
        "swiglu": (workloads.swiglu, x),
        "movement_chain": (workloads.movement_chain, cube, cube),
        "broadcast": (lambda a, b: a * b.exp() + b.tanh(), x, f"70x{dtype}"),
        "joined": (
            lambda a, b: stack([a * b, a + b], 2).reshape(33, 140) * concat([a, b], 1),
            x,
            x,
        ),
        "ladder": (lambda a: ladder(a, 5), f"21x21x{dtype}"),
    }
    text = module(programs)
    together, apart = outputs(text, target), outputs(text, target, "--no-fuse")
    assert len(together) == len(programs) + 1
    assert [name for name in together if together[name] != apart[name]] == []


@pytest.mark.parametrize("options", ["", "fuse=false"])
def test_awkward_programs(target, options):
    x, square = "7x37xf32", "37x37xf32"
    programs = {
        "plus_transpose": (lambda x: x + x.mT, square),
        "computed_plus_transpose": (lambda x: (e := x.exp()) + e.mT, square),
        "pad_of_exp": (lambda x: x.exp().pad([1, 2], [3, 4]), x),
        "exp_of_pad": (lambda x: x.pad([1, 2], [3, 4]).exp(), x),
        "scaled_by_squares": (scaled_by_squares, x),
        "siblings": (siblings, x),
        "shifts": (lambda x: repeated(shifted)(x, 12), x),
        # A region that took both maps and left out the product would be a cycle.
        "diamond": (lambda x: (e := x.tanh()) + e @ e, square),
    }
    check(module(programs), target, options=options)


def test_sixty_squarings(target):
    x = torch.tensor([1.0, -1.0, 0.0, 1 - 2**-24, 1 + 2**-23, -0.5, 3.0, math.nan])
    (y,) = run(trace(lambda x: squarings(x, 60), "8xf32"), target, x)
    expected = torch.tensor([1.0, 1.0, 0.0, 0.0, math.inf, 0.0, math.inf, math.nan])
    torch.testing.assert_close(y, expected, rtol=0, atol=0, equal_nan=True)


def test_pad_over_nan(target):
    """The fill is selected, so neither NaN in the data nor 0/0 in masked lanes gets through."""

    def body(x):
        padded = (x / x).pad([1, 2], [1, 3], 5)
        return padded, where(padded == 5, padded, 0).sum(1), x.pad([0, -37], [0, 4], 2)

    x = torch.full((3, 37), math.nan)
    x[1] = 2.0
    padded, sums, only_fill = run(trace(body, "3x37xf32"), target, x)
    expected = torch.nn.functional.pad(x / x, (2, 3, 1, 1), value=5)
    torch.testing.assert_close(padded, expected, rtol=0, atol=0, equal_nan=True)
    assert sums.tolist() == [210, 25, 25, 25, 210]
    assert torch.equal(only_fill, torch.full((3, 4), 2.0))


GROWING = {
    "squarings": squarings,
    "ladder": ladder,
    "plus_transpose": repeated(lambda x: x + x.mT),
    "pad_of_exp": repeated(lambda x: x.exp().pad([1, -1], [-1, 1])),
    "scaled_by_squares": repeated(scaled_by_squares),
    "siblings": repeated(lambda x: x * x.sum(1, keep=True) + x.max(1) - x.min(1, keep=True)),
    "shifts": repeated(shifted),
    "reshuffles": repeated(lambda x: x + x.reshape(8, 72).mT.reshape(24, 24)),
    "rolls": repeated(lambda x: x * concat([x.narrow(1, 5, 19), x.narrow(1, 0, 5)], 1)),
}


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_80"])
@pytest.mark.parametrize("name", GROWING)
def test_code_grows_linearly(spec, name):
    def lines(steps):
        text = trace(lambda x: GROWING[name](x, steps), "24x24xf32")
        return emit(text, spec, "plan-memory").count("\n")

    assert lines(60) <= 2.5 * lines(30)


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_80"])
def test_pieces_of_run_time_length_cost_linearly(spec):
    def characters(ops):
        return len(emit(scaling.pieces(ops), spec, "rangeify"))

    assert characters(4000) <= 12 * characters(400)


def test_many_pieces_of_run_time_length(target):
    pieces = [torch.randn(k * k % 5, 64) for k in range(300)]
    (joined,) = run(scaling.pieces(3000), target, *pieces)
    assert torch.equal(joined, torch.cat(pieces))


def count_rows(pieces):
    return functools.reduce(operator.add, (each.shape[0] for each in pieces))


def test_views_of_pieces_whose_lengths_are_long_sums(target):
    def body(other, *pieces):
        joined = concat([concat(pieces[:70], 0), concat(pieces[70:], 0), pieces[1]], 0)
        length = count_rows(pieces[:70]) + count_rows(pieces[70:]) + pieces[1].shape[0]
        rest = joined.narrow(0, pieces[0].shape[0], left := length - pieces[0].shape[0])
        return joined.flip(0) + other, rest.reshape(left * 2)

    pieces = [torch.randn(k * k % 5 + 1, 2) for k in range(140)]
    joined = torch.cat([*pieces, pieces[1]])
    added, rest = run(trace(body, *["?x2xf32"] * 141), target, joined, *pieces)
    assert torch.equal(added, joined.flip(0) + joined)
    assert torch.equal(rest, joined[1:].flatten())


def test_a_state_of_many_pieces_stays_in_one_kernel():
    def body(x, *pieces):
        first, rows = concat(pieces, 0), count_rows(pieces)
        return scan(lambda a, h: (h.reshape(rows * 2), h + a), [x], [first], 0)

    text = trace(body, "?xf32", *["?x2xf32"] * 70)
    assert "host_loop" not in emit(text, "cpu", "fuse-by-class")
    assert "kernel.program" in emit(frit.vjp(text), "cpu", "rangeify")


def test_the_offsets_of_pieces_share_their_sums():
    assert emit(scaling.pieces(3000), "cpu", "rangeify").count("arith.addi") < 40 * 300


def test_a_very_long_chain_needs_little_stack():
    def body(x):
        return functools.reduce(operator.add, [x] * 100_001)

    text, x = trace(body, "4x4xi32"), torch.arange(16, dtype=torch.int32).view(4, 4)
    usual = threading.stack_size(1 << 20)
    try:
        with ThreadPoolExecutor(1) as pool:
            compiled = pool.submit(frit.compile, text).result()
    finally:
        threading.stack_size(usual)
    assert torch.equal(compiled(x), x * 100_001)
