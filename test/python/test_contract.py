"""Contractions agree with the interpreter in every layout, around every tile's edges."""

import itertools
import math

import pytest
import torch

from bench.tracing import trace
from frit.ops import concat, contract
from harness import check, kernels, module, run

# M, K and N: single rows and columns, below a tile, whole tiles, ragged ones, long sums.
SIZES = [
    (1, 1, 1),
    (1, 300, 70),
    (70, 300, 1),
    (4, 256, 128),
    (19, 37, 23),
    (33, 1, 35),
    (128, 64, 256),
    (136, 72, 136),
    (151, 67, 131),
    (16, 1031, 24),
    (2, 20000, 3),
]


def matmul(lhs_transposed, rhs_transposed, m, k, n, dtype, result=None):
    over = dict(lhs_over=0 if lhs_transposed else 1, rhs_over=1 if rhs_transposed else 0)
    lhs = f"{k}x{m}" if lhs_transposed else f"{m}x{k}"
    rhs = f"{n}x{k}" if rhs_transposed else f"{k}x{n}"
    return (lambda a, b: contract(a, b, **over, dtype=result)), f"{lhs}x{dtype}", f"{rhs}x{dtype}"


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_sizes(target, dtype):
    check(module({f"s{size}": matmul(False, False, *size, dtype) for size in SIZES}), target)


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
def test_transposed_operands(target, dtype):
    sizes = [(1, 264, 40), (45, 37, 51), (72, 80, 136)]
    layouts = [(False, True), (True, False), (True, True)]
    programs = {
        f"s{layout}{size}": matmul(*layout, *size, dtype)
        for layout, size in itertools.product(layouts, sizes)
    }
    check(module(programs), target)


def test_other_types(target):
    types = [("f64", None), ("f16", "f32"), ("bf16", "f32"), ("f32", "f64")]
    types += [(t, None) for t in ("i8", "i16", "i32", "i64")] + [("i8", "i32"), ("i32", "i64")]
    programs = {f"{a}_{c}": matmul(False, False, 35, 48, 40, a, c) for a, c in types}
    check(module(programs), target)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_batches_and_several_axes(target, dtype):
    def contracting(*axes):
        keys = "lhs_over", "rhs_over", "lhs_batch", "rhs_batch"
        return lambda a, b: contract(a, b, **dict(zip(keys, axes, strict=True)))

    cases = {
        "batch": ("3x33x24", "3x24x40", ([2], [1]), ([0], [0])),
        "two_batches": ("2x3x17x16", "2x3x19x16", ([3], [3]), ([0, 1], [0, 1])),
        "crossed_batches": ("2x3x9x16", "3x2x16x8", ([3], [2]), ([0, 1], [1, 0])),
        "middle_batch": ("33x3x16", "40x3x16", ([2], [2]), ([1], [1])),
        "last_batch": ("9x16x5", "16x7x5", ([1], [0]), ([2], [2])),
        "batch_of_dots": ("50x37", "50x37", ([1], [1]), ([0], [0])),
        "two_free_axes": ("3x13x24", "24x5x8", ([2], [0]), ([], [])),
        "split_free_axes": ("5x24x8", "3x24x16", ([1], [1]), ([], [])),
        "two_sums": ("33x5x8", "5x8x24", ([1, 2], [0, 1]), ([], [])),
        "crossed_sums": ("33x5x8", "8x24x5", ([1, 2], [2, 0]), ([], [])),
        "dot": ("5003", "5003", ([0], [0]), ([], [])),
        "outer": ("37", "41", ([], []), ([], [])),
    }
    programs = {
        name: (contracting(*over, *batch), f"{lhs}x{dtype}", f"{rhs}x{dtype}")
        for name, (lhs, rhs, over, batch) in cases.items()
    }
    check(module(programs), target)


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_prologues_and_epilogues(target, dtype):
    a, b, c = f"40x24x{dtype}", f"24x48x{dtype}", f"40x48x{dtype}"
    programs = {
        # exp(0) is not 0, so a ragged edge must be masked after the prologue.
        "mapped_operands": (lambda a, b: a.exp() @ b.cos(), f"35x21x{dtype}", f"21x37x{dtype}"),
        "viewed_operands": (lambda a, b: a.flip(1) @ b.narrow(1, 3, 40), a, b),
        "padded_sum": (lambda a, b: a.pad([0, 3], [0, 5], 1) @ b.pad([8, 0], [0, 0], 2), a, b),
        "joined_operands": (lambda a, b: concat([a, a], 1) @ concat([b, b * 2], 0), a, b),
        "gathered_rows": (lambda a, b, i: a.gather(0, i.expand(33, 24)) @ b, a, b, "33x1xi32"),
        "shared_batch": (lambda a, b: a.reshape(2, 20, 24) @ b.expand(2, 24, 48), a, b),
        "gram": (lambda a: a @ a.mT, a),
        "residual": (lambda a, b, c: (a @ b + c).maximum(0), a, b, c),
        "transposed_result": (lambda a, b, c: (a @ b).mT + c.mT, a, b, c),
        "split_heads": (lambda a, b: (a @ b).reshape(40, 3, 16).permute(1, 0, 2), a, b),
        "padded_result": (lambda a, b: (a @ b).pad([1, 0], [0, 3], 5), a, b),
        "halves": (lambda a, b: (y := a @ b).narrow(1, 0, 24) * y.narrow(1, 24, 24), a, b),
        "two_results": (lambda a, b: (y := a @ b, y * y), a, b),
        "two_products": (lambda a, b, c: a @ b + c @ (b.mT @ b), a, b, c),
        "row_maxima": (lambda a, b: (y := a @ b) - y.max(1, keep=True), a, b),
        "normalised_operand": (lambda a, b: (a * (a * a).sum(1, keep=True).rsqrt()) @ b, a, b),
    }
    check(module(programs), target)


