"""Timed search leaves results right, whichever plan wins. No test says which is quicker."""

import json
import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import frit
from bench.tracing import trace
from frit import ops
from harness import check, emit, module, run_tool
from harness.backend import check as check_backend
from harness.backend import fresh_backend  # noqa: F401

PRODUCT = trace(lambda x, w: (x @ w).tanh(), "40x96xf32", "96x72xf32")
TUNABLE = {
    "map": (lambda x, y: x.exp() + y, "5000xf32", "5000xf32"),
    "rows": (lambda x: x - x.max(1, keep=True), "19x72xf32"),
    "columns": (lambda x: x.sum(0), "70x44xf32"),
    "vectors": (lambda x, w: x @ w.permute(1, 0), "2x136xf32", "21x136xf32"),
    "product": (lambda x, w: x @ w, "70x72xf32", "72x40xf32"),
    "halves": (lambda x, w: x @ w, "136x136xbf16", "136x72xbf16"),
    "deep": (lambda x, w: x @ w, "24x2056xbf16", "2056x8xbf16"),
    "pool": (lambda x: ops.max_pool(x, window=[3, 3]), "1x2x21x20xf32"),
    "attention": (lambda q, k: ops.attention(q, k, k), "1x1x72x64xbf16", "1x1x136x64xbf16"),
}


def list_tunables(text, target):
    """The values of each parameter, by the kernels' keys."""
    scheduled = emit(f"module attributes {{kernel.plans = {{}}}} {{{text}}}", target, "schedule")
    entries = re.findall(r'kernel\.key = "(\w+)", kernel\.tunables = \{(.*?)\}', scheduled)
    return {
        key: {
            name: json.loads(f"[{values}]")
            for name, values in re.findall(r"(\w+) = array<i64: (.*?)>", tunables)
        }
        for key, tunables in entries
    }


def write_plans(path, kernels):
    path.write_text(json.dumps({"frit_plans": 1, "kernels": kernels}))
    return f"--plans={path}"


@pytest.mark.parametrize("spec", ["cpu", "vulkan", "cuda:sm_80", "cuda:sm_90a"])
def test_every_value_that_is_offered_is_right(spec, tmp_path, request):
    if spec == "vulkan":
        spec = next(x.target for x in frit.devices() if x.backend == request.getfixturevalue(spec))
    text, draw = module(TUNABLE), random.Random(0)
    kernels = list_tunables(text, spec)
    assert len(kernels) >= 6
    others = [values for each in kernels.values() for values in each.values()]
    for values in others:
        values[:] = draw.sample(values[1:], len(values) - 1) or values
    for turn in range(max(map(len, others))):
        plans = {
            key: {name: values[turn % len(values)] for name, values in each.items()}
            for key, each in kernels.items()
        }
        flags = ["--simulate"] * spec.startswith("cuda")
        check(text, spec, write_plans(tmp_path / "plans.json", plans), *flags)


def test_a_plan_follows_its_kernel_into_another_program(tmp_path):
    [(key, tunables)] = list_tunables(PRODUCT, "cpu").items()
    flag = write_plans(tmp_path / "plans.json", {key: {"vectors": tunables["vectors"][1]}})
    other = trace(lambda x: -x, "9xf32", name="first") + PRODUCT.replace("@main", "@second")
    planned = run_tool("frit-compile", "-", "--emit=llvm", flag, source=other)
    assert planned.stdout != emit(other, "cpu", "llvm")
    assert planned.stderr == ""
    said = run_tool("frit-compile", "-", "--emit=ptx", "--target=cuda:sm_80", flag, source=other)
    assert "none of the plans is for a kernel of this program on 'cuda:sm_80'" in said.stderr


def test_a_value_that_is_not_offered_draws_a_warning():
    [(key, tunables)] = list_tunables(PRODUCT, "cpu").items()
    plans = json.dumps({"frit_plans": 1, "kernels": {key: {"rose": 8, "vectors": 100}}})
    with pytest.warns(frit.CompileWarning) as caught:
        frit.compile(PRODUCT, plans=plans)
    values = ", ".join(map(str, tunables["vectors"]))
    assert str(caught[0].message).splitlines() == [
        f"warning: ignoring rose=8 in the plan {key}: its kernel has no such parameter",
        f"warning: ignoring vectors=100 in the plan {key}: expected one of {values}",
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "Unexpected EOF"),
        ('{"frit_plans": 1,\n "kernels": {', "[2:13"),
        ('{"frit_plans": 2, "kernels": {}}', "expected the version 1"),
        ('{"kernels": {}}', "missing value at plans.frit_plans"),
        ('{"frit_plans": 1, "kernels": {"a": {"rows": "8"}}}', "integer at plans.kernels.a.rows"),
        ('{"frit_plans": 1, "kernels": {"": {}}}', "expected no empty name"),
        pytest.param("[" * 200_000, "expected at most 64 levels of nesting", id="deep"),
        ("FRIT", "expected plans, found a compiled module"),
        ("plans.json", "pass Path('plans.json').read_text()"),
        (Path("plans"), "pass Path('plans').read_text()"),
    ],
)
def test_bad_plans_are_refused(text, message):
    with pytest.raises(frit.ArgumentError, match=re.escape(message)):
        frit.compile(PRODUCT, plans=text)


