"""The tools take the IR from after any pass, and MLIR's own flags."""

import re

import pytest

import frit
from frit.ops import attention, while_loop
from harness.build import ROOT, run_tool
from harness.programs import module

EXAMPLES = sorted(ROOT.glob("examples/*.mlir"))
SOFTMAX = str(ROOT / "examples/softmax.mlir")
#: A program that a second run of each of these passes would rewrite again.
REWRITTEN = {
    "split-reductions": (lambda x: x.sum(0), "?x?xf32 {frit.hints = [3000000, 2]}"),
    "pad-operands": (lambda a, b: a @ b, "4096x771xbf16", "771x5027xbf16"),
    "bound-heads": (lambda q: attention(q, q, q), "1x2x64x?xf16"),
}


def shrink(x):
    return while_loop(lambda x: x.max() > 1, lambda x: x.sqrt() - 1, [x + 1])


def stop_at_each_pass(source, target):
    """The IR after each pass, unless an earlier one has left the same."""
    said = run_tool("frit-compile", SOFTMAX, "--emit=none", status=1).stderr
    passes = re.search("expected one of (.*)", said)[1].split(", ")
    flags = ["-", f"--target={target}", "--mlir-print-debuginfo"]
    texts = {}
    for name in passes:
        text = run_tool("frit-compile", *flags, f"--emit={name}", source=source).stdout
        texts.setdefault(re.sub('kernel.after = ".*?"', "", text), (name, text))
    return dict(texts.values())


def finish(text, *flags):
    return run_tool("frit-compile", "-", "--emit=mlir", *flags, source=text).stdout


def assert_resumes(source, target):
    whole = finish(source, f"--target={target}")
    stops = stop_at_each_pass(source, target) | {"the conversion": whole}
    assert len(stops) >= 6
    assert [name for name, text in stops.items() if finish(text) != whole] == []


def test_each_example_resumes_after_each_pass():
    """A process costs more than an example, so all are in one module."""
    functions = [
        re.sub(r"func\.func @", f"func.func @{path.stem}_", path.read_text(encoding="utf-8"))
        for path in EXAMPLES
    ]
    assert_resumes("\n".join(functions), "cpu")


@pytest.mark.parametrize("target", ["cuda:sm_90a", "vulkan:desktop"])
def test_a_loop_resumes_after_each_pass(target):
    assert_resumes(module({"main": (shrink, "?xf32")}), target)


@pytest.mark.parametrize("name", REWRITTEN)
def test_no_pass_runs_twice(name):
    def emit(text, *flags):
        return run_tool("frit-compile", "-", "--target=cuda:sm_90a", *flags, source=text).stdout

    source = module({"main": REWRITTEN[name]})
    stopped = emit(source, f"--emit={name}", "--mlir-print-debuginfo")
    assert emit(stopped, "--emit=rangeify") == emit(source, "--emit=rangeify")


@pytest.mark.parametrize(
    "passes",
    [
        "--unfuse",
        "--unfuse --fuse-by-class",
        "--unfuse --rangeify",
        "--frit-to-{}=stop-after=plan-memory --widen-floats --define-arith",
        "--frit-to-{}=stop-after=plan-memory --widen-floats --define-arith --expand-math",
        "--frit-to-{}",
    ],
)
def test_what_frit_opt_leaves_runs(passes, target):
    text = run_tool("frit-opt", SOFTMAX, *passes.format(target).split()).stdout
    flags = [f"--target={target}", f"--check={SOFTMAX}" if "kernel." in text else "--check"]
    assert "@main: ok" in run_tool("frit-run", "-", *flags, source=text).stdout


def test_a_bookmark_ends_with_a_change_to_the_ops():
    text = run_tool("frit-compile", SOFTMAX, "--emit=split-reductions").stdout
    exported = run_tool("frit-opt", "--convert-frit-to-linalg", source=text).stdout
    assert "kernel.after" in exported
    assert "@main: ok" in run_tool("frit-run", "-", "--check", source=exported).stdout
    assert frit.compile(exported)["main"].kernels


def test_fused_ir_keeps_its_target():
    text = run_tool("frit-compile", SOFTMAX, "--target=cuda:sm_90a", "--emit=rangeify").stdout
    assert '"cuda:sm_90a"' in finish(text, "--target=cuda")
    said = run_tool("frit-compile", "-", "--emit=mlir", "--target=cpu", source=text, status=1)
    assert "fused for the target 'cuda:sm_90a', found 'cpu'" in said.stderr


def test_a_function_that_branches_is_outlined_before_it_is_fused():
    source = module({"main": (shrink, "?xf32")})
    text = run_tool("frit-opt", "--fuse-by-class", source=source).stdout
    said = run_tool("frit-compile", "-", "--emit=mlir", source=text, status=1).stderr
    assert "run --outline-subgraphs" in said


@pytest.mark.parametrize("tool", [("frit-compile", "--emit=mlir"), ("frit-run", "--check")])
def test_the_flags_of_mlir(tool, tmp_path):
    said = run_tool(*tool, SOFTMAX, "--mlir-print-ir-after=rangeify", "--mlir-timing").stderr
    assert re.findall(r"IR Dump After \w+", said) == ["IR Dump After RangeifyPass"]
    assert re.search(r"\d%\)  SchedulePass", said)

    path = tmp_path / "reproducer.mlir"
    source = module({"main": (lambda x: x.narrow(0, x.shape[0], 2), "?xf32")})
    flag = f"--mlir-pass-pipeline-crash-reproducer={path}"
    first = run_tool(*tool, "-", flag, source=source, status=1).stderr
    again = run_tool("frit-opt", "--run-reproducer", str(path), status=1).stderr
    assert re.search("error: .*", first)[0] in again


@pytest.mark.parametrize("tool", ["frit-opt", "frit-compile", "frit-run", "frit-lsp-server"])
def test_the_version_is_frits(tool):
    assert run_tool(tool, "--version", source="").stdout == f"{tool} {frit.__version__}\n"


@pytest.mark.parametrize("tool", ["frit-opt", "frit-compile", "frit-run"])
def test_the_help_leaves_out_the_options_of_llvms_code_generators(tool):
    said = run_tool(tool, "--help").stdout
    assert "--mlir-timing" in said and "--x86-" not in said


def test_seeded_sizes_agree():
    gradient = run_tool("frit-opt", SOFTMAX, "--unfuse", "--vjp").stdout
    programs = {
        "product": (lambda a, b: a @ b, "?x?xf32 {seed.shape = [2, 5]}", "?x?xf32"),
        "sum of sizes": (lambda a, b, c: frit.ops.concat([a, b]) + c, "?xf32", "?xf32", "?xf32"),
        "static": (lambda a, b: a + b, "?xf32", "3xf32"),
        "multiple": (lambda a: a.reshape(a.shape[0] // 4, 4), "?xf32"),
        "window": (lambda a: a.window(0, 12), "?xf32"),
        "even": (frit.ops.swiglu, "?x?xf32"),
    }
    said = run_tool("frit-run", "-", source=module(programs)).stdout
    assert re.findall("tensor<(.*)xf32>", said) == ["2x7", "14", "3", "2x4", "1x12", "7x4"]
    assert "@main: ok" in run_tool("frit-run", "-", "--check", source=gradient).stdout
