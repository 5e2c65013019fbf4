"""The compiler works round a Vulkan device's limits, or names them."""

import functools
import operator

import pytest

from bench.tracing import trace
from frit.ops import concat
from harness import ROOT, check, emit, module, outputs, run_tool, validate_spirv

TINY = "max_buffers=4,max_groups=8"


def softmax(x):
    e = (x - x.max(1, keep=True)).exp()
    return e / e.sum(1, keep=True)


def add_all(*tensors):
    return functools.reduce(operator.add, tensors)


def schedules(dtype):
    """One program for each kind of kernel."""
    return {
        f"map {dtype}": (lambda a, b: (a * b).tanh(), f"33x129x{dtype}", f"129x{dtype}"),
        f"transpose {dtype}": (lambda x: x + x.mT, f"70x70x{dtype}"),
        f"rows {dtype}": (softmax, f"19x300x{dtype}"),
        f"run-time rows {dtype}": (softmax, f"?x?x{dtype}"),
        f"columns {dtype}": (lambda x: x.sum(0), f"300x70x{dtype}"),
        f"everything {dtype}": (lambda x: x.sum(0), f"100003x{dtype}"),
        f"product {dtype}": (operator.matmul, f"128x64x{dtype}", f"64x128x{dtype}"),
        f"odd product {dtype}": (operator.matmul, f"67x45x{dtype}", f"45x131x{dtype}"),
        f"one row {dtype}": (operator.matmul, f"1x300x{dtype}", f"300x70x{dtype}"),
    }


@pytest.mark.parametrize("spec", ["vulkan:minimal", "vulkan:desktop", f"vulkan,{TINY}"])
def test_every_schedule_runs_under_a_profile(vulkan, spec):
    check(module(schedules("f32") | schedules("f16")), spec)


@pytest.mark.parametrize("profile", ["minimal", "desktop", "nvidia"])
def test_the_examples_are_valid_spirv(profile):
    for example in sorted((ROOT / "examples").glob("*.mlir")):
        # These ops compute their indices in i64, which the minimal profile lacks.
        keys = ",int64=true" if example.stem.startswith(("adaptive", "average", "resize")) else ""
        validate_spirv(example.read_text(), f"vulkan:{profile}{keys}")


def test_f16_products_use_cooperative_matrices_where_there_are_some():
    text = module(schedules("f16"))
    assert "CooperativeMatrixMulAdd" in emit(text, "vulkan:nvidia", "asm")
    assert "CooperativeMatrix" not in emit(text, "vulkan:nvidia,matrix_f16=false", "asm")
    validate_spirv(text, "vulkan:nvidia")


def test_four_bindings(vulkan):
    programs = {
        "many inputs": (add_all, *["5x37xf32"] * 9),
        "many outputs": (lambda x: [x * k for k in range(2, 9)], "5x37xf32"),
        "many operands": (lambda *xs: softmax(add_all(*xs)), *["5x37xf32"] * 6),
    }
    check(module(programs), f"{vulkan},{TINY}")
    for name in ["residual_layer_norm", "transformer_layer"]:
        check((ROOT / f"examples/{name}.mlir").read_text(), f"{vulkan},{TINY}")


def test_scalars_past_the_push_constants(vulkan):
    programs = {
        "pieces": (lambda *xs: concat(xs, 1), *["?x?x?xf16"] * 9),
        "strides": (add_all, *["?x?x?xf16 {frit.layout = strided<[?, ?, ?]>}"] * 6),
        "two kernels": (lambda x, y: softmax(x @ y), "?x?xf32", "?x?xf32"),
    }
    for spec in f"{vulkan},push_constant_bytes=8", f"{vulkan},push_constant_bytes=8,max_groups=2":
        check(module(programs), spec)
    assert "Uniform>" in emit(module(programs), "vulkan:desktop", "asm")


@pytest.mark.parametrize("rows", [1, 8, 9, 64, 65, 511, 512, 513, 1100])
def test_eight_groups_an_axis_change_no_bit(vulkan, rows):
    text = trace(softmax, f"{rows}x1024xf32")
    assert outputs(text, f"{vulkan},max_groups=8") == outputs(text, vulkan)


def test_seventy_thousand_rows(vulkan):
    programs = {
        "rows": (softmax, "70000x40xf32"),
        "columns": (lambda x: x.sum(0), "70000x3xf32"),
        "batches": (operator.matmul, "70000x2x3xf32", "70000x3x2xf32"),
    }
    check(module(programs), vulkan)


@pytest.mark.parametrize(("dtype", "key"), [("i64", "int64"), ("f64", "float64")])
def test_a_missing_type_is_named(dtype, key):
    text = trace(lambda x: x + x, f"8x{dtype}")
    flags = ["-", "--target=vulkan:minimal", "--emit=asm"]
    said = run_tool("frit-compile", *flags, source=text, status=1).stderr
    assert f"'{dtype}' needs a Vulkan target with {key}=true" in said


def test_a_chain_of_maps_is_cut_where_its_scalars_would_not_fit(vulkan):
    def multiply(x, *factors):
        return functools.reduce(operator.mul, factors, x)

    text = trace(multiply, "64xf32", *["f32"] * 40)
    assert emit(text, "vulkan:minimal", "rangeify").count("kernel.call") > 1
    check(text, f"{vulkan}:minimal")
