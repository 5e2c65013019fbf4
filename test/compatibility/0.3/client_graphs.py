"""Uses what this release adds to graphs and to IR, and the names that client.py does not."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import onnx
import torch

import frit
import frit.jax
import frit.onnx
import frit.stablehlo
import frit.torch
from frit import ops

values = np.float32([1, 3, 2])

graph = frit.Graph("step")
graph.location = "layer"
x = graph.input("x", "f32", [None], strides=[None], align=4, donated=False)
ids = graph.input("ids", "i32", [3])
graph.set_layout(ids, strides=[1], align=4, donated=False)
graph.set_hints(x, [3], strides=[1], fixed_axes=[0])
graph.apply("assert", x.max() < 9, message="too large")
assert x.extents == (None,)
expected = [
    (ops.map(lambda a: a.check(a > 0, "not positive") * 2, x, approximate=False), [2, 6, 4]),
    (ops.cond(x.max() > 2, lambda: -x, lambda: x), [-1, -3, -2]),
    (ops.vjp(lambda a: a * a, [x], [x])[0], [2, 18, 8]),
    (ops.jvp(lambda a: a * a, [x], [x])[1], [2, 18, 8]),
    (ops.scan(lambda a, s: (a + s, a + s), [x], [x.max()], associative=True)[0], [4, 7, 9]),
    (x.sort()[0], [1, 2, 3]),
    (x.topk(2)[1], [1, 2]),
    (x.apply("fmax", float("nan")), [1, 3, 2]),
    (ids.apply("truncdiv", -2), [-1, 0, -3]),
    (ids.apply("scatter", ids, axes=[0], indices=[ids], drop=True), [0, 0, 2]),
    (graph.output(x.to("f8E4M3FN").to("f32"), "y", strides=None, align=4), [1, 3, 2]),
]
step = graph.compile(*(node for node, _ in expected))["step"]
assert [y.tolist() for y in step(values, np.int32([2, 0, 7]))] == [y for _, y in expected]

attributes = frit.compile("""
    !x = tensor<?xf32>
    !s = tensor<f32>
    func.func @main(%x: !x {frit.layout = strided<[?]>, frit.stride_hints = array<i64: 1>}) -> !x {
      %square = axis.contract %x, %x over [0] x [0] {frit.tf32} : (!x, !x) -> !s
      %y:2 = axis.scan axis 0 (%e = %x) init (%s = %square) {axis.associative}
          : (!x, !s) -> (!x, !s) {
        %next = pw.map (%a = %s, %b = %e) : (!s, !s) -> !s {
          %c = arith.addf %a, %b : f32
          pw.yield %c : f32
        }
        axis.yield %next, %next : !s, !s
      }
      return %y#0 : !x
    }""")
total = attributes(values[:2])
assert total.tolist() == [11, 14]

logits = torch.from_numpy(values)[None]
assert frit.torch.sample(logits, temperature=0.0, top_k=2, top_p=0.9).item() == 1

negate = """
    func.func @negate(%x: tensor<3xf32>) -> tensor<3xf32> {
      %y = stablehlo.negate %x : tensor<3xf32>
      return %y : tensor<3xf32>
    }"""
assert frit.compile(frit.stablehlo.convert(negate, function="negate"))(values)[1] == -3
assert issubclass(frit.jax.TracedWarning, Warning)
for frontend in frit.jax, frit.onnx, frit.stablehlo:
    assert issubclass(frontend.UnsupportedError, frit.CompileError)

proto = onnx.parser.parse_model("""
    <ir_version: 10, opset_import: ["" : 21]>
    net (float[n] x) => (float[n] y) { y = Neg(x) }""")
model = frit.onnx.compile(proto, seed=0)
assert isinstance(model, frit.onnx.Model) and model.kernels[0].name in model.report()
with tempfile.TemporaryDirectory() as folder:
    source, saved, made = (Path(folder, name) for name in ("net.onnx", "a.frit", "b.frit"))
    model.save(saved)
    onnx.save(proto, source)
    flags = ["-o", made, "--target=cpu", "--size=n=3", "--emit=module"]
    subprocess.run([sys.executable, "-m", "frit.onnx", source, *flags], check=True)
    modules = frit.load(saved), frit.load(made), model.compile(), frit.compile(model.source())
    assert [module(values, *model.weights)[1] for module in modules] == [-3] * 4
