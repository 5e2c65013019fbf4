"""The benchmark's programs compute their workloads, and its driver refuses wrong results."""

import json
import subprocess
import sys

import pytest
import torch

import frit
from bench import cliffs, compiling, page, scaling
from bench.measure import Mismatch, Problem, Setting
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


def test_driver(target, tmp_path):
    path = tmp_path / "times.json"
    command = ["-m", "bench", "swiglu", f"--target={target}", "--size=test", f"--json={path}"]
    subprocess.run([sys.executable, *command], cwd=ROOT, check=True)
    (row,) = json.loads(path.read_text())["rows"]
    assert (row["workload"], row["kernels"], row["failure"]) == ("swiglu", 1, "")
    assert {"frit", "eager"} <= row["times"].keys()


def test_the_torch_route_and_the_chart(tmp_path):
    pytest.importorskip("matplotlib")
    path, chart = tmp_path / "times.json", tmp_path / "chart.svg"
    command = ["-m", "bench", "swiglu", "scan", "--route=torch", "--size=test"]
    subprocess.run(
        [sys.executable, *command, f"--json={path}", f"--chart={chart}"], cwd=ROOT, check=True
    )
    rows = json.loads(path.read_text())["rows"]
    assert [row["workload"] for row in rows] == ["swiglu", "selective_scan", "gated_delta_net"]
    assert all(row["kernels"] and row["workload"] in chart.read_text() for row in rows)


def test_the_page_takes_each_table_from_its_command():
    def block(command):
        return f"`python -m bench {command} --size=test`, on old:\n\n| stale |\n|---|\n\nText.\n\n"

    others = block("softmax") + block("swiglu --target=cuda")
    text = page.refresh(block("swiglu") + others, ["swiglu"], "cpu")
    fresh = text.removesuffix(others)
    assert "\n| `swiglu` | " in fresh and fresh.endswith(" |\n\nText.\n\n")
    assert "stale" not in fresh and "on old" not in fresh


def test_every_table_of_the_page_has_a_command():
    text = (ROOT / "docs/benchmarks.md").read_text(encoding="utf-8")
    assert "|--" not in page.BLOCK.sub("", text.partition("## Method")[0])


def test_the_sweep_checks_every_kernel_in_every_layout():
    command = ["-m", "bench.cliffs", "x13", "misaligned/*x100", "--elements=999", "--no-inductor"]
    output = subprocess.check_output([sys.executable, *command], cwd=ROOT, text=True)
    for kernel in cliffs.KERNELS:
        assert all(f"\n{kernel}/{layout}/" in output for layout in cliffs.LENGTHS)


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
