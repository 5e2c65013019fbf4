"""A module with several targets."""

import pickle

import frit
from harness import ROOT, devices, run_tool


def test_loading_takes_the_first_back_end_that_is_here_or_the_one_asked_for(tmp_path, vulkan):
    path = tmp_path / "softmax.frit"
    source = ROOT / "examples/softmax.mlir"
    run_tool(
        "frit-compile", source, "--target=cuda:sm_80", "--target=vulkan", "--target=cpu", "-o", path
    )
    assert frit.load(path).backend == ("cuda" if "cuda" in devices() else "vulkan")
    for backend in ("cpu", "vulkan"):
        module = frit.load(path, backend)
        assert module.backend == pickle.loads(pickle.dumps(module)).backend == backend
        assert (
            ": ok" in run_tool("frit-run", path, f"--target={backend}", f"--check={source}").stdout
        )
