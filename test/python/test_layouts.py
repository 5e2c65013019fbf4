"""Tensors between kernels lie as their neighbours do, and sibling products share a launch."""

import re

import pytest
import torch

import frit
from bench.tracing import trace
from frit.ops import apply, concat
from harness import check, emit, kernels, module, run
from harness.build import run_tool


def channels_last(*shape):
    _, c, h, w = shape
    strides = f"strided<[{c * h * w}, 1, {w * c}, {c}]>"
    return f"{'x'.join(map(str, shape))}xf32 {{frit.layout = {strides}}}"


def convolve(x, w):
    return apply("convolution", x, w, low=[1, 1], high=[1, 1]).tanh()


def residual(x, w):
    h = convolve(x, w)
    return (convolve(convolve(h, w), w) + h).sum([2, 3])


def inception(x, w, wide):
    branches = concat([convolve(x, w), convolve(x.flip(2), w)], 1)
    return convolve(branches, wide).max([2, 3])


X, W = channels_last(2, 16, 9, 10), channels_last(16, 16, 3, 3)
NETWORKS = {
    "residual": (residual, X, W),
    "inception": (inception, X, W, channels_last(16, 32, 3, 3)),
    "run_time": (residual, "?x16x?x?xf32", W),
}


@pytest.mark.parametrize("name", NETWORKS)
def test_networks_run_channels_last(target, name):
    text = trace(*NETWORKS[name])
    assert "kernel.innermost" in emit(text, target, "choose-layouts")
    check(text, target, "--size=7")


def test_a_deep_convolution_with_more_tiles_than_processors_compiles():
    text = trace(convolve, channels_last(128, 256, 14, 14), channels_last(256, 256, 3, 3))
    assert kernels(text, "cuda:sm_90a") == {"main": 1}


def siblings(dtype, rows):
    def project(x, *weights):
        return [x @ w for w in weights]

    return trace(project, f"{rows}x128x{dtype}", *[f"128x256x{dtype}"] * 3)


def packed(dtype, rows):
    """The weights and the biases are slices of one tensor each."""

    def project(x, w, b):
        return [x @ w.narrow(0, k, 256).mT + b.narrow(0, k, 256) for k in (0, 256, 512)]

    return trace(project, f"{rows}x128x{dtype}", f"768x128x{dtype}", f"768x{dtype}", name="packed")


def gate(x, a, b):
    return (x @ a.mT).tanh() * (x @ b.mT)


def test_sibling_products(target):
    vectors = module({"gate": (gate, "1x300xf32", "70x300xf32", "70x300xf32")})
    assert kernels(vectors, target) == {"gate": 1}
    check(siblings("f32", 40) + packed("f32", 40) + vectors, target)


@pytest.mark.parametrize("target", ["cpu", "cuda:sm_80", "cuda:sm_90a,processors=4"])
def test_sibling_products_share_a_launch(target):
    text = siblings("bf16", 256)
    assert emit(text, target, "schedule").count("kernel.launch") == 1
    text += packed("bf16", 256)
    assert emit(text, target, "batch-calls").count("kernel.call") == 2
    if target != "cpu":
        said = run_tool("frit-run", "-", f"--target={target}", "--simulate", "--check", source=text)
        assert said.stdout.count(": ok") == 2


def test_each_result_takes_over_the_argument_that_it_updates():
    def step(p, g, m, v):
        m, v = m * 0.5 + g, v * 0.25 + g * g
        return p - m * v, m, v

    donated = "64xf32 {frit.donated}"
    text = trace(step, donated, "64xf32", donated, donated)
    taken = dict(re.findall(r"kernel.result (\d).* in %arg(\d)", emit(text, "cpu", "rangeify")))
    assert taken == {"0": "0", "1": "2", "2": "3"}


def test_an_overlap_among_many_arguments_is_found():
    text = trace(lambda *xs: [x + 1 for x in xs], *["8xf32 {frit.donated}"] * 40)
    memory = torch.zeros(41 * 8)
    parts = [*memory.split(8)][39::-1]
    assert all(torch.equal(y, torch.ones(8)) for y in run(text, "cpu", *parts))
    parts[3] = memory[4:12]
    with pytest.raises(frit.ArgumentError, match="overlaps"):
        run(text, "cpu", *parts)
