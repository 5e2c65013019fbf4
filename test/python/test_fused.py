"""Compiled fused ops agree with the interpreter, and keep the promises in their descriptions."""

import math

import pytest
import torch

import fused_cases
from bench.tracing import trace
from frit import ops
from fused_cases import ACTIVATIONS, CASES
from harness import ROOT, check, kernels, run, run_tool

FORMS = [("f32", False), ("f32", True), ("f16", False), ("bf16", False)]
SPECIAL = [0.0, 1e-20, 0.5, 1.5, 2.5, 20.0, 100.0, 1e4, 1e20, 3e38, math.inf]


def case_text(name, dtype="f32", dynamic=False):
    (found,) = (case for cases in CASES.values() for case in cases if case.name == name)
    return found.text(dtype, dynamic)


@pytest.mark.parametrize("op", CASES)
@pytest.mark.parametrize(("dtype", "dynamic"), FORMS)
def test_each_attribute_agrees_with_the_interpreter(op, dtype, dynamic, target):
    check(fused_cases.module(op, dtype, dynamic), target)


@pytest.mark.parametrize("op", CASES)
def test_the_example_agrees_with_the_interpreter(op, target):
    check((ROOT / "examples" / f"{op}.mlir").read_text(), target)


def test_these_ops_are_one_kernel_each(target):
    names = ("activation_gelu", "softmax_long", "layer_norm_eps", "rms_norm_eps")
    names += ("residual_layer_norm_sum", "residual_rms_norm_sum", "rope_partial")
    names += ("swiglu_plain", "matmul_bias_act_gelu")
    text = "".join(case_text(name, "f16") for name in names)
    assert kernels(text, target) == dict.fromkeys(names, 1)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_activations_at_large_arguments_and_the_infinities(dtype, target):
    kinds = ("relu", "sigmoid", "silu", "gelu", "gelu_tanh", "tanh", "exp", "atan", "round")
    element = {"f32": torch.float32, "bf16": torch.bfloat16}[dtype]
    x = torch.tensor([*SPECIAL, *(-value for value in SPECIAL), math.nan]).to(element)
    text = trace(
        lambda x: [x.apply("activation", kind=kind) for kind in kinds], f"{len(x)}x{dtype}"
    )
    for kind, y in zip(kinds, run(text, target, x), strict=True):
        expected = ACTIVATIONS[kind](x.double()).to(element)
        torch.testing.assert_close(y, expected, equal_nan=True, msg=lambda m, k=kind: f"{k}: {m}")


def test_softmax_of_infinities_and_nan(target):
    inf = math.inf
    x = torch.tensor([[0, -inf, 0], [-inf] * 3, [0, inf, 1], [0, math.nan, 1], [3e38, -3e38, 0]])
    (y,) = run(trace(lambda x: x.softmax(1), "5x3xf32"), target, x)
    torch.testing.assert_close(y, x.softmax(1), equal_nan=True)


def test_a_row_with_no_key_gives_zero(target):
    q, k, v = torch.randn(3, 1, 2, 3, 5, generator=torch.Generator().manual_seed(0)).unbind()
    bias = torch.tensor([[0.0], [-math.inf], [0.0]])
    mask = torch.tensor([[False], [True], [True]])
    text = trace(
        ops.attention,
        *["1x2x3x5xf32"] * 3,
        "3x1xf32",
        "3x1xi1",
    )
    (y,) = run(text, target, q.clone(), k.clone(), v.clone(), bias, mask)
    assert (y[:, :, :2] == 0).all()
    torch.testing.assert_close(y[:, :, 2], fused_cases.attention(q, k, v)[:, :, 2])


@pytest.mark.parametrize("op", ["selective_scan", "gated_delta_net"])
def test_two_halves_with_the_state_passed_on_equal_the_whole(op, target):
    generator = torch.Generator().manual_seed(0)
    (case,) = (case for case in CASES[op] if case.name.endswith("_state"))
    *inputs, state = (
        torch.rand([int(n) for n in spec.split()[0].split("x")[:-1]], generator=generator) - 0.5
        for spec in case.operands.values()
    )

    def steps(part):
        return [x[:, part].contiguous() if x.dim() > 2 else x for x in inputs]

    text = case.text("f32", dynamic=True)
    whole, last = run(text, target, *inputs, state)
    first, middle = run(text, target, *steps(slice(0, 3)), state)
    second, end = run(text, target, *steps(slice(3, None)), middle)
    torch.testing.assert_close(torch.cat((first, second), 1), whole)
    torch.testing.assert_close(end, last)


def test_unrolled_recurrences_compile(target):
    text = case_text("selective_scan_state") + case_text("gated_delta_net_zero")
    check(run_tool("frit-opt", "--unfuse=unroll-scans", source=text).stdout, target)


@pytest.mark.parametrize(
    ("name", "shapes"),
    [
        ("swiglu_gate_first", ["x=7x39"]),
        ("layer_norm_gamma", ["g=1"]),
        ("residual_rms_norm_gamma", ["r=1x3x37"]),
        ("rope_whole", ["cos=7x6", "sin=7x6"]),
        ("attention_plain", ["k=2x2x19x9", "v=2x2x19x5"]),
        ("attention_block_bare", ["wqkv=13x46"]),
    ],
)
def test_run_time_sizes_that_do_not_fit_are_refused(name, shapes):
    flags = [f"--shape={shape}" for shape in shapes]
    done = run_tool("frit-run", "-", *flags, source=case_text(name, dynamic=True), status=1)
    assert "error" in done.stderr
    assert "fused." in done.stderr
    assert done.stderr.count(name) == 1
