"""Computes run-time sizes in Python, from the numbers and tensors at hand."""

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter


class Symbols:
    """Knows a node of the host's graph for each size that has been seen there."""

    def __init__(self, graph: fx.Graph) -> None:
        self._graph = graph
        self._sources: dict[sympy.Expr, Callable[[], fx.Node]] = {}

    def learn(self, node: fx.Node, example: Any) -> None:
        """Notes the sizes that can be read from `node`."""

        def note(size: Any, method: str, *arguments: int) -> None:
            if isinstance(size, torch.SymInt):
                self._sources.setdefault(
                    size.node.expr, lambda: self._graph.call_method(method, (node, *arguments))
                )

        if isinstance(example, torch.SymInt | torch.SymFloat):
            self._sources.setdefault(example.node.expr, lambda: node)
        elif isinstance(example, torch.Tensor) and example.layout == torch.strided:
            for axis in range(example.ndim):
                note(example.size(axis), "size", axis)
                note(example.stride(axis), "stride", axis)
            note(example.storage_offset(), "storage_offset")

    def can_compute(self, expression: sympy.Expr) -> bool:
        return expression in self._sources or expression.free_symbols <= self._sources.keys()

    def compute(self, expression: sympy.Expr) -> fx.Node:
        if expression in self._sources:
            return self._sources[expression]()
        symbols = sorted(expression.free_symbols, key=str)
        # This is how PyTorch evaluates its own guards.
        text = f"lambda {', '.join(map(str, symbols))}: {PythonPrinter().doprint(expression)}"
        evaluate = eval(text, dict(SYMPY_INTERP))
        evaluate.__name__ = evaluate.__qualname__ = "compute_size"
        evaluate.__module__ = __name__
        return self._graph.call_function(evaluate, tuple(self._sources[each]() for each in symbols))

    def compute_size(self, size: Any) -> Any:
        return self.compute(size.node.expr) if isinstance(size, torch.SymInt) else size
