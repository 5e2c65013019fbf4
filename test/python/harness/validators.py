"""Has the vendors' own tools judge generated code: ptxas and spirv-val.

FRIT_VALIDATE=0 turns them off. So does their absence, except in CI.
"""

import functools
import os
import struct
import subprocess
import tempfile

from harness.build import IN_CI, devices, outside_tool, run_tool

SPIRV_MAGIC = 0x07230203


def _validator(name):
    path = outside_tool(name)
    assert path or not IN_CI, f"CI needs {name}, which ./dev test installs"
    return path if IN_CI or os.environ.get("FRIT_VALIDATE") != "0" else None


def _judge(code, *command):
    with tempfile.NamedTemporaryFile() as file:
        file.write(code)
        file.flush()
        done = subprocess.run([*command, file.name], capture_output=True, text=True)
    assert done.returncode == 0, f"{command[0]} refused:\n{(done.stdout + done.stderr)[:4000]}"


def _compile(text, *flags):
    return run_tool("frit-compile", "-", *flags, source=text, binary=True).stdout


@functools.cache
def assemble_ptx(text, *flags):
    """Compiles for Ampere and for Hopper, and assembles both."""
    if ptxas := _validator("ptxas"):
        for arch in ("sm_80", "sm_90a"):
            ptx = _compile(text, f"--target=cuda:{arch}", "--emit=ptx", *flags)
            if b".entry" in ptx:
                _judge(ptx, ptxas, f"-arch={arch}", "-O0", "-o", os.devnull)


def _split_modules(binary):
    """Separates SPIR-V modules that follow one another."""
    words = struct.unpack(f"<{len(binary) // 4}I", binary)
    starts, at = [], 0
    while at < len(words):
        if words[at] == SPIRV_MAGIC:
            starts.append(4 * at)
            at += 5
        else:
            assert starts and words[at] >> 16, "not SPIR-V"
            at += words[at] >> 16
    return [binary[a:b] for a, b in zip(starts, [*starts[1:], len(binary)], strict=False)]


@functools.cache
def validate_spirv(text, target="vulkan", *flags):
    """Compiles for `target` and validates the module of each kernel."""
    if spirv_val := _validator("spirv-val"):
        for code in _split_modules(_compile(text, f"--target={target}", "--emit=spirv", *flags)):
            _judge(code, spirv_val, "--target-env", "vulkan1.3")


def validate(text, target, *flags):
    """What is due when `text` has run on `target`. Without a CUDA device, the CPU stands in."""
    if target.startswith("vulkan"):
        validate_spirv(text, target, *flags)
    elif target.startswith("cuda") or (target == "cpu" and "cuda" not in devices()):
        assemble_ptx(text, *flags)
