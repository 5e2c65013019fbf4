"""What the tools offer those who read IR: reports, remarks, and the language server."""

import json
import shutil
import subprocess

import pytest

import frit
from harness import ROOT, run_tool

SOURCE = ROOT / "examples/transformer_layer.mlir"
HOSTILE = r"""
func.func @main(%x: tensor<4xf32> {frit.name = "a\22\\N&lt;\FF\0A}"}) -> tensor<4xf32> {
  %y = math.exp %x : tensor<4xf32>
  return %y : tensor<4xf32>
}"""


def test_the_json_report_has_the_modules_kernels():
    (function,) = json.loads(run_tool("frit-compile", SOURCE, "--report=json").stdout)["functions"]
    kernels = [frit.Kernel(**each | {"ops": tuple(each["ops"])}) for each in function["kernels"]]
    assert tuple(kernels) == frit.compile(SOURCE).kernels
    hostile = json.loads(run_tool("frit-compile", "-", "--report=json", source=HOSTILE).stdout)
    assert 'a"\\N&lt;\ufffd\n}' in hostile["functions"][0]["kernels"][0]["formula"]


def draw(*arguments, source=None):
    text = run_tool("frit-compile", *arguments, "--report=dot", source=source).stdout
    done = subprocess.run(["dot", "-Tjson"], input=text, capture_output=True, text=True, check=True)
    assert done.stderr == ""
    return json.loads(done.stdout)


@pytest.mark.skipif(not shutil.which("dot"), reason="needs Graphviz")
def test_the_picture_has_a_cluster_for_each_kernel():
    picture = draw(SOURCE)
    clusters = [each for each in picture["objects"] if each["label"].startswith("kernel: ")]
    fused = run_tool("frit-compile", SOURCE, "--emit=fuse-by-class").stdout
    assert len(clusters) == fused.count("kernel.region") > 1
    heads = {edge["head"] for edge in picture["edges"]}
    assert all(heads & set(cluster["nodes"]) for cluster in clusters)

    drawn = [
        step.get("text")
        for each in draw("-", source=HOSTILE)["objects"]
        for step in each["_ldraw_"]
    ]
    assert 'a"\\N&lt;\ufffd' in drawn


def test_remarks_say_why_fusion_ends():
    flags = ["frit-compile", SOURCE, "--emit=fuse-by-class"]
    assert run_tool(*flags).stderr == ""
    assert "remark: not fused with its reader" in run_tool(*flags, "--remarks").stderr


def test_the_language_server_checks_frits_ops():
    text = """func.func @f(%x: tensor<4xf32>) {
      %y = fused.softmax %x axis 1 : tensor<4xf32>
      return
    }"""
    document = {"uri": "file:///f.mlir", "languageId": "mlir", "version": 1, "text": text}
    messages = [
        {"id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"method": "textDocument/didOpen", "params": {"textDocument": document}},
        {"id": 1, "method": "shutdown"},
        {"method": "exit"},
    ]
    bodies = (json.dumps({"jsonrpc": "2.0"} | each) for each in messages)
    sent = "".join(f"Content-Length: {len(body)}\r\n\r\n{body}" for body in bodies)
    replies = run_tool("frit-lsp-server", source=sent).stdout.split("Content-Length:")[1:]
    (error,) = json.loads(replies[1].partition("\r\n\r\n")[2])["params"]["diagnostics"]
    assert "fused.softmax" in error["message"] and "axis" in error["message"]
    assert error["range"]["start"]["line"] == 1
