"""What each release left in test/compatibility still works; see docs/compatibility.md."""

import re
import runpy
import shutil
import subprocess

import numpy as np
import pytest
from safetensors.numpy import load_file

import frit
from harness import ROOT, run_tool
from harness.build import BUILD_DIR, outside_tool

RELEASES = sorted((ROOT / "test/compatibility").iterdir())
INSTALLED = BUILD_DIR / "include"
HEADERS = [INSTALLED] if INSTALLED.exists() else [ROOT / "api/include", ROOT / "runtime"]


def for_releases_with(name):
    found = [release for release in RELEASES if (release / name).exists()]
    assert found
    return pytest.mark.parametrize("release", found, ids=lambda path: path.name)


def list_flags(name):
    """The flags of a tool. An option of a pass follows the pass's name."""
    flags, owner = set(), ""
    for indent, flag in re.findall(r"^( +)(--?[a-z][\w-]*)", run_tool(name, "--help").stdout, re.M):
        owner = owner if len(indent) > 6 else flag
        flags.add(f"{name} {owner} {flag}" if len(indent) > 6 else f"{name} {flag}")
    return flags


@for_releases_with("flags.txt")
def test_flags_and_passes_keep_their_names(release):
    frozen = set((release / "flags.txt").read_text().splitlines())
    current = set().union(*map(list_flags, ("frit-compile", "frit-opt", "frit-run")))
    assert frozen and frozen - current == set()


def test_every_op_is_frozen():
    frozen = "".join((release / "ops.mlir").read_text() for release in RELEASES)
    for dialect in "pw", "view", "axis", "fused":
        reference = (ROOT / f"docs/reference/{dialect}.md").read_text()
        ops = re.findall(rf"^#+ `({dialect}\.\w+)`", reference, re.M)
        assert ops and [op for op in ops if f"{op} " not in frozen] == []


@pytest.mark.parametrize("form", ["ops.mlir", "ops.mlirbc"])
@for_releases_with("ops.mlir")
def test_frozen_ir_keeps_its_results(release, form, target, tmp_path):
    tensors, output = release / "ops.safetensors", tmp_path / "results.safetensors"
    inputs = release / "inputs.safetensors"
    flags = f"--target={target}", f"--input={inputs}", f"--output={output}"
    assert run_tool("frit-run", release / form, *flags).stderr == ""
    expected, found = load_file(tensors), load_file(output)
    assert found.keys() == expected.keys()
    for name, tensor in expected.items():
        assert found[name].dtype == tensor.dtype
        bound = 1e-5 * abs(tensor).max() if tensor.dtype == np.float32 else 0
        np.testing.assert_allclose(found[name], tensor, rtol=0, atol=bound, err_msg=name)


@for_releases_with("module.frit")
def test_the_frozen_module_runs(release, target):
    module = frit.load(release / "module.frit", re.match(r"\w+", target)[0])
    ids, x = np.int32([2, 0, 2]), np.arange(1000, dtype=np.float32)
    np.testing.assert_array_equal(module(ids, x, 0.5, x * 2), x * 2.5 + 201)
    with pytest.raises(frit.IndexRangeError, match="has an index outside 0 to 2"):
        module(ids + 1, x, 0.5, x * 2)


@pytest.mark.parametrize("headers", ["frozen", "current"])
@for_releases_with("client.c")
def test_the_c_client_runs(release, headers, tmp_path):
    """With the frozen headers, it stands for a program that was built then."""
    compiler = shutil.which("cc") or outside_tool("clang") or pytest.skip("needs a C compiler")
    folders = [release / "include"] if headers == "frozen" else HEADERS
    library, client = BUILD_DIR / "lib", tmp_path / "client"
    flags = [*(f"-I{each}" for each in folders), f"-L{library}", f"-Wl,-rpath,{library}", "-lfrit"]
    subprocess.run([compiler, "-std=c11", release / "client.c", "-o", client, *flags], check=True)
    files = (release / name for name in ("module.frit", "ops.mlir", "ops.safetensors"))
    printed = subprocess.check_output([client, *files], text=True)
    assert printed == (release / "client.txt").read_text()


@pytest.mark.parametrize(
    "client",
    [client for release in RELEASES for client in sorted(release.glob("client*.py"))],
    ids=lambda path: f"{path.parent.name}/{path.name}",
)
def test_the_python_client_runs(client):
    assert runpy.run_path(str(client))["total"].size == 2
