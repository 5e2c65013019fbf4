"""On a CPU, convolutions with few channels, few filters or idle taps, and their gradients."""

import math
import re

import pytest
import torch
import torch.nn.functional as F

from bench.tracing import trace
from frit import ops
from harness import check, emit, module, run
from test_schedules import level  # noqa: F401

CPU = "cpu:x86-64-v3"


def gradient(image, cotangent, taps, last=False, stride=1, prologue=lambda x: x, **settings):
    """The weights' gradient: the cotangent serves as the weight, and the batch as the channels."""
    rank = image.count("x") - 2
    axes = (rank + 1, 0, *range(1, rank + 1)) if last else (1, 0, *range(2, rank + 2))
    settings |= dict.fromkeys(("input_axes", "weight_axes", "result_axes"), axes)
    settings |= dict(sizes=[taps] * rank, low=[taps // 2] * rank, dilations=[stride] * rank)
    return lambda x, g: ops.convolution(prologue(x), g, **settings).abs(), image, cotangent


CORRELATIONS = {
    "few_filters": gradient("2x8x9x45xf32", "2x3x9x45xf32", 3),
    "few_channels_last": gradient("2x20x26x3xf32", "2x10x13x32xf32", 7, last=True, stride=2),
    "depthwise": gradient("?x3x?x?xf32", "?x3x?x?xf32", 3, batch_groups=3),
    "ragged_channels": gradient("2x9x19x21xbf16", "2x9x19x21xbf16", 5, True, batch_groups=21),
    "small_groups": gradient("2x9x17x12xf32", "2x9x17x12xf32", 3, True, batch_groups=3),
    "long_line": gradient("1x2x2300xi32", "1x2x1150xi32", 3, stride=2, batch_groups=2),
    "dilated": gradient(
        "1x2x15x21xf64",
        "1x2x15x21xf64",
        3,
        prologue=lambda x: x + 1,
        strides=[2, 3],
        batch_groups=2,
    ),
}


def test_correlations_agree_with_the_interpreter(level):  # noqa: F811
    check(module(CORRELATIONS), level, "--size=19")


@pytest.mark.parametrize("keys", ["scratch_bytes=4096", "vector_bytes=64,vector_registers=32"])
def test_correlations_on_other_processors(keys):
    check(module(CORRELATIONS), f"cpu,{keys}", "--size=2")


def test_narrow_gradients_pack_nothing():
    text = emit(module(CORRELATIONS), CPU, "schedule")
    assert text.count('schedule = "correlation"') == len(CORRELATIONS)


def convolve(image, weight, **settings):
    return lambda x, w: ops.convolution(x, w, **settings), image, weight


SHIFTED = {
    "image": convolve("?x24x13x19xf32", "3x24x3x3xf32", low=[1, 1], high=[1, 1]),
    "groups": convolve("1x32x?xbf16", "4x16x4xbf16", groups=2, low=[-1], high=[5], flip=[0]),
    "integers": convolve("2x16x30xi32", "2x16x3xi32", low=[2], high=[2], dilations=[2]),
}
IDLE = {
    "atrous": convolve("1x5x6x7xf32", "9x5x3x3xf32", low=[8, 8], high=[8, 8], dilations=[8, 8]),
    "one_sided": convolve("?x4x3xf16", "6x2x9xf16", groups=2, low=[7], high=[1], flip=[0]),
    "strided": convolve("2x3x4xi32", "2x3x12xi32", low=[2], high=[8], strides=[2]),
}


def test_other_forms_agree_with_the_interpreter():
    check(module(SHIFTED | IDLE), "cpu", "--size=11")


@pytest.mark.parametrize("name", SHIFTED)
def test_few_filters_have_no_windows_on_a_cpu(name):
    assert "view.window" not in emit(trace(*SHIFTED[name]), CPU, "unfuse")
    assert "view.window" in emit(trace(*SHIFTED[name]), "cuda:sm_80", "unfuse")


def test_idle_taps_are_no_part_of_the_product():
    assert re.search(r"axis\.contract.*9x5x1x1xf32", emit(trace(*IDLE["atrous"]), CPU, "unfuse"))


@pytest.mark.parametrize("dilation", [1, 12], ids=["shifted", "idle"])
def test_the_padding_still_meets_an_infinite_weight(dilation):
    settings = dict(low=[dilation], high=[dilation], dilations=[dilation])
    text = trace(*convolve("1x24x10xf32", "3x24x3xf32", **settings))
    x, w = torch.ones(1, 24, 10), torch.ones(3, 24, 3)
    w[0, 5, 0] = w[1, 7, 1] = math.inf
    patches = F.pad(x, (dilation, dilation)).unfold(2, 10, dilation)
    expected = (patches[:, None] * w[..., None]).sum((2, 3))
    assert expected[0, 0, 0].isnan() and expected[0, 1].isinf().all()
    torch.testing.assert_close(run(text, "cpu", x, w)[0], expected, equal_nan=True)


@pytest.mark.parametrize("last", [False, True], ids=["first", "last"])
def test_the_pixels_of_a_pointwise_gradient_are_shared_out(last):
    shapes = ("4x64x64x24xf32", "4x64x64x40xf32") if last else ("4x24x64x64xf32", "4x40x64x64xf32")
    text = trace(*gradient(*shapes, 1, last))
    assert "axis.reduce" in emit(text, CPU, "split-reductions")


def test_the_phases_of_a_depthwise_gradient_stay_stencils():
    settings = dict(groups=4, input_dilations=[2, 2], low=[2, 2], sizes=[56, 56], flip=[0, 1])
    text = emit(trace(*convolve("8x4x28x28xf32", "4x1x5x5xf32", **settings)), CPU, "schedule")
    assert 'schedule = "stencil"' in text
    assert 'schedule = "rows"' not in text
