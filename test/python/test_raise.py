"""`--raise-to-fused` finds the ops that primitives spell, and changes no result."""

import math
import re

import numpy as np
import pytest

from bench.tracing import trace
from frit.ops import contract, where
from fused_cases import CASES
from fuzz.gradients import FILLER, draw_functions, run
from harness import run_tool

RAISED = ["softmax", "layer_norm", "rms_norm", "residual_layer_norm", "residual_rms_norm"]
RAISED += ["attention", "swiglu", "matmul_bias_act", "lora_matmul"]


def find_ops(text):
    """The names of the fused ops in each function."""
    functions = re.findall(r"func\.func @(\w+)(.*?)\n  }\n", text, re.S)
    return {name: re.findall(r"fused\.(\w+)", body) for name, body in functions}


def raise_and_compare(text, *before, tolerance=1e-12):
    """The raised text, which like its expansion gives the results of `text`."""
    text += FILLER
    raised = run_tool("frit-opt", *before, "--raise-to-fused", source=text).stdout
    inputs, expected = run(text, {})
    for source in (raised, run_tool("frit-opt", "--unfuse", source=raised).stdout):
        for key, found in run(source, inputs)[1].items():
            np.testing.assert_allclose(found, expected[key], tolerance, tolerance, err_msg=key)
    return raised


@pytest.mark.parametrize(("dtype", "dynamic"), [("f64", False), ("f64", True), ("f16", False)])
def test_each_expansion_is_raised_to_its_op(dtype, dynamic):
    # There is nothing to match in an empty tensor.
    cases = [(op, c) for op in RAISED for c in CASES[op] if not re.search("no_|none", c.name)]
    text = "".join(case.text(dtype, dynamic) for _, case in cases)
    raised = raise_and_compare(text, "--unfuse", tolerance=1e-2 if dtype == "f16" else 1e-12)
    found = find_ops(raised)
    assert {c.name: found[c.name] for op, c in cases if found[c.name] != [op]} == {}
    assert "axis." not in raised


def test_a_layer_is_raised_to_its_parts():
    raised = raise_and_compare(CASES["transformer_layer"][0].text("f64"), "--unfuse")
    linear, norm = "matmul_bias_act", "residual_layer_norm"
    parts = [linear, "attention", linear, norm, linear, linear, norm]
    assert find_ops(raised)["transformer_layer_bert"] == parts


def softmax(x, axis):
    e = (x - x.max(axis, keep=True)).exp()
    return e / e.sum(axis, keep=True)


def layer_norm(x, gamma):
    centred = x - x.sum(-1, keep=True) * (1 / x.shape[-1])
    variance = (centred * centred).sum(-1, keep=True) / x.shape[-1]
    return gamma * (centred / (1e-3 + variance).sqrt())


def attention(q, k, v, shift=0):
    """On [B, S, H, D], as many models keep them."""
    q, k, v = (x.permute(0, 2, 1, 3) for x in (q, k, v))
    s = q @ k.permute(0, 1, 3, 2) / 2.0
    keep = s.graph.iota(s.shape, 2) + shift >= s.graph.iota(s.shape, 3)
    return softmax(where(keep, s, -math.inf), 3) @ v


def leaky_softmax(x):
    e = (x - x.max(1, keep=True)).exp()
    return e / e.sum(1, keep=True), e


def crossed_softmax(x):
    e = (x - x.max(1, keep=True)).exp()
    return e / e.sum(1, keep=True).mT


def gated(x, second):
    gate = x.narrow(1, 0, 3)
    return x.narrow(1, second, 3) * (gate * (1 / (1 + (-gate).exp())))


def transposed_linear(x, w, b):
    return (b + contract(x, w, lhs_over=1, rhs_over=1)).maximum(0)


SQUARE, HEADS = "6x6xf64", ["2x5x3x4xf64"] * 3
WRITTEN = {
    "softmax_of_columns": (["softmax"], lambda x: softmax(x.mT, 0), "4x6xf64"),
    "layer_norm": (["layer_norm"], layer_norm, "4x6xf64", "6xf64"),
    "attention": (["attention"], attention, *HEADS),
    "shifted_mask": (["attention"], lambda *x: attention(*x, shift=1), *HEADS),
    "swiglu": (["swiglu"], lambda x: gated(x, 3), SQUARE),
    "linear": (["matmul_bias_act"], transposed_linear, SQUARE, SQUARE, "6xf64"),
    "inner_value_is_used": ([], leaky_softmax, SQUARE),
    "sum_of_another_row": ([], crossed_softmax, SQUARE),
    "halves_overlap": ([], lambda x: gated(x, 2), SQUARE),
}


def test_formulas_written_by_hand():
    text = "".join(trace(*program, name=name) for name, (_, *program) in WRITTEN.items())
    raised = raise_and_compare(text)
    assert find_ops(raised) == {name: ops for name, (ops, *_) in WRITTEN.items()} | {"_": []}
    assert raised.count(" causal") == 1


def test_no_fused_op_gets_8_bit_floats():
    def product(x, w):
        return contract(x, w, lhs_over=1, rhs_over=0, dtype="f32")

    text = trace(product, "3x8xf8E4M3FN", "8x4xf8E4M3FN", name="product")
    text += trace(lambda x: softmax(x.to("f32"), 1), "3x8xf8E5M2", name="widened")
    text += trace(lambda x: softmax(x, 1).to("f8E5M2"), "3x8xf32", name="rounded")
    found = find_ops(run_tool("frit-opt", "--raise-to-fused", source=text).stdout)
    assert found == {"product": [], "widened": ["softmax"], "rounded": ["softmax"]}


def test_random_programs_keep_their_results():
    raised = raise_and_compare("".join(draw_functions(range(200)).values()), tolerance=1e-9)
    assert "fused." in raised


def test_only_the_chosen_ops_are_raised():
    text = CASES["attention"][0].text("f32") + CASES["residual_rms_norm"][0].text("f32")
    raised = run_tool("frit-opt", "--unfuse", "--raise-to-fused=ops=rms_norm", source=text).stdout
    assert list(find_ops(raised).values()) == [[], ["rms_norm"]]
    refused = run_tool("frit-opt", "--raise-to-fused=ops=rope", source=text, status=1)
    assert "in option 'ops', found 'rope'" in refused.stderr