def test_convolution(target):
    def conv(x, w):
        patches = x.pad([0, 0, 1, 1], [0, 0, 1, 1]).window(2, 3).window(3, 3)
        return contract(patches, w, lhs_over=[1, 4, 5], rhs_over=[1, 2, 3]).permute(0, 3, 1, 2)

    check(module({"main": (conv, "2x5x9x11xf32", "7x5x3x3xf32")}), target)


def test_zero_extents(target):
    sizes = [(0, 5, 7), (5, 0, 7), (5, 7, 0)]
    programs = {f"s{s}{t}": matmul(False, False, *s, t) for s in sizes for t in ("f32", "f16")}
    check(module(programs), target)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_nan_and_infinity_stay_in_their_row_and_column(target, dtype):
    """Small integers make every sum exact, so any leak from a tile's edge shows."""
    generator = torch.Generator().manual_seed(0)
    a = torch.randint(1, 4, (35, 41), generator=generator).to(dtype)
    b = torch.randint(1, 4, (41, 43), generator=generator).to(dtype)
    a[3, 0], a[34, 40], b[40, 42], b[0, 7] = math.nan, math.inf, math.inf, -math.inf
    name = f"f{8 * a.element_size()}"
    (c,) = run(trace(lambda a, b: a @ b, f"35x41x{name}", f"41x43x{name}"), target, a, b)
    expected = (a.double()[:, :, None] * b.double()).sum(1).to(dtype)
    torch.testing.assert_close(c, expected, rtol=0, atol=0, equal_nan=True)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_past_every_cache_block(target, dtype):
    generator = torch.Generator().manual_seed(0)
    a = torch.randint(-3, 4, (300, 600), generator=generator).to(dtype)
    b = torch.randint(-3, 4, (600, 520), generator=generator).to(dtype)
    name = "f32" if dtype == torch.float32 else "bf16"
    (c,) = run(trace(*matmul(False, False, 300, 600, 520, name, "f32")), target, a, b)
    assert torch.equal(c, a.float() @ b.float())


