"""Products of windows, and of f32 on request, take TMA and wgmma, and are right there.

They run in the simulator, and on a Hopper GPU if there is one.
"""

import functools
import re

import pytest
import torch
import torch.nn.functional as F

from bench.tracing import trace
from frit import ops
from harness import emit, run_tool
from harness.backend import Compiled, fresh_backend  # noqa: F401

IM2COL = r"cp\.async\.bulk\.tensor\.\dd\.shared::cluster\.global\.im2col"
is_hopper = torch.cuda.is_available() and torch.cuda.get_device_capability() == (9, 0)


def last(rank):
    """The axes of a tensor that has its channels last, in the order that a convolution names."""
    return (0, rank + 1, *range(1, rank + 1))


def convolution(rank=2, pad=1, **settings):
    axes = dict.fromkeys(("input_axes", "weight_axes", "result_axes"), last(rank))
    settings = dict(low=[pad] * rank, high=[pad] * rank) | axes | settings
    return lambda x, w: ops.convolution(x, w, **settings)


def weight_gradient(**settings):
    """The batch serves as the channels, and the result's gradient as the weight."""
    axes = dict.fromkeys(("input_axes", "weight_axes", "result_axes"), (3, 0, 1, 2))
    return convolution(**axes, **settings)


def check(text, *flags, target="", uses=(IM2COL,)):
    """Every product is on wgmma, in its first variant, and agrees with the interpreter."""
    target = f"cuda:sm_90a{target}"
    for where in [["--simulate"], *[[]] * is_hopper]:
        said = run_tool(
            "frit-run", "-", f"--target={target}", "--check", *where, *flags, source=text
        )
        assert ": ok" in said.stdout
    report = run_tool("frit-compile", "-", f"--target={target}", "--report", source=text).stdout
    assert "wgmma" in report and ("?" in text or "missed" not in report)
    assert [pattern for pattern in uses if not re.search(pattern, emit(text, target, "ptx"))] == []
    return report


CASES = {
    "padded": (convolution(), "3x7x9x64xbf16", "72x3x3x64xbf16"),
    "one_image": (convolution(), "1x13x11x56xf16", "64x3x3x56xf16"),
    "strided": (convolution(strides=[2, 3]), "3x14x17x64xbf16", "40x3x3x64xbf16"),
    "dilated": (convolution(pad=2, dilations=[2, 3], flip=[1]), "2x9x9x64xbf16", "64x3x2x64xbf16"),
    "uneven": (convolution(low=[-1, 3], high=[2, -2]), "2x9x12x64xbf16", "64x2x3x64xbf16"),
    "unpadded": (convolution(pad=0, strides=[2, 1]), "3x13x9x64xbf16", "64x3x2x64xbf16"),
    "one_tap": (convolution(pad=0, strides=[2, 2]), "3x13x9x72xbf16", "64x1x1x72xbf16"),
    "line": (convolution(1, pad=2), "3x50x120xbf16", "64x5x120xbf16"),
    "volume": (convolution(3), "2x3x4x5x64xbf16", "64x3x2x3x64xbf16"),
    "groups": (convolution(groups=2), "2x7x7x128xbf16", "128x3x3x64xbf16"),
    "transposed": (
        convolution(input_dilations=[2, 2], flip=[0, 1]),
        "3x7x7x64xbf16",
        "64x3x3x64xbf16",
    ),
    "weights": (weight_gradient(), "23x7x7x64xbf16", "23x7x7x72xbf16"),
    "strided_weights": (weight_gradient(dilations=[2, 2]), "23x14x14x64xf16", "23x7x7x64xf16"),
}


@pytest.mark.parametrize("name", CASES)
def test_windows_on_wgmma(name):
    check(trace(*CASES[name]), target=",processors=2")


def test_a_cluster_shares_the_windows():
    case = convolution(result_axes=(0, 1, 2, 3)), "2x14x14x64xbf16", "256x2x1x64xbf16"
    check(trace(*case), target=",processors=2", uses=[IM2COL + r"\S*multicast"])


@pytest.mark.parametrize("size", [1, 8, 13])
def test_images_of_run_time_size(size):
    check(trace(convolution(strides=[1, 2]), "?x?x?x64xbf16", "64x3x3x64xbf16"), f"--size={size}")


