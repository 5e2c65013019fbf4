"""Checks CUDA kernels in the simulator, and writes the small programs that such tests use."""

import re

import pytest

from harness.build import run_tool
from harness.programs import emit

each_architecture = pytest.mark.parametrize("arch", ["sm_80", "sm_90a"])


def simulate(text, target, *flags, uses=(), options=""):
    """Every function agrees with the interpreter, and the PTX has each pattern of `uses`."""
    arguments = [f"--target=cuda:{target}", f"--pipeline-options={options}", *flags]
    said = run_tool("frit-run", "-", "--simulate", "--check", *arguments, source=text).stdout
    assert said.count(": ok") == text.count("func.func @") > 0
    if uses:
        ptx = emit(text, f"cuda:{target}", "ptx", options)
        assert [pattern for pattern in uses if not re.search(pattern, ptx)] == []


def function(name, op, arguments, result):
    """A function of one op, whose operands are %0, %1 and so on. Types may have attributes."""
    types = [re.sub(r"^(\S+)", r"tensor<\1>", each) for each in arguments]
    declared = ", ".join(f"%{number}: {each}" for number, each in enumerate(types))
    plain = ", ".join(each.split()[0] for each in types)
    return f"""func.func @{name}({declared}) -> tensor<{result}> {{
      %y = {op if " : " in op else f"{op} : ({plain}) -> tensor<{result}>"}
      return %y : tensor<{result}>
    }}\n"""


def product(m, k, n, dtype="bf16", lhs_transposed=False, rhs_transposed=False, result=None):
    lhs = f"{k}x{m}" if lhs_transposed else f"{m}x{k}"
    rhs = f"{n}x{k}" if rhs_transposed else f"{k}x{n}"
    over = f"over [{int(not lhs_transposed)}] x [{int(rhs_transposed)}]"
    name = re.sub(r"\W+", "_", f"product {lhs} {rhs} {dtype} {over}")
    operands = f"{lhs}x{dtype}", f"{rhs}x{dtype}"
    return function(name, f"axis.contract %0, %1 {over}", operands, f"{m}x{n}x{result or dtype}")


def attention(queries, keys, depth, dtype="bf16", flags="causal", heads=2):
    q, kv = f"1x{heads}x{queries}x{depth}x{dtype}", f"1x1x{keys}x{depth}x{dtype}"
    name = re.sub(r"\W+", "_", f"attention {q} {kv} {flags}")
    return function(name, f"fused.attention %0, %1, %2 {flags}", [q, kv, kv], q)


def softmax(shape, axis=1):
    name = re.sub(r"\W+", "_", f"softmax {shape} {axis}")
    return function(name, f"fused.softmax %0 axis {axis} : tensor<{shape}>", [shape], shape)
