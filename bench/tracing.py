"""Traces a function of `frit.Node`s, on arguments that are spelled much as in MLIR.

    trace(lambda x, b: (x + b).exp().sum(1), "?x8xf32", "8xf32 {frit.donated}")

gives a `func.func`. The benchmarks and the tests share this.
"""

import ast
import re
from collections.abc import Callable
from typing import Any

import frit

#: A name, and perhaps a value: a list, a layout, a number or a string.
_ATTRIBUTE = re.compile(r"([\w.]+)(?: = (?:strided<)?(\[.*?\]|[^,}]+))?")


def _declare(graph: frit.Graph, spec: str) -> frit.Node:
    spelled, _, attributes = spec.partition(" ")
    options: dict[str, Any] = {}
    for name, value in _ATTRIBUTE.findall(attributes):
        key = "strides" if name == "frit.layout" else name.removeprefix("frit.")
        options[key] = ast.literal_eval(value.replace("?", "None") or "True")
    if re.fullmatch(r"[a-z]+\d*", spelled):
        return graph.apply("input", dtype=spelled, scalar=True, **options)[0]
    *extents, dtype = spelled.removeprefix("tensor<").removesuffix(">").split("x")
    shape = [None if extent == "?" else int(extent) for extent in extents]
    return graph.input(options.pop("name", ""), dtype, shape, **options)


def trace(body: Callable[..., Any], *arguments: str, name: str = "main") -> str:
    """An argument is a tensor type, "?x8xu8" or "tensor<f32>", or a scalar type, "f32" or "index".

    Its attributes may follow a space.
    """
    graph = frit.Graph(name)
    returned = body(*(_declare(graph, spec) for spec in arguments))
    return graph.source(*([returned] if isinstance(returned, frit.Node) else returned))