@pytest.mark.parametrize(
    "case",
    [
        (weight_gradient(), "47x7x7x64xbf16", "47x7x7x64xbf16"),
        (convolution(), "1x8x8x448xbf16", "64x3x3x448xbf16"),
    ],
    ids=["pixels", "taps"],
)
def test_the_last_part_of_a_split_depth_may_pass_its_end(case):
    assert "partial results" in check(trace(*case))


def copy_operands(*case):
    """As if the product were large."""
    passes = "--set-target=spec=cuda:sm_90a", "--unfuse", "--pad-operands=threshold=1"
    return run_tool("frit-opt", *passes, source=trace(*case)).stdout


def test_three_channels_take_a_line_of_taps_at_once():
    check(copy_operands(convolution(pad=3, strides=[2, 2]), "4x20x22x3xbf16", "64x7x7x3xbf16"))


def channels_first(**settings):
    return lambda x, w: ops.convolution(x, w, **settings)


@pytest.mark.parametrize(
    "case",
    [
        (convolution(pad=0, strides=[4, 4]), "3x25x28x3xbf16", "72x4x4x3xbf16"),
        (channels_first(strides=[2, 4, 6], flip=[1]), "2x3x4x20x25xf16", "64x3x2x4x6xf16"),
        (channels_first(strides=[5, 4], groups=2), "3x4x25x24xbf16", "80x2x4x4xbf16"),
    ],
    ids=["image", "video", "groups"],
)
def test_patches_are_the_rows_of_a_matrix(case):
    check(copy_operands(*case), uses=[])


@pytest.mark.parametrize("strides", [[1, 1], [2, 1]])
def test_narrow_groups_are_a_stencil(strides):
    case = convolution(groups=6, strides=strides), "2x17x15x24xbf16", "24x3x3x4xbf16"
    for text in trace(*case), copy_operands(*case):
        flags = "--target=cuda:sm_90a", "--simulate", "--check", "--report"
        said = run_tool("frit-run", "-", *flags, source=text).stdout
        assert ": ok" in said and ": stencil" in said and "contraction" not in said


def test_windows_of_rows_may_be_put_back_in_their_places():
    def program(x, w, image):
        return multiply(x, w).reshape([3, 2, 3, 7, 7, 72]).permute([0, 1, 3, 2, 4, 5]) + image

    text = trace(program, "882x96xbf16", "72x96xbf16", "3x2x7x3x7x72xbf16")
    check(text, target=",processors=2", uses=[])


def multiply(a, b, **options):
    return a.apply("contract", b, lhs_over=[1], rhs_over=[1], **options)


@pytest.mark.parametrize(
    "case",
    [
        (functools.partial(multiply, tf32=True), "264x200xf32", "136x200xf32"),
        (convolution(tf32=True), "3x7x9x28xf32", "72x3x3x28xf32"),
    ],
    ids=["product", "convolution"],
)
def test_tf32_on_wgmma(case):
    check(trace(*case), target=",processors=2", uses=[r"wgmma\S*tf32"])


def test_tf32_is_only_for_the_op_that_asks():
    def program(a, b, c):
        return multiply(a, b, tf32=True), multiply(a, c)

    text = trace(program, "72x200xf32", "136x200xf32", "136x200xf32")
    ptx = emit(text, "cuda:sm_90a", "ptx")
    assert sorted("tf32" in kernel for kernel in ptx.split(".entry")[1:]) == [False, True]


def test_pytorchs_flags_are_followed_each_for_its_ops(cuda, monkeypatch):
    def function(x, w):
        return F.conv2d(x, w, padding=1), x.flatten(1) @ x.flatten(1).T

    compiled = Compiled(function, cuda)
    x, w = torch.randn(64, 32, 9, 9), torch.randn(64, 32, 3, 3)
    exact = function(x.double(), w.double())
    for flags in [(True, False), (False, False), (False, True), (True, False)]:
        monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", flags[0])
        monkeypatch.setattr(torch.backends.cuda.matmul, "allow_tf32", flags[1])
        results = compiled(x.cuda(), w.cuda())
        errors = [(y.cpu() - z).norm() / z.norm() for y, z in zip(results, exact, strict=True)]
        assert tuple(error > 2e-6 for error in errors) == flags
        assert max(errors) < 5e-4
