"""One trace serves all sizes, through a few variants that each plan for a class of them."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F

import frit
from bench.tracing import trace
from frit._variants import GENERAL, Variants, round_hints
from harness.backend import Compiled, assert_same, check, fresh_backend  # noqa: F401


def test_the_variants_are_bounded_and_a_choice_never_changes():
    variants = Variants([[0, 1]])
    shapes = [(2**i, 3**j) for i in range(30) for j in range(12)]
    chosen = [variants.choose([shape]) for shape in shapes]
    assert len(set(chosen)) == 6 and GENERAL in chosen
    assert [variants.choose([shape]) for shape in shapes] == chosen


def test_a_variant_serves_only_the_sizes_that_it_fixes():
    variants = Variants([[0, 1]], fixed=[1])
    chosen = {width: variants.choose([(100, width)]) for width in range(2, 100)}
    assert all(each == GENERAL or each.hints[1] == width for width, each in chosen.items())
    assert len(set(chosen.values())) == 12


def test_rounding_keeps_sizes_apart_and_unaligned():
    assert round_hints([0, 5, 704, 900, 1000, 49]) == (0, 6, 768, 900, 1000, 63)


def test_the_backend_compiles_once_for_each_class(target):
    def function(x):
        return x.sum(0)

    compiled = Compiled(function, target, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for rows in (5, 90, 100_000, 200_001, 33_333, 7):
            check(function, torch.randn(rows, 3), target=target, compiled=compiled)
    hints = [re.findall(r"frit.hints = array<i64: (.*?)>", each) for each in compiled.sources]
    assert hints == [["6, 3"], ["131072, 3"]]
    small, large = (len(each["main"].kernels) for each in compiled.modules)
    assert small < large


def test_jit_traces_once_for_all_classes():
    traces = []

    @frit.jit(dynamic=True)
    def total(x):
        traces.append(x)
        return x.sum(0)

    arrays = [np.ones((rows, 2), np.float32) for rows in (3, 50, 300_000, 400_000)]
    assert [total(x)[0] for x in arrays] == [3, 50, 300_000, 400_000]
    assert len(traces) == 1 and len({id(total.compile(x)) for x in arrays}) == 2


def fused(q, k, v):
    return F.scaled_dot_product_attention(q, k, v, is_causal=True)


def written_out(q, k, v):
    return (q @ k.mT).softmax(-1) @ v


@pytest.mark.parametrize(("attend", "trains"), [(fused, True), (written_out, False)])
def test_attention_stores_no_scores_at_any_head_size(attend, trains):
    compiled = Compiled(attend, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for length, head in ((70, 8), (91, 8), (70, 12)):
            inputs = [torch.randn(2, 3, length, head, requires_grad=trains) for _ in "qkv"]
            check(attend, *inputs, compiled=compiled)
    assert len(compiled.modules) == (4 if trains else 2)
    for each in compiled.modules:
        assert "(online)" in each.report() and "(contraction)" not in each.report()


def test_linear_attention_has_no_variant_for_each_length():
    def function(q, k, v):
        return q.softmax(-1) @ (k.mT @ v)

    compiled = Compiled(function, dynamic=True)
    for length in (100, 101):
        check(function, *(torch.randn(2, 4, length, 32) for _ in "qkv"), compiled=compiled)
    assert len(compiled.modules) == 1


def test_long_cumulative_ops(target):
    def function(x):
        return *x.cummax(1), x.logcumsumexp(1)

    x = torch.randn(2, 5001).round()
    x[1, 4000] = torch.nan
    check(function, x, target=target, dynamic=True)


def test_the_gradient_of_a_long_product_meets_zeros(target):
    x = 1 + torch.randn(4, 600) / 100
    x[1, 0], x[2, 300], x[3, [7, 599]] = 0, 0, 0
    compiled = check(lambda x: x.cumprod(1), x.requires_grad_(), target=target)
    assert all(len(each["main"].kernels) < 40 for each in compiled.modules)


def test_a_module_of_run_time_head_size_stores_no_scores():
    def attend(q, k, v, bias):
        return frit.ops.attention(q, k, v, bias=bias, causal=True)

    text = trace(attend, *["?x2x?x?xf32"] * 3, "?xf32")
    function, gradient = (
        frit.compile(each)["main"] for each in (text, frit.vjp(text, wrt=[0, 1, 2]))
    )
    for depth, width in ((5, 24), (130, 8), (8, 300)):
        inputs = [torch.randn(2, 2, 9, n, requires_grad=True) for n in (depth, depth, width)]
        bias, seed = torch.randn(9), torch.randn(2, 2, 9, width)
        y = F.scaled_dot_product_attention(*inputs, bias + torch.full((9, 9), -torch.inf).triu(1))
        arrays = [each.detach().numpy() for each in (*inputs, bias)]
        found = function(*arrays), *gradient(*arrays, seed.numpy())
        assert_same([*map(torch.as_tensor, found)], [y, y, *torch.autograd.grad(y, inputs, seed)])

    x, bias = np.zeros((1, 2, 8192, 24), np.float32), np.zeros(8192, np.float32)
    assert function.workspace_bytes(x, x, x, bias) < 8192**2
    assert gradient.workspace_bytes(x, x, x, bias, x) < 2 * 8192**2
    with pytest.raises(frit.ArgumentError):
        function(
            x[:, :, :2].copy(), np.zeros((1, 2, 2, 25), np.float32), x[:, :, :2].copy(), bias[:2]
        )
