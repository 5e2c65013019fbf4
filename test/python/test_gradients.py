"""Derivatives equal finite differences on the interpreter, and PyTorch's on each target."""

import re
import subprocess
import sys

import numpy as np
import pytest
import torch

import frit
from bench.tracing import trace
from frit import ops
from frit._library import DerivativeOptions, create, lib
from frit.ops import concat, contract, scan, stack, where
from fused_cases import CASES
from fuzz.gradients import Checker, draw_functions, run
from fuzz.values import TYPES
from harness import ROOT, check, load, run_tool

ALL_CASES = [case for cases in CASES.values() for case in cases]


def assert_right(functions, targets=(), options=""):
    checker = Checker(targets, options)
    assert list(checker.check(functions)) == []
    assert checker.judged["adjoint"] > len(functions) / 2
    assert checker.judged["differences"] > 5 * len(functions)


def traced(programs):
    return {name: trace(*program, name=name) for name, program in programs.items()}


# Finite differences.


@pytest.mark.parametrize("dynamic", [False, True])
def test_every_fused_op_matches_finite_differences(dynamic):
    assert_right({case.name: case.text("f64", dynamic) for case in ALL_CASES})


UNARY = {
    "[-2.0, 2.0]": "absf exp exp2 expm1 cbrt sin cos tan atan sinh cosh tanh asinh erf erfc "
    "floor ceil round roundeven trunc",
    "[-0.9, 0.9]": "asin acos atanh log1p",
    "[1.1, 3.0]": "log log2 log10 sqrt rsqrt acosh",
}
BINARY = [
    *(f"arith.{op}f" for op in ("add", "sub", "mul", "div", "rem")),
    *(f"arith.{op}f" for op in ("maximum", "minimum", "maxnum", "minnum")),
    *("math.atan2", "math.copysign"),
]
X = "3x7xf64"


def ranged(bounds):
    return f"{X} {{seed.range = {bounds}}}"


def scalar_op(name):
    return lambda *x: ops.apply(name, *x)


SCALAR_OPS = {
    **{
        op: (scalar_op(op), ranged(bounds))
        for bounds, names in UNARY.items()
        for op in names.split()
    },
    **{op.split(".")[1]: (scalar_op(op), X, X) for op in BINARY},
    "powf": (scalar_op("powf"), ranged("[0.5, 2.0]"), X),
    "fma": (scalar_op("fma"), X, X, X),
    "clampf": (
        scalar_op("clampf"),
        *(X, ranged("[-1.0, 0.0]"), ranged("[0.1, 1.0]")),
    ),
}
SINCOS = """func.func @sincos(%x: tensor<9xf64>, %s: f64) -> (tensor<9xf64>, tensor<9xf64>) {
  %t = math.exp %s : f64
  %y:2 = pw.map (%a = %x) : (tensor<9xf64>) -> (tensor<9xf64>, tensor<9xf64>) {
    %b = arith.mulf %a, %t : f64
    %sin, %cos = math.sincos %b : f64
    pw.yield %sin, %cos : f64, f64
  }
  return %y#0, %y#1 : tensor<9xf64>, tensor<9xf64>
}
"""
FPOWI = """func.func @fpowi(%x: tensor<3x7xf64>, %n: tensor<3x7xi32> {seed.range = [-3, 3]})
    -> tensor<3x7xf64> {
  %y = pw.map (%a = %x, %b = %n) : (tensor<3x7xf64>, tensor<3x7xi32>) -> tensor<3x7xf64> {
    %c = math.fpowi %a, %b : f64, i32
    pw.yield %c : f64
  }
  return %y : tensor<3x7xf64>
}
"""


def test_every_scalar_op_matches_finite_differences():
    assert_right(traced(SCALAR_OPS) | {"sincos": SINCOS, "fpowi": FPOWI})


def recurrent_cell(x, w, h):
    return scan(lambda x, h: [(h @ w + x).tanh()] * 2, [x], [h], 1)


def embedding_in_a_loop(ids, table, h):
    def step(ids, h):
        return [h * table.gather(0, ids), h.sin() + table.narrow(0, 1, 4)]

    return scan(step, [ids], [h], 0, reverse=True)


def nested_loops(x, h, a):
    def outer(x, h):
        return scan(lambda x, h: [h.sum(), (h * a + x).cos()], [x], [h], 0)

    return scan(outer, [x], [h], 0)


