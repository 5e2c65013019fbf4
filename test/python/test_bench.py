"""The benchmark's programs compute their workloads, and its driver refuses wrong results."""

import json
import os
import re
import subprocess
import sys
from unittest import mock

import numpy as np
import pytest
import torch

import frit
from bench import __main__ as driver
from bench import cliffs, compiling, formats, page, scaling, shapes, timing
from bench.measure import Mismatch, Problem, Setting
from bench.models import __main__ as race
from bench.models import catalog
from bench.models.contender import FirstStep, _Worker
from bench.ops import operators
from bench.ops.cases import Arguments, Case, Inputs
from bench.ops.trial import Trial
from bench.programs import PROGRAMS
from harness import ROOT, check, run

SMALL = Setting("test", "cpu", torch.bfloat16)


@pytest.mark.parametrize("name", PROGRAMS)
def test_program_agrees_with_pytorch(target, name):
    problem = Problem(name, SMALL)
    (result,) = run(problem.source, target, *problem.fresh_args())
    assert problem.check(result) < 1e-5


def test_wrong_results_are_refused():
    problem = Problem("softmax", SMALL)
    right = problem.eager
    for wrong in (right * 0, right * 1.001, right * torch.nan, right.half(), right[1:]):
        with pytest.raises(Mismatch):
            problem.check(wrong)


@pytest.fixture
def run_main(monkeypatch, capsys):
    """Runs a benchmark's command in this process, for one round, and gives what it prints."""
    monkeypatch.setattr(timing, "keep_freed_memory", lambda: None)
    monkeypatch.setattr(timing, "ROUNDS", dict.fromkeys(timing.ROUNDS, 1))

    def run_main(module, *arguments):
        monkeypatch.setattr(sys, "argv", [module.__name__, *arguments])
        with mock.patch.dict(os.environ):
            assert not module.main()
        return capsys.readouterr().out

    return run_main


def test_driver(target, run_main, tmp_path):
    path = tmp_path / "times.json"
    run_main(driver, "swiglu", f"--target={target}", "--size=test", f"--json={path}")
    (row,) = json.loads(path.read_text())["rows"]
    assert (row["workload"], row["kernels"], row["failure"]) == ("swiglu", 1, "")
    assert {"frit", "eager"} <= row["times"].keys()


def test_the_torch_route_and_the_chart(run_main, tmp_path):
    pytest.importorskip("matplotlib")
    path, chart = tmp_path / "times.json", tmp_path / "chart.svg"
    files = f"--json={path}", f"--chart={chart}"
    run_main(driver, "swiglu", "scan", "--route=torch", "--size=test", *files)
    rows = json.loads(path.read_text())["rows"]
    assert [row["workload"] for row in rows] == ["swiglu", "selective_scan", "gated_delta_net"]
    assert all(row["kernels"] and row["workload"] in chart.read_text() for row in rows)


@pytest.mark.parametrize(("argument", "row"), [("tiles", "int4 in tiles"), ("--scaled", "i8 up")])
def test_the_formats_are_checked_and_timed(argument, row, run_main, monkeypatch):
    monkeypatch.setattr(formats, "LAYERS", {"up": (4096, 512)})
    output = run_main(formats, argument, "--shrink=16", "--rows=17")
    assert re.search(rf"^\| {row} \| \d", output, re.M)
    with pytest.raises(SystemExit, match="the relative error is 1"):
        formats.require_close(row, torch.zeros(2), torch.ones(2))


def test_the_page_takes_each_table_from_its_command():
    def block(command):
        return f"`python -m bench {command} --size=test`, on old:\n\n| stale |\n|---|\n\nText.\n\n"

    others = block("softmax") + block("swiglu --target=cuda")
    text = page.refresh(block("swiglu") + others, ["swiglu"], "cpu")
    fresh = text.removesuffix(others)
    assert "\n| `swiglu` | " in fresh and fresh.endswith(" |\n\nText.\n\n")
    assert "stale" not in fresh and "on old" not in fresh
    assert "with PyTorch 2." in fresh
    assert "with JAX 0." in page.describe_machine("cpu", "-m bench.jax_steps")


def test_every_table_of_the_page_has_a_command():
    text = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert "|--" not in page.BLOCK.sub("", text.partition("## Method")[0])