def test_the_tool_writes_plans_that_the_compiler_takes(tmp_path):
    path = tmp_path / "plans.json"
    said = run_tool("frit-run", "-", f"--tune={path}", "--check", source=PRODUCT)
    assert "@main: ok" in said.stdout
    assert re.search(r"1 of 1 kernels.*\n  round 1: 1 tried(.|\n)*tuned in", said.stderr)
    assert "refused" not in said.stderr
    path.write_text(path.read_text(), encoding="utf-16", newline="\r\n")
    flags = ["-o", tmp_path / "m.frit", f"--plans={path}"]
    assert run_tool("frit-compile", "-", *flags, source=PRODUCT).stderr == ""
    refused = run_tool("frit-run", tmp_path / "m.frit", "--tune", status=1)
    assert "--tune needs its source" in refused.stderr


def test_plans_are_not_lost(tmp_path):
    path, text = tmp_path / "plans.json", '{"frit_plans": 1, "kernels": {}}'
    path.write_text(text)
    for tool, output in ("frit-compile", "-o"), ("frit-run", "--profile"):
        said = run_tool(tool, "-", f"--plans={path}", f"{output}={path}", source=PRODUCT, status=1)
        assert "it holds the plans being read" in said.stderr and path.read_text() == text
    said = run_tool("frit-run", "-", f"--tune={tmp_path / 'no/p.json'}", source=PRODUCT, status=1)
    assert "cannot write" in said.stderr and "tuning" not in said.stderr


def test_a_search_leaves_donated_arguments_alone_and_is_cached(target, capfd):
    text = trace(lambda total, x: total + x, "9000xf32 {frit.donated}", "9000xf32")
    for searches in (True, False):
        compiled = frit.compile(text, target, tune=True)
        total, x = np.ones(9000, np.float32), np.arange(9000, dtype=np.float32)
        for calls in (1, 2):
            assert compiled(total, x) is total
            np.testing.assert_array_equal(total, 1 + calls * x)
        assert capfd.readouterr().err.count("tuned in") == searches
        assert bytes(frit.compile(text, target, plans=compiled.plans)) == bytes(compiled)


def test_the_cache_keeps_a_search_for_sizes_like_its_own(capfd):
    text = trace(lambda x: -x, "?xf32")
    for size, searches in (0, True), (1000, True), (1024, False):
        frit.compile(text, tune=True)["main"].tune(np.ones(size, np.float32))
        assert capfd.readouterr().err.count("tuned in") == searches


def test_a_plan_whose_results_differ_is_refused(capfd):
    """The terms cancel, so that the sums are nothing but their rounding errors."""
    x = np.random.default_rng(0).standard_normal((40, 128), np.float32)
    x, w = np.hstack([x, -x[:, ::-1]]), np.ones((256, 8), np.float32)
    tuned = frit.jit(lambda x, w: x @ w, tune=True)(x, w)
    assert re.search(r"refused main_0 .* depth=\d+.*: 'result0' differs", capfd.readouterr().err)
    np.testing.assert_array_equal(tuned, frit.jit(lambda x, w: x @ w)(x, w))


def test_a_call_that_fails_is_searched_later():
    function = frit.compile(PRODUCT, tune=True)["main"]
    with pytest.raises(frit.ArgumentError, match="expected"):
        function(np.ones((40, 95), np.float32), np.ones((96, 72), np.float32))
    assert function._tuner
    with pytest.raises(frit.ArgumentError, match="tune=True"):
        frit.compile(PRODUCT)["main"].tune()


def test_max_autotune(device, capfd):
    def step(x, w, count):
        count += 1
        return (x * w).sin()

    arguments = torch.randn(64, 96), torch.randn(64, 96, requires_grad=True), torch.zeros(4)
    compiled = torch.compile(step, backend="frit", mode="max-autotune")
    check_backend(step, *arguments, target=device, compiled=compiled)
    assert capfd.readouterr().err.count("tuned in") == 2