def scattered(combiner):
    return lambda x, i, y: x.scatter(1, i, y, combiner), X, INDICES, "3x9xf64"


def written_attention(q, k, v):
    s = contract(k, q, lhs_over=1, rhs_over=1)
    e = (s - s.max(0, keep=True)).exp()
    return contract(v, e / e.sum(0, keep=True), lhs_over=0, rhs_over=0)


INDICES = "3x9xi32 {seed.range = [0, 6]}"
ANY = "?x?xf64 {seed.shape = [3, 11]}"
PRIMITIVES = {
    "expand": (lambda x: x.expand(2, 3, 5), "3x1xf64"),
    "moved": (lambda x: x.flip(0).mT.reshape(3, 7), X),
    "narrow": (lambda x: x.narrow(1, 1, 4, step=3), ANY),
    "narrow_at_data": (lambda x, i: x.narrow(1, i, 3, step=2), X, "tensor<i32> {seed.value = 2}"),
    "pad": (lambda x, fill: x.pad([1, -2], [-1, 3], fill), ANY, "f64"),
    "concat": (lambda x, y: concat([x, y, x], 1), ANY, ANY),
    "stack": (lambda x, y: stack([x, y, x], 1), X, X),
    "window": (lambda x: x.window(1, 3, stride=2, dilation=3), ANY),
    "gather": (lambda x, i: x.gather(1, i), X, INDICES),
    "update": (lambda x, y: x.update(y, 1, 2), X, "3x4xf64"),
    **{c: (lambda x, c=c: x.apply(c, axes=1), ANY) for c in ("sum", "product", "max", "min")},
    "product_with_a_zero": (lambda x: x.pad([0, 1], [0, 0]).product(0), X),
    **{f"scatter_{c}": scattered(c) for c in ("", "sum", "product", "max", "min")},
    "contract": (
        lambda a, b: contract(a, b, lhs_over=0, rhs_over=2, lhs_batch=2, rhs_batch=0),
        "4x2x3xf64",
        "3x5x4xf64",
    ),
    "written_attention": (written_attention, "5x4xf64", "6x4xf64", "6x3xf64"),
}
SCANS = {
    "cumulative_product": (lambda x, h: scan(lambda x, h: [h * x] * 2, [x], [h], 1), X, "3xf64"),
    "scalar_state": (
        lambda x, h: scan(lambda x, h: [x * h, h + x.sum()], [x], [h], 1, reverse=True),
        *(ANY, "tensor<f64>"),
    ),
    "recurrent_cell": (recurrent_cell, "2x?x4xf64", "4x4xf64", "2x4xf64"),
    "embedding": (embedding_in_a_loop, "5x4xi32 {seed.range = [0, 5]}", "6xf64", "4xf64"),
    "nested_loops": (nested_loops, "3x5x4xf64", "4xf64", "4xf64"),
}


def test_every_primitive_matches_finite_differences(target):
    assert_right(traced(PRIMITIVES | SCANS), [target])


@pytest.mark.parametrize("steps", [1, 3])
def test_checkpoints_change_no_gradient(steps):
    recurrences = [*CASES["selective_scan"], *CASES["gated_delta_net"]]
    functions = traced(SCANS) | {case.name: case.text("f64", steps == 3) for case in recurrences}
    assert_right(functions, ["cpu"] * (steps == 3), f"checkpoint-steps={steps}")


@pytest.mark.parametrize("mode", [frit.vjp, frit.jvp])
def test_derivatives_differentiate_again(mode):
    names = ("softmax_axis1", "layer_norm_eps", "attention_all", "attention_masked_rows")
    names += ("swiglu_plain", "selective_scan_state", "gated_delta_net_state")
    functions = {case.name: case.text("f64") for case in ALL_CASES if case.name in names}
    functions |= traced({name: PRIMITIVES[name] for name in ("product_with_a_zero", "gather")})
    bodies = {name: mode(text).strip()[len("module {") : -1] for name, text in functions.items()}
    assert_right({name: text.replace("frit.name", "old.name") for name, text in bodies.items()})


def test_random_programs(target):
    assert_right(draw_functions(range(24)), [target])


def test_random_programs_of_every_type_have_derivatives():
    text = "".join(draw_functions(range(150), TYPES).values())
    for passes in (["--vjp=split"], ["--jvp", "--vjp=checkpoint-steps=2"]):
        run_tool("frit-opt", *passes, "--fuse-by-class", source=text)


