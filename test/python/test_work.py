"""The report sets each kernel's work beside the least, and the random programs check the ratio."""

import json
import re
from pathlib import Path

import pytest

import frit
from fuzz.campaign import Campaign
from fuzz.recipe import Recipe
from fuzz.runner import Runner
from fuzz.work import Work, is_excessive, read_work
from harness import run_tool, tool
from test_fuzz import EXTREME_RULES, EXTREME_SEEDS, RUNS


def function(arguments, result, *ops, attributes=""):
    body = "\n".join(ops)
    head = f"func.func @main({arguments}) -> {result} {attributes}"
    return f"{head} {{\n{body}\nreturn %y : {result}\n}}"


def count(source, *flags):
    """What the function does, and what it needs."""
    return read_work(run_tool("frit-run", "-", "--report", *flags, source=source).stdout)["main"]


def product(m="8"):
    x, w, y = f"tensor<{m}x16xf32>", "tensor<16x32xf32>", f"tensor<{m}x32xf32>"
    return f"%x: {x}, %w: {w}", y, f"%y = axis.contract %x, %w over [1] x [0] : ({x}, {w}) -> {y}"


def test_a_product_needs_its_terms_its_operands_and_its_result():
    elements = 8 * 16 + 16 * 32 + 8 * 32
    work = Work(8 * 16 * 32 + elements, 4 * elements)
    assert count(function(*product())) == (work, work)
    (kernel,) = frit.compile(function(*product())).kernels
    assert (kernel.bytes, kernel.work) == (str(work.bytes), f"{work}; its ops need {work}")


def test_run_time_sizes_count_as_their_hints():
    arguments, *rest = product("?")
    hinted = arguments.replace(">,", "> {frit.hints = array<i64: 8>},")
    exact, hinted, guessed = (
        frit.compile(function(*each)).kernels[0].work
        for each in (product(), (hinted, *rest), (arguments, *rest))
    )
    assert hinted == f"{exact}, at the hinted sizes"
    assert guessed.endswith(", at guessed sizes")


@pytest.mark.parametrize("length", ["10", "?"])
def test_a_transposed_convolution_needs_a_term_for_each_input_and_tap(length):
    x, w = f"tensor<1x3x{length}xf32>", "tensor<5x3x16xf32>"
    y = f"tensor<1x5x{'88' if length == '10' else '?'}xf32>"
    seeds = "{seed.shape = [1, 3, 10], frit.hints = array<i64: 10>}" * (length == "?")
    op = f"fused.convolution %x, %w input_dilations [8] low [15] high [15] : ({x}, {w}) -> {y}"
    _, needed = count(function(f"%x: {x} {seeds}, %w: {w}", y, f"%y = {op}"))
    elements = 3 * 10 + 5 * 3 * 16 + 5 * 88
    assert 0 <= needed.operations - (5 * 3 * 10 * 16 + elements) <= elements


def test_padding_needs_no_terms_and_views_need_nothing():
    x, wide, y = "tensor<4x10xf32>", "tensor<4x1000xf32>", "tensor<4xf32>"
    ops = [
        "%zero = arith.constant 0.0 : f32",
        f"%f = view.flip %x axes [0] : {x}",
        f"%p = view.pad %f low [0, 0] high [0, 990] fill %zero : {x} -> {wide}",
        f"%y = axis.reduce sum %p axes [1] : ({wide}) -> {y}",
    ]
    assert count(function(f"%x: {x}", y, *ops))[1] == Work(40 + 40 + 4, 4 * 44)


def test_an_element_of_a_concatenation_needs_one_read():
    x, y = "tensor<8x8xf32>", "tensor<8x24xf32>"
    op = f"%y = view.concat %a, %b, %c axis 1 : ({x}, {x}, {x}) -> {y}"
    _, needed = count(function(f"%a: {x}, %b: {x}, %c: {x}", y, op))
    assert needed.operations == pytest.approx(2 * 192, abs=2)
    assert needed.bytes == pytest.approx(8 * 192, abs=2)


