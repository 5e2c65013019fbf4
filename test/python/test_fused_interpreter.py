"""The interpreter's fused ops, and its run of their expansions, both equal PyTorch in f64."""

import pytest
import torch
from safetensors.torch import load_file

import fused_cases
from fused_cases import CASES
from harness import run_tool

STAGES = {
    "fused": (False, []),
    "unfused": (False, ["--unfuse"]),
    "unfused_at_run_time_sizes": (True, ["--unfuse"]),
    "unrolled": (False, ["--unfuse=unroll-scans"]),
}


@pytest.mark.parametrize("stage", STAGES)
def test_every_case_equals_pytorch(stage, tmp_path):
    dynamic, passes = STAGES[stage]
    ops = ("selective_scan", "gated_delta_net") if stage == "unrolled" else CASES
    text = "".join(fused_cases.module(op, "f64", dynamic) for op in ops)
    files = [tmp_path / "inputs.safetensors", tmp_path / "outputs.safetensors"]
    flags = ["--target=interpreter", f"--save-inputs={files[0]}", f"--output={files[1]}"]
    run_tool("frit-run", "-", *flags, source=run_tool("frit-opt", *passes, source=text).stdout)
    inputs, outputs = map(load_file, files)

    for case in (case for op in ops for case in CASES[op]):
        prefix = f"{case.name}."
        operands = {k.removeprefix(prefix): v for k, v in inputs.items() if k.startswith(prefix)}
        expected = case.reference(**operands)
        torch.testing.assert_close(
            [outputs[f"{prefix}result{i}"] for i in range(len(case.results))],
            list(expected) if isinstance(expected, tuple) else [expected],
            rtol=1e-10,
            atol=1e-11,
            equal_nan=True,
            msg=lambda message, name=case.name: f"{name}: {message}",
        )