# PyTorch's autograd.


def compare_with_autograd(cases, dtype, target, tolerance):
    """Runs the two halves, and compares each gradient relative to its own scale."""
    seeded = run("".join(case.text("f64") for case in cases), {})[0]
    module = load(frit.vjp("".join(case.text(dtype) for case in cases), split=True), target)
    generator = torch.Generator().manual_seed(0)
    for case in cases:
        forward, backward = module[f"{case.name}_forward"], module[f"{case.name}_backward"]
        given, leaves = [], {}
        for parameter in forward.arguments:
            x = torch.from_numpy(seeded[f"{case.name}.{parameter.name}"])
            if x.is_floating_point():
                wide = "W" in case.operands[parameter.name].split()[0]
                x = x.to(torch.float32 if wide else DTYPES[dtype])
            given.append(x.item() if parameter.name == "scale" else x)
            leaves[parameter.name] = x.double().requires_grad_() if x.is_floating_point() else x

        returned = as_tuple(forward(*given))
        results = returned[: len(case.results)]
        cotangents = [torch.randn(y.shape, generator=generator).to(y.dtype) for y in results]
        found = as_tuple(backward(*given, *returned, *cotangents))

        floats = {name: x for name, x in leaves.items() if x.requires_grad}
        outputs = as_tuple(case.reference(**leaves))
        loss = sum((y * u).sum() for y, u in zip(outputs, cotangents, strict=True))
        expected = torch.autograd.grad(loss, list(floats.values()), materialize_grads=True)
        for name, ours, theirs in zip(floats, found, expected, strict=True):
            scale = max(theirs.nan_to_num().abs().flatten().tolist(), default=0)
            # Outside a function's domain there is no derivative to agree on.
            torch.testing.assert_close(
                torch.where(theirs.isnan(), theirs, ours.double()),
                theirs,
                rtol=0,
                atol=tolerance * max(scale, 1e-3),
                equal_nan=True,
                msg=lambda message, at=f"{case.name}.{name}": f"{at}: {message}",
            )


DTYPES = {"f32": torch.float32, "bf16": torch.bfloat16}


def as_tuple(results):
    return results if isinstance(results, tuple) else (results,)


def test_every_fused_op_matches_autograd(target):
    compare_with_autograd(ALL_CASES, "f32", target, 2e-4)


def test_bf16_matches_autograd(target):
    names = ("softmax_axis2", "residual_layer_norm_sum", "swiglu_plain", "attention_all")
    names += ("lora_matmul_scale_value", "selective_scan_state")
    compare_with_autograd([c for c in ALL_CASES if c.name in names], "bf16", target, 3e-2)


def gradient(body, values):
    x = np.array(values, np.float32)
    text = trace(body, "x".join(map(str, x.shape)) + "xf32")
    y = frit.compile(text)(x)
    return frit.compile(frit.vjp(text, gradients_only=True))(x, np.ones_like(y)).tolist()


def test_ties_share_the_gradient():
    assert gradient(lambda x: x.max(1), [[1, 3, 3, 3, 3], [5, 0, 5, 0, 0]]) == [
        [0, 0.25, 0.25, 0.25, 0.25],
        [0.5, 0, 0.5, 0, 0],
    ]
    assert gradient(lambda x: x.maximum(x.flip(0)), [2, 2]) == [1, 1]
    assert gradient(lambda x: x.relu(), [-1, 0, 1]) == [0, 0, 1]


def test_a_product_with_zeros():
    found = gradient(lambda x: x.product(1), [[2, 0, 3], [0, 0, 3]])
    assert found == [[0, 6, 0], [0, 0, 0]]


def test_logistic_functions_where_exp_overflows():
    for kind, expected in dict(sigmoid=[0, 0], silu=[0, 1]).items():
        assert gradient(lambda x, k=kind: x.apply(k), [-200, 200]) == expected


def test_the_branch_not_taken_gets_no_gradient():
    assert gradient(lambda x: where(x > 0, x * x, x * 3), [2, -2]) == [4, 3]


# What is saved.


def saved(text):
    """The types of what the forward function returns beyond its results."""
    return re.findall(
        r'(tensor<\w+>) \{frit.name = "saved', frit.vjp(text, split=True).split("\n")[1]
    )


