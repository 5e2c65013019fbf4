"""Adds the ops of a flattened function to a graph, each by its lowering."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from frit._errors import ArgumentError, CompileError
from frit._graph import Graph, Node, Size
from frit.stablehlo._ir import Function, Op, Region, Type, UnsupportedError, Value, describe
from frit.stablehlo._known import get_scalar, get_sizes
from frit.stablehlo._sizes import Atom, Integer

#: Takes a `Site` and the operands, and gives the result or a list of them.
Lowering = Callable[..., Any]
LOWERINGS: dict[str, Lowering] = {}
#: The ops whose lowerings take operands of any shapes that broadcast.
ELEMENTWISE: set[str] = set()
#: The tensor for each value, and the scalar for each argument that is a size.
_Nodes = dict[Value | Atom, Node]


def lowers(*names: str, elementwise: bool = False) -> Callable[[Lowering], Lowering]:
    """A name with no dialect, and no "@", is StableHLO's."""

    def register(lowering: Lowering) -> Lowering:
        full = [x if "." in x or x[0] == "@" else f"stablehlo.{x}" for x in names]
        LOWERINGS.update(dict.fromkeys(full, lowering))
        ELEMENTWISE.update(full if elementwise else ())
        return lowering

    return register


class Options(NamedTuple):
    #: Whether a product of the default precision may round its factors to TF32.
    tf32: bool = False


class Imported(NamedTuple):
    graph: Graph
    inputs: list[Node]
    results: list[Node]


class Site:
    """An op, as its lowering sees it. Indexing gives an attribute."""

    def __init__(self, op: Op, graph: Graph, nodes: _Nodes, options: Options) -> None:
        self.op, self.graph, self.options, self._nodes = op, graph, options, nodes

    def __getitem__(self, name: str) -> Any:
        if name not in self.op.attributes:
            self.refuse(f"without the attribute {name}")
        return self.op.attributes[name]

    def get(self, name: str, default: Any = None) -> Any:
        return self.op.attributes.get(name, default)

    @property
    def type(self) -> Type:
        """That of the first result."""
        return self.op.results[0].type

    def refuse(self, case: str) -> NoReturn:
        place = describe(self.op.place)
        raise UnsupportedError(f"{place}: Frit does not support {self.op.name} {case}")

    def get_node(self, x: Value) -> Node:
        return self._nodes[x]

    def draw_seed(self) -> int:
        """A number that differs from op to op."""
        return len(self._nodes)

    def _emit_atom(self, atom: Atom) -> Node:
        if atom.op == "argument":
            return self._nodes[atom]
        if atom.op == "size":
            return self._nodes[atom.operands[0]].apply("size", axis=atom.operands[1])
        return self.graph.apply(atom.op, *map(self.emit_size, atom.operands))[0]

    def emit_size(self, size: Integer) -> Size:
        return size if isinstance(size, int) else size.substitute(self._emit_atom)

    def find_sizes(self, operand: int) -> list[Size] | None:
        """The integers in that operand, or None if they depend on data."""
        sizes = get_sizes(self.op.operands[operand])
        return None if sizes is None else [*map(self.emit_size, sizes)]

    def get_shape(self, operand: int | None = None, result: int = 0) -> list[Size]:
        """A result's shape: by its type if that is static, and else as `operand` gives it."""
        shape: Any = self.op.results[result].type.shape
        if None in shape and (operand is None or (shape := self.find_sizes(operand)) is None):
            self.refuse("where the size of a result depends on data")
        return list(shape)

    def run(self, region: Region, *arguments: Node) -> list[Node]:
        self._nodes.update(zip(region.arguments, arguments, strict=True))
        for op in region.ops:
            site = Site(op, self.graph, self._nodes, self.options)
            results = site._lower()
            self._nodes.update(zip(op.results, map(_conform, results, op.results), strict=True))
        self.graph.location = self.op.place
        return [self._nodes[each] for each in region.results]

    def apply(self, region: Region, *tensors: Node) -> list[Node]:
        """Runs a region of scalars on all elements of tensors, the first of which has the shape."""
        for op in region.walk():
            if op.name not in ELEMENTWISE or any(each.type.shape for each in op.results):
                self.refuse(f"with {op.name} in its body, where only maps of scalars may be")
        pairs = zip(tensors, region.arguments, strict=True)
        results = self.run(region, *(x.to(argument.type.dtype) for x, argument in pairs))
        return [expand_like(each, tensors[0]) for each in results]

    def _lower(self) -> Sequence[Node]:
        op = self.op
        self.graph.location = op.place
        shapes = [each.type.shape for each in op.results]
        is_empty = len(shapes) == 1 and 0 in shapes[0] and None not in shapes[0]
        if is_empty and not any(each.has_checks() for each in op.regions):
            return [self.graph.full(self.get_shape(), 0, self.type.dtype)]
        try:
            results = LOWERINGS[op.name](self, *(self._nodes[each] for each in op.operands))
        except ArgumentError as failure:
            raise CompileError(f"{failure}\nin {op.name}") from None
        return [results] if isinstance(results, Node) else results


def expand_like(x: Node, like: Node) -> Node:
    return x if x.extents == like.extents else x.expand(like.shape)


def _conform(x: Node, value: Value) -> Node:
    """Gives `x` the extents that the value's type states, and wraps a narrow integer."""
    stated = value.type.shape
    if any(x.extents[i] is None and n is not None for i, n in enumerate(stated)):
        x = x.reshape([own if n is None else n for own, n in zip(x.shape, stated, strict=True)])
    if value.type.is_narrow:
        spare = 8 - value.type.bits
        x = x << spare >> spare
    return x


def import_function(function: Function, options: Options) -> Imported:
    graph = Graph()
    graph.location = function.place
    graph.apply("function", name=function.name)
    nodes: _Nodes = {}
    inputs, tensors = [], []
    for name, x, donated in zip(
        function.argument_names, function.body.arguments, function.donated, strict=True
    ):
        if x.known is None:
            inputs.append(graph.input(name, x.type.dtype, x.type.shape, donated=donated))
            tensors.append(inputs[-1])
        else:
            (atom,) = get_scalar(x).variables
            nodes[atom] = graph.scalar(name, "index")
            inputs.append(nodes[atom])
            tensors.append(graph.full([], nodes[atom], x.type.dtype))
    site = Site(Op("func.func", function.place, [], []), graph, nodes, options)
    results = site.run(function.body, *tensors)
    results = [*map(graph.output, results, function.result_names)]
    # A kernel makes a check on its way to some result.
    if all(0 in each.extents for each in results) and function.body.has_checks():
        results.append(graph.output(graph.full([], 1, "bool"), "passed"))
    return Imported(graph, inputs, results)
