"""Attention's gradient is one pass on sm_90a, and block masks skip tiles; in the simulator."""

import pytest
import torch

import frit
from harness import run_tool
from harness.backend import Compiled, fresh_backend  # noqa: F401
from harness.simulator import attention, simulate

ONE_PASS = [r"cp\.reduce\.async\.bulk", r"ld\.acquire", r"st\.release", "stmatrix"]


def trace_step(shape, groups=None, keys=None, causal=True, rate=0.0, mask=None, dynamic=False):
    """A program of both passes. `mask` makes one of noise, as frit-run's inputs are."""
    batch, heads, queries, width = shape
    keys = keys or queries

    def step(q, k, v, grad, noise, seed):
        operands = q, k, v, mask and mask(noise), causal, None, seed if rate else None, rate
        y, *shifts = torch.ops.frit.attention(*operands)
        shifts = (
            shifts if operands[3] is not None and operands[3].is_floating_point() else shifts[:1]
        )
        return y, *torch.ops.frit.attention_backward(grad, y, shifts, *operands, 3)

    of_keys = batch, groups or heads, keys, width
    tensors = [torch.randn(each, dtype=torch.bfloat16) for each in (shape, of_keys, of_keys, shape)]
    compiled = Compiled(step, dynamic=dynamic)
    compiled(*tensors, torch.randn(batch, 1, queries, keys), torch.zeros(2, dtype=torch.int32))
    return compiled.sources[0]


def report(text):
    return run_tool("frit-compile", "-", "--target=cuda:sm_90a", "--report", source=text).stdout


@pytest.mark.parametrize(
    "settings",
    [
        dict(shape=(1, 2, 400, 64)),
        dict(shape=(1, 2, 264, 128), groups=1, rate=0.2),
        dict(shape=(2, 1, 200, 40), keys=330, causal=False),
        dict(shape=(1, 1, 130, 96), keys=400),
    ],
    ids=str,
)
def test_the_gradient_is_one_pass(settings):
    text = trace_step(**settings)
    assert report(text).count("online on wgmma") == 2
    simulate(text, "sm_90a,processors=3", uses=ONE_PASS)


def test_a_window_in_the_gradient_of_the_fused_op():
    text = frit.vjp(attention(400, 400, 128, flags="causal window 70", heads=1))
    simulate(text, "sm_90a,processors=2", uses=ONE_PASS)


def keep_scattered_blocks(noise):
    """A third of the blocks are empty, a third full and a third mixed."""
    kind = noise[..., ::128, ::128].repeat_interleave(128, 2).repeat_interleave(128, 3)
    kind = kind[..., : noise.shape[2], : noise.shape[3]]
    return (kind > 0.4) | ((kind > -0.4) & (noise > 0))


@pytest.mark.parametrize(("arch", "width"), [("sm_90a", 64), ("sm_90a", 72), ("sm_80", 16)])
def test_block_masks_with_gaps(arch, width):
    text = trace_step((1, 2, 300, width), keys=600, causal=False, mask=keep_scattered_blocks)
    simulate(text, f"{arch},processors=4", uses=ONE_PASS * (arch == "sm_90a"))


@pytest.mark.parametrize("size", [0, 140])
def test_the_separate_kernels_serve_the_sizes_that_tma_cannot(size):
    text = frit.vjp(attention("?", "?", 64, heads=1))
    assert "two-way online" in report(text)
    simulate(text, "sm_90a,processors=2", f"--size={size}", uses=ONE_PASS)


def test_the_report_says_why_kernels_stay_apart():
    said = report(frit.vjp(attention(256, 256, 192, heads=1)))
    assert "one pass with the kernels that share its scores: it is wider than 128" in said