def test_attention_saves_only_row_statistics():
    def attend(q, k, v):
        return ops.attention(q, k, v, causal=True, softcap=20.0)

    text = trace(attend, "2x8x512x64xbf16", *["2x2x512x64xbf16"] * 2)
    sizes = [np.prod([int(n) for n in re.findall(r"(\d+)x", each)]) for each in saved(text)]
    assert sizes.count(2 * 8 * 512) == 2
    assert max(sizes) <= 2 * 8 * 512 * 64
    backward = frit.vjp(text, split=True).split("func.func")[2]
    assert (backward.count("axis.contract"), backward.count("axis.reduce")) == (5, 1)


def test_maps_are_recomputed():
    def mlp(x, up, down):
        return (ops.layer_norm(x) @ up).gelu() @ down

    found = saved(trace(mlp, "64x32xf32", "32x128xf32", "128x32xf32"))
    assert [each for each in found if each not in ("tensor<64xf32>", "tensor<64x1xf32>")] == [
        "tensor<64x128xf32>"
    ]


def test_selective_scan_trains_in_four_times_its_inputs_and_outputs():
    shapes = [(8, 2048, 1536)] * 2 + [(1536, 16)] + [(8, 2048, 16)] * 2
    types = ["x".join(map(str, shape)) + "xf32" for shape in shapes]
    text = trace(lambda *x: ops.selective_scan(*x)[0], *types)
    # Only the shapes are read, so these take no memory.
    arguments = [np.empty(shape, np.float32) for shape in [*shapes, shapes[0]]]
    workspace = frit.compile(frit.vjp(text))["main"].workspace_bytes(*arguments)
    inputs_and_outputs = sum(x.nbytes for x in arguments)
    assert inputs_and_outputs + workspace <= 4 * inputs_and_outputs


def test_the_gradients_of_norms_and_gates_fuse(target):
    cases = [c for c in ALL_CASES if c.name in ("softmax_long", "swiglu_plain", "rms_norm_bare")]
    text = frit.vjp("".join(case.text("f32") for case in cases), split=True)
    check(text, target)
    assert {len(f.kernels) for f in frit.compile(text, target).functions.values()} == {1}


# The API.

SCALED = trace(lambda x, s: x * s, '?xf32 {frit.name = "x"}', 'f32 {frit.name = "s"}')


def test_chosen_arguments_and_names():
    x, u = np.array([1, 2], np.float32), np.array([1, 10], np.float32)
    reverse = frit.compile(frit.vjp(SCALED, ["s", 0]))["main"]
    assert [each.name for each in reverse.results] == ["result0", "grad_s", "grad_x"]
    assert [y.tolist() for y in reverse(x, 3.0, grad_result0=u)] == [[3, 6], 21, [3, 30]]
    forward = frit.compile(frit.jvp(SCALED, "s"))
    assert [y.tolist() for y in forward(x, 3.0, tangent_s=2.0)] == [[3, 6], [2, 4]]


def test_a_cotangent_must_have_its_results_shape():
    text = trace(lambda x: x.reshape(x.shape[1], x.shape[0]), "?x?xf32")
    x = np.zeros((2, 3), np.float32)
    with pytest.raises(frit.ArgumentError):
        frit.compile(frit.vjp(text))(x, x)


def test_bad_choices():
    with pytest.raises(frit.CompileError, match=r"\.py:\d+.*of its 2 arguments, found 'y, z'"):
        frit.vjp(SCALED, "y, z")
    with pytest.raises(frit.CompileError, match="no function 'other'"):
        frit.jvp(SCALED, functions="other")
    with pytest.raises(frit.CompileError, match="exclude each other"):
        frit.vjp(SCALED, split=True, gradients_only=True)
    with pytest.raises(frit.ArgumentError, match="at least one name in 'wrt'"):
        frit.vjp(SCALED, [])


def test_the_c_functions_check_their_options():
    def refusal(function, **fields):
        with pytest.raises(frit.ArgumentError) as caught:
            create(function, SCALED.encode(), len(SCALED), DerivativeOptions(**fields))
        return str(caught.value)

    assert "'wrt' holds NULL" in refusal(lib.fritVjp, num_wrt=1)
    assert "are for fritVjp" in refusal(lib.fritJvp, split=1)


def test_the_example_fits_its_models():
    command = [sys.executable, ROOT / "examples/fit/fit.py"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    for model in ("lora", "scan"):
        losses = [float(loss) for loss in re.findall(rf"{model} .* loss (.*)", printed)]
        assert losses[-1] < losses[1] and losses[-1] < losses[0] / 50