def test_the_sweep_checks_every_kernel_in_every_layout(run_main):
    output = run_main(shapes, "x13", "misaligned/*x100", "--elements=999", "--no-inductor")
    for kernel in shapes.KERNELS:
        assert all(f"\n{kernel}/{layout}/" in output for layout in shapes.LENGTHS)


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_90a"])
def test_more_layers_share_their_kernels_and_their_workspace(spec):
    def build(count):
        bert, sources = compiling.stack_layers("bert_layer", SMALL, count), []
        options = {"on_compile": lambda text, module: sources.append((text, module))}
        torch.compiler.reset()
        compiled = torch.compile(bert.fn, backend="frit", dynamic=False, options=options)
        bert.check(compiled(*bert.args))
        ((text, module),) = sources
        main = module["main"]
        blanks = [torch.empty(x.shape, dtype=getattr(torch, x.dtype)) for x in main.arguments]
        return len(frit.compile(text, spec).kernels), main.workspace_bytes(*blanks)

    assert build(compiling.LAYERS) == build(3)


@pytest.mark.parametrize("name", scaling.GRAPHS)
def test_the_graphs_that_grow_are_right(name):
    text = scaling.GRAPHS[name](40)
    check(text, "cpu")


def test_every_operator_that_compiles_is_timed_unless_it_computes_nothing():
    text = (ROOT / "docs/pytorch_ops.md").read_text(encoding="utf-8")
    listed = text[text.index("## Passes in float32") : text.index("## Lacking in float32")]
    compiled, cases = set(re.findall(r"`(.+?)`", listed)), operators.list_cases()
    assert len(compiled & cases.keys()) > 400
    assert compiled - cases.keys() - set(operators.IDLE) == set()
    assert operators.ARGUMENTS.keys() <= cases.keys()


def test_the_operators_in_eager_are_named_and_not_counted():
    command = [sys.executable, "-m", "bench.ops", "hardtanh", "special.airy_ai", "--jobs=1"]
    output = subprocess.check_output(command, cwd=ROOT, text=True)
    assert re.search(r"^nn.functional.hardtanh backward [ \d.]+ map, map$", output, re.M)
    assert "Left to eager, as Frit lacks an op (1): special.airy_ai\n" in output
    assert "| Geometric mean of 1 operators |" in output


@pytest.mark.parametrize("gradients", [False, True])
def test_an_operator_with_a_wrong_result_is_not_timed(gradients):
    def function(x):
        # With a backward pass, only the gradient differs from eager's.
        error = x - x.detach() if gradients else x
        return x.sin() + error * (0.01 if torch.compiler.is_compiling() else 0)

    case = Case(function, lambda inputs: Arguments(inputs.normal(99)), gradients)
    outcome = Trial(case, Inputs("cpu", 1, torch.float32, torch.float32)).check()
    assert outcome.kind == "wrong" and outcome.why.startswith("the relative error is 0.01")


def test_the_cliffs_have_arguments_that_suit_them():
    inputs = Inputs("meta", 1, torch.float32, torch.float32)
    for case in cliffs.list_cases().values():
        assert case.function(*case.make(inputs).positional).numel() > 1


def test_a_whole_model_is_checked_and_timed(monkeypatch, tmp_path):
    def tiny(_):
        return catalog._classifying(torch.nn.Linear(8, 1000), torch.randn(4, 8), autocast=False)

    monkeypatch.setitem(catalog.MODELS, "tiny", tiny)
    monkeypatch.setattr(timing, "keep_freed_memory", lambda: None)
    with mock.patch.dict(os.environ):
        firsts = {who: _Worker.start("tiny", who, "cpu", tmp_path) for who in ("eager", "frit")}
        assert _Worker.sample().peak_bytes is None
    assert [len(each) for each in firsts["frit"].results] == [1, 8000, 1000]
    assert race.measure_error(firsts["frit"], firsts["eager"]) < 1e-5
    assert any((tmp_path / "FRIT_CACHE_DIR").iterdir())


def test_a_whole_model_with_a_wrong_result_is_refused():
    def outcome(*numbers):
        return FirstStep(1.0, [np.array(numbers)], is_random=False)

    race.check(dict(eager=outcome(1, 2), frit=outcome(1, 2.001)), "cpu")
    for wrong in (outcome(2, 1), outcome(0, 0), outcome(1, np.nan)):
        with pytest.raises(ArithmeticError):
            race.check(dict(eager=outcome(1, 2), frit=wrong), "cpu")
