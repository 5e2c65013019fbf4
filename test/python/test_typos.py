"""What would crash MLIR's parser or verifier is an error at its place, in every tool."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

import frit
from harness import ROOT, run_tool


def function(op, a, b, result):
    return f"""func.func @main(%a: {a}, %b: {b}, %c: {result}) -> {result} {{
  // The op.
  %y = {op.format(a=a, b=b, c=result)}
  return %y : {result}
}}"""


ADD = "linalg.elementwise kind=#linalg.elementwise_kind<add>"
OPERANDS = "ins(%a, %b : {a}, {b}) outs(%c : {c}) -> {c}"
MATRIX, FLOATS = "tensor<4x3xf32>", "tensor<2x4x4xf32>"
TYPOS = {
    "negative axis": function(
        "tensor.concat dim(-1) %a, %b : ({a}, {b}) -> {c}", MATRIX, MATRIX, "tensor<4x6xf32>"
    ),
    "mixed types": function(f"{ADD} {OPERANDS}", MATRIX, "tensor<4x3xi32>", MATRIX),
    "complex": function(f"{ADD} {OPERANDS}", MATRIX, "tensor<4x3xcomplex<f32>>", MATRIX),
    "index": function(f"{ADD} {OPERANDS}", *["tensor<4xindex>"] * 3),
    "batch of index": function(f"linalg.batch_matmul {OPERANDS}", *["tensor<2x4x4xindex>"] * 3),
    "unranked": function(f"linalg.batch_matmul {OPERANDS}", "tensor<*xf32>", FLOATS, FLOATS),
}
PLACE = r":3:\d+: error: "


@pytest.mark.parametrize("typo", TYPOS)
@pytest.mark.parametrize("name", ["frit-opt", "frit-compile", "frit-run"])
def test_a_tool_names_the_place(name, typo):
    flags = ["--emit=mlir"] * (name == "frit-compile")
    said = run_tool(name, "-", *flags, source=TYPOS[typo], status=1).stderr
    assert ":3:" in said.splitlines()[0] and "%y = " in said, said


@pytest.mark.parametrize("typo", TYPOS)
def test_python_raises_and_lives_on(typo):
    for read in frit.compile, frit.vjp:
        with pytest.raises(frit.CompileError, match=PLACE):
            read(TYPOS[typo])


def test_threads_may_read_at_once():
    sound = TYPOS["negative axis"].replace("-1", "1")

    def read(text):
        try:
            return len(frit.emit(text, "mlir")) > 0
        except frit.CompileError:
            return False

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(read, [sound, TYPOS["mixed types"]] * 6)) == [True, False] * 6


def test_frit_opt_tries_each_part_of_a_split_file():
    axes = "linalg.transpose ins(%a : {a}) outs(%c : {c}) permutation = [1 0]"
    source = f"garbage\n// -----\n{function(axes, MATRIX, MATRIX, MATRIX)}"
    assert (
        ":5:3: error: "
        in run_tool("frit-opt", "--split-input-file", source=source, status=1).stderr
    )


def test_an_attribute_that_is_deep_without_brackets():
    text = f"\nmodule attributes {{a.b = affine_map<(i) -> ({'-' * 10**6}i)>}} {{}}"
    with pytest.raises(frit.CompileError, match=r":2:1: error: "):
        frit.compile(text)


def test_damaged_bytecode_is_read_or_refused():
    whole, source = (ROOT / "test/compatibility/0.1/ops.mlirbc").read_bytes(), random.Random(0)
    statuses = set()
    for _ in range(40):
        damaged = bytearray(whole)
        damaged[source.randrange(8, len(whole))] = source.randrange(256)
        statuses.add(run_tool("frit-opt", source=bytes(damaged), status=None).returncode)
    assert statuses <= {0, 1} and 1 in statuses


def test_the_language_server_outlives_a_typo():
    uri, sign = "file:///f.mlir", TYPOS["negative axis"].splitlines()[2].index("-")
    document = {"uri": uri, "languageId": "mlir", "version": 1, "text": TYPOS["negative axis"]}
    span = {"start": {"line": 2, "character": sign}, "end": {"line": 2, "character": sign + 1}}
    mend = {
        "textDocument": {"uri": uri, "version": 2},
        "contentChanges": [{"range": span, "text": ""}],
    }
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"method": "textDocument/didChange", "params": mend},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0"} | each) for each in messages)
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    replies = run_tool("frit-lsp-server", source=sent).stdout.split("Content-Length:")[2:4]
    broken, mended = (
        json.loads(r.partition("\r\n\r\n")[2])["params"]["diagnostics"] for r in replies
    )
    assert [error["range"]["start"]["line"] for error in broken] == [2]
    assert mended == []