def test_a_map_needs_only_the_elements_that_are_read():
    x, y = "tensor<1000xf32>", "tensor<10xf32>"
    ops = [
        f"%e = fused.activation exp %x : {x} -> {x}",
        f"%dead = fused.activation sin %x : {x} -> {x}",
        f"%y = view.narrow %e axis 0 start 5 size 10 : {x} -> {y}",
    ]
    source = function(f"%x: {x}", y, *ops)
    assert count(source) == (Work(30, 80), Work(30, 80))
    assert count(source, "--no-fuse")[0].operations > 3000


def test_a_malformed_count_is_refused():
    source = function(*product(), attributes="attributes {kernel.least = {places = []}}")
    with pytest.raises(frit.CompileError, match=r"expected the attribute 'kernel\.least' as"):
        frit.compile(source)


def test_either_excess_counts():
    least = Work(10**6, 10**6)
    assert not is_excessive(Work(4 * 10**6, 4 * 10**6), least)
    assert is_excessive(Work(10**7, 10**6), least) and is_excessive(Work(10**6, 10**7), least)


def test_most_programs_of_run_time_size_are_judged():
    recipes = [Recipe.draw(seed) for seed in RUNS[""]]
    texts = {f"f{k}": x.function.text(f"f{k}") for k, x in enumerate(recipes) if x.hinted}
    dynamic = {name: text for name, text in texts.items() if "?" in text and "axis." in text}
    reports = run_tool("frit-compile", "-", "--report", source="".join(dynamic.values())).stdout
    assert len(dynamic) > 5 and len(read_work(reports)) >= 0.8 * len(dynamic)


TRANSPOSED = re.compile(
    r"(?P<result>%\w+) = fused.convolution (?P<x>%\w+), (?P<w>%\w+)(?P<before>.*) "
    r"input_dilations (?P<steps>\[[\d, ]+\])(?P<after>.*input_axes (?P<axes>\[.*?\]).*) : "
    r"\((?P<x_type>tensor<[^?>]*>), (?P<w_type>tensor<.*?>)\)(?P<end> -> .*?(?P<loc> loc.*))"
)


def insert_zeros(op):
    """Rewrites a transposed convolution as a plain one, with the same results."""
    *extents, element = op["x_type"].removeprefix("tensor<").split("x")
    axes, steps = json.loads(op["axes"])[2:], json.loads(op["steps"])
    spread = dict(sorted(zip(axes, steps, strict=True)))
    for axis, step in spread.items():
        extents[axis] = str((int(extents[axis]) - 1) * step + 1)
    name, type_ = f"%planted{op['result'][1:]}", f"tensor<{'x'.join([*extents, element])}"
    sizes = [int(extents[axis]) for axis in spread]
    # Negating both factors hides the zeros from any later pass that would skip them.
    ops = [
        f"{name}_z = fused.average_pool {op['x']} window {[1] * len(axes)} strides "
        f"{[*spread.values()]} axes {[*spread]} transposed sizes {sizes} : "
        f"({op['x_type']}) -> {type_}",
        f"{name}_x = fused.activation neg {name}_z : {type_} -> {type_}",
        f"{name}_w = fused.activation neg {op['w']} : {op['w_type']} -> {op['w_type']}",
        f"{op['result']} = fused.convolution {name}_x, {name}_w{op['before']}{op['after']} : "
        f"({type_}, {op['w_type']}){op['end']}",
    ]
    return f"{op['loc']}\n".join(ops)


class PlantingRunner(Runner):
    """Runs a compiler that has `insert_zeros` as its pass after --count-work."""

    def run(self, source):
        flags = "--count-work", "--mlir-print-debuginfo", "--mlir-print-local-scope"
        counted = run_tool("frit-opt", *flags, source=source).stdout
        return super().run(TRANSPOSED.sub(insert_zeros, counted))


def test_a_rewrite_that_multiplies_inserted_zeros_fails_the_quick_run():
    drawn = {f"seed{seed}": Recipe.draw(seed, EXTREME_RULES) for seed in EXTREME_SEEDS}
    recipes = {name: x for name, x in drawn.items() if "input_dilations" in x.function.text("f")}
    runner = PlantingRunner(Path(tool("frit-run")), [])
    failures = runner.check_all(recipes)
    assert {failure.kind for failure in failures.values()} == {"EXCESS"}

    name, failure = failures.popitem()
    reproducer = Campaign(runner).reproducer(name, recipes[name], failure)
    assert "// EXCESS work: " in reproducer and "input_dilations" in reproducer