@pytest.mark.parametrize("keys", [",processors=1", ":x86-64", ",scratch_bytes=131072"])
@pytest.mark.parametrize("known", [True, False])
def test_a_cpu_finishes_each_strip_after_its_last_slab(keys, known):
    """Tiles, strips and slabs all end ragged, or there is one slab, or none."""
    generator = torch.Generator().manual_seed(0)
    sizes = [
        (601, 531, 299),
        (601, 40, 299),
        (13, 2100, 150),
        (32, 257, 96),
        (101, 300, 203),
        (9, 0, 9),
    ]
    layouts = itertools.product([False, True], repeat=2)
    for (turn_a, turn_b), (m, k, n) in itertools.product(layouts, sizes):
        shapes = (k, m) if turn_a else (m, k), (n, k) if turn_b else (k, n), (m, n)
        given = [torch.randint(-3, 4, shape, generator=generator).float() for shape in shapes]

        def residual(a, b, c, turn_a=turn_a, turn_b=turn_b):
            return (a.mT if turn_a else a) @ (b.mT if turn_b else b) + c

        types = [f"{rows}x{columns}xf32" if known else "?x?xf32" for rows, columns in shapes]
        (result,) = run(trace(residual, *types), f"cpu{keys}", *given)
        assert torch.equal(result, residual(*given)), (turn_a, turn_b, m, k, n)


def test_a_long_sum_with_few_results_is_split(target):
    def biased(a, b, bias):
        return (a @ b + bias).tanh()

    programs = {
        "f32": (biased, "5x2048xf32", "2048x24xf32", "24xf32"),
        "f16": matmul(True, False, 72, 3072, 16, "f16"),
    }
    check(module(programs), target)
    assert kernels(module(programs), target)["f32"] == (1 if target == "cpu" else 2)


def heads(x, w, bias):
    """Stores each head by itself, as the projection before attention does."""
    return (x @ w + bias).reshape(2, 128, 3, 64).permute(0, 2, 1, 3)


def merged_heads(x, w, residual):
    y = x.permute(0, 2, 1, 3).reshape(256, 192) @ w + residual
    return y, y.to("f32") * 3


@pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])
@pytest.mark.parametrize("processors", [1, 4, 132])
def test_each_cuda_schedule(cuda, arch, processors):
    """Few processors make large tiles, clusters, and many tiles to a block."""
    sizes = [(512, 328, 512), (264, 72, 376), (256, 64, 192), (24, 520, 8)]
    layouts = itertools.product([False, True], repeat=2)
    programs = {
        f"s{layout}{size}": matmul(*layout, *size, dtype)
        for layout, (size, dtype) in itertools.product(
            layouts, zip(sizes, itertools.cycle(["bf16", "f16"]), strict=False)
        )
    }
    programs |= {
        "wide": matmul(False, True, 250, 136, 301, "bf16", "f32"),
        "batch": (lambda a, b: a @ b, "3x136x72xbf16", "3x72x200xbf16"),
        "heads": (heads, "256x72xbf16", "72x192xbf16", "192xbf16"),
        "merged": (merged_heads, "2x3x128x64xf16", "192x264xf16", "256x264xf16"),
        "any": (lambda a, b: a @ b, "?x?xbf16 {seed.shape = [333, 136]}", "136x264xbf16"),
        "none": (lambda a, b: a @ b, "?x136xbf16 {seed.shape = [0, 136]}", "136x264xbf16"),
    }
    check(module(programs), f"{cuda}:{arch},processors={processors}")


def test_tf32_is_on_request(cuda):
    a, b = torch.randn(136, 200), torch.randn(200, 72)
    exact = a.double() @ b.double()
    for layout in itertools.product([False, True], repeat=2):
        text = trace(*matmul(*layout, 136, 200, 72, "f32"))
        given = [
            x.T.contiguous() if turned else x for x, turned in zip((a, b), layout, strict=True)
        ]
        plain, rounded = (
            (run(text, spec, *given)[0] - exact).abs().max() for spec in (cuda, f"{cuda},tf32=true")
        )
        assert plain < 1e-4 < rounded < 5e-2
