"""Blocks of published models, at their real sizes, keep to a Hopper GPU's fast paths."""

import re

import frit
from bench.tracing import trace
from frit import ops
from harness import emit

HOPPER = "cuda:sm_90a"


def list_kernels(*case):
    return frit.compile(trace(*case), HOPPER).kernels


def linear(x, w):
    return x.apply("contract", w, lhs_over=[len(x.shape) - 1], rhs_over=[1])


def multiply_heads(a, b, over=3):
    return a.apply("contract", b, lhs_batch=[0, 1], rhs_batch=[0, 1], lhs_over=[3], rhs_over=[over])


def test_attention_in_small_windows_with_a_table_of_biases():
    def program(q, k, v, table, index, w):
        rows = table.gather(0, index.reshape([-1, 1]).expand([2401, 3]))
        bias = rows.reshape([49, 49, 3]).permute([2, 0, 1])
        heads = multiply_heads((multiply_heads(q, k) + bias).softmax(3), v, over=2)
        return linear(heads.permute([0, 2, 1, 3]).reshape([-1, 96]), w)

    heads = ["2048x3x49x32xbf16"] * 3
    bias, attention, product = list_kernels(program, *heads, "169x3xbf16", "2401xi64", "96x96xbf16")
    assert (attention.schedule, product.schedule) == ("online on mma.sync", "contraction on wgmma")
    assert "[2401*i + 49*j + k] =" in bias.formula


def test_an_index_for_each_score_stays_out_of_the_product():
    def program(q, k, table, index):
        return multiply_heads(q, k) + table.gather(0, index).reshape([512, 512])

    heads = ["4x3x512x64xbf16"] * 2
    kernels = list_kernels(program, *heads, "1024xbf16", "262144xi64")
    assert [each for each in kernels if "clamp" in each.formula and "wgmma" in each.schedule] == []


def test_a_mean_is_rounded_before_its_product():
    def program(x, w):
        return linear((x.to("float32").sum(1) / 196).to("bfloat16"), w)

    _, product = list_kernels(program, "128x196x336xbf16", "80x336xbf16")
    assert product.schedule == "contraction on wgmma"


def test_convolutions_of_sound_keep_their_channels_innermost():
    def program(x, w):
        for _ in range(3):
            x = ops.convolution(x, w, strides=[2]).tanh()
        return x.sum(2)

    kernels = list_kernels(program, "16x512x3999xbf16", "512x512x3xbf16")
    assert [each.schedule for each in kernels].count("contraction on wgmma") == 3


def test_only_a_long_depth_hides_other_warps_epilogue():
    def hands_over(depth):
        operands = f"65536x{depth}xbf16", f"256x{depth}xbf16"
        text = trace(lambda x, w: linear(x, w).erf().tanh(), *operands)
        return re.search(r"bar\S*\.arrive\s+\S+, \d+;", emit(text, HOPPER, "ptx")) is not None

    assert [hands_over(64), hands_over(768)] == [False, True]
