"""What the Python tests share. Programs are MLIR text, by hand or from bench.tracing."""

from harness.build import ROOT, devices, run_tool, tool
from harness.programs import BITS, check, emit, kernels, load, module, outputs, run
from harness.validators import assemble_ptx, validate, validate_spirv

__all__ = [
    "BITS",
    "ROOT",
    "assemble_ptx",
    "check",
    "devices",
    "emit",
    "kernels",
    "load",
    "module",
    "outputs",
    "run",
    "run_tool",
    "tool",
    "validate",
    "validate_spirv",
]
