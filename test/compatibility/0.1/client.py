"""Uses each public part of the Python package once, and asserts the outcome."""

import pickle
from pathlib import Path

import numpy as np

import frit

here = Path(__file__).parent
ids, x = np.int32([2, 0, 2]), np.float32([1, 2])
source = here / "module.mlir"

frozen = frit.load(here / "module.frit", "cpu")
assert frozen["main"].workspace_bytes(ids, x, 0.5, x) > 0
assert frozen["main"].results[0].reuses == 3

for module in frozen, frit.compile(source, target="cpu"):
    function = pickle.loads(pickle.dumps(module))["main"]
    assert [each.name for each in function.arguments] == ["ids", "x", "scale", "total"]
    assert function.arguments[3].donated and function.results[0].shape == (None,)
    assert function.kernels[0].name in module.report()

    total = np.float32([1000, 2000])
    total = module(ids, x, scale=0.5, total=total)
    assert total.tolist() == [1201.5, 2202]
    assert function.time(ids, x, 0.5, total, repeats=1).kernels

    for error, arguments in (frit.IndexRangeError, (ids + 1, x)), (frit.ArgumentError, (x, x)):
        try:
            module(*arguments, 0.5, total)
        except error:
            continue
        raise AssertionError(f"no {error}")

assert ".entry" in frit.emit(source, "ptx", "cuda:sm_80")
assert frit.Tensor(x, frit.devices()[0]).numpy().tolist() == [1, 2]


@frit.jit(dynamic=True)
def shares(x, offset):
    return frit.ops.where(x > 0, offset, x).softmax(0)


assert shares(x, 3.0).tolist() == [0.5, 0.5]
y = np.empty_like(x)
assert shares.compile(x, 3.0)(x, 3.0, out=y) is y

graph = frit.Graph()
a = graph.input("a", "f32", [None])
square = graph.source(a * a)
assert frit.compile(frit.vjp(square, ["a"]))(x, x)[1].tolist() == [2, 8]
assert frit.compile(frit.jvp(square, ["a"]))(x, x)[1].tolist() == [2, 8]
