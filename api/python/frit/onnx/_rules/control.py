"""Branches and loops.

Each stays a branch or a loop if its tensors have shapes that data does not decide. Otherwise the
call's own conditions are fetched, and only what they choose is imported. So it is too if a body
cannot be imported, since it need not make sense for the calls that do not run it.
"""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from frit import ops
from frit._errors import CompileError
from frit.onnx._calls import NeedsValue
from frit.onnx._graph import Known, Sized, SizedGraph, Tensor, number, size
from frit.onnx._rules.table import Value, move, rule, scan
from frit.onnx._sizes import GREATEST, Extent, Size, Symbol, maximum
from frit.onnx._types import get_type

#: The most trips of a loop that is imported trip by trip.
_MOST_UNROLLED = 256


def _is_constant(x: Tensor) -> bool:
    return isinstance(x, Known) and x.array.dtype != object


def _require_tensors(values: Sequence[Value]) -> Sequence[Tensor]:
    if not all(isinstance(x, Sized) and x.coding is None for x in values):
        raise NeedsValue("data decides between sequences, optional values or coded tensors")
    return values


def _ask(question: Callable[[], Any], failure: CompileError) -> bool:
    """Whether a body runs in the call at hand. Without a call, its `failure` is the reason."""
    try:
        return bool(question())
    except NeedsValue:
        raise NeedsValue(str(failure)) from failure


def _gather_nothing(graph: SizedGraph, outputs: Sequence[Any]) -> list[Tensor]:
    """What no trips give for these outputs of a body, by the types that it declares."""
    kinds = [each.type.tensor_type for each in outputs]
    return [
        graph.full([0, *(n.dim_value for n in each.shape.dim)], 0, get_type(each.elem_type))
        for each in kinds
    ]


@rule("If")
def _if(condition: Tensor, *, then_branch: Any, else_branch: Any) -> tuple[Value, ...]:
    kinds: list[Any] = []

    def trace(branch: Any) -> Sequence[Tensor]:
        results = _require_tensors(branch())
        kinds.append([(x.dtype, x.shape) for x in results])
        if kinds[0] != kinds[-1]:
            raise NeedsValue("the branches give different shapes")
        return results

    if _is_constant(condition):
        return tuple((then_branch if number(condition) else else_branch)())
    graph, branches = condition.graph, (lambda: trace(then_branch), lambda: trace(else_branch))
    holds = graph.embed(size(condition)) != 0 if isinstance(condition, Known) else condition
    try:
        results = graph.apply_with_body("if", branches, holds)
    except CompileError as failure:
        return tuple((then_branch if _ask(lambda: number(condition), failure) else else_branch)())
    return tuple(Sized(x, shape) for x, (_, shape) in zip(results, kinds[0], strict=True))


class _Grows(Exception):
    """A trip changes the extents of what a loop carries. The argument has their axes, by tensor."""


class _Loop:
    def __init__(
        self, graph: SizedGraph, most: Tensor, go: Tensor, initial: Sequence[Value], body: Any
    ) -> None:
        self._graph, self._body = graph, body
        self._most, self._go, self._initial = most, go, initial
        self._gathered = body.proto.output[1 + len(initial) :]
        self._true = graph.know(True, "bool")
        #: What the last import of the body has shown.
        self._may_stop = self._grows = False

    def _run_body(self, trip: Tensor, carried: Sequence[Value]) -> tuple[Tensor, list[Value], Any]:
        go, *results = self._body(trip, self._true, *carried)
        self._may_stop = not (_is_constant(go) and number(go))
        return go, results[: len(carried)], results[len(carried) :]

    def _roll(self, trips: Extent | None, growing: list[list[int]]) -> list[Tensor]:
        """The number of trips, and the carried tensors. Without `trips`, the data ends the loop."""
        graph, shapes = self._graph, []
        for x, axes in zip(self._initial, growing, strict=True):
            shapes.append([None if axis in axes else n for axis, n in enumerate(x.shape)])

        def test(trip: Any, go: Tensor, *_: Tensor) -> Any:
            if trips is not None:
                return trip < trips
            return go if self._most is None else go & (self._most.reshape([]) > trip)

        def step(trip: Any, _: Tensor, *nodes: Tensor) -> list[Any]:
            old = list(map(Sized, nodes, shapes))
            go, new, _ = self._run_body(graph.know(Size.of(Symbol(trip)), "int64"), old)
            if [x.ndim for x in _require_tensors(new)] != [x.ndim for x in old]:
                raise NeedsValue("a trip changes the rank of a carried tensor")
            changed = [
                [axis for axis, n in enumerate(shape) if n is None or n != x.shape[axis]]
                for x, shape in zip(new, shapes, strict=True)
            ]
            if changed != growing:
                raise _Grows(changed)
            return [trip + 1, go.reshape([]), *new]

        pairs = zip(self._initial, growing, strict=True)
        first = [x.apply("dynamic", axes=axes) if axes else x for x, axes in pairs]
        go = self._go.reshape([])
        try:
            count, _, *last = graph.apply_with_body("while", (test, step), 0, go, *first)
        except _Grows as change:
            return self._roll(trips, change.args[0])
        self._grows = any(growing)
        return [graph.full([], count, "int64"), *map(Sized, last, shapes)]

    def _scan(self, trips: Extent) -> list[Tensor]:
        def step(trip: Tensor, *old: Tensor) -> Sequence[Tensor]:
            _, new, slices = self._run_body(trip, old)
            return _require_tensors([*slices, *new])

        results = scan(step, [self._graph.iota([trips], 0, "int64")], self._initial)
        return [*results[len(self._gathered) :], *results[: len(self._gathered)]]

    def keep(self) -> list[Tensor]:
        fixed: list[list[int]] = [[] for _ in _require_tensors(self._initial)]
        trips, *last = self._roll(None, fixed)
        starts = _is_constant(self._go) and number(self._go)
        if starts and not self._may_stop and isinstance(self._most, Known):
            trips = maximum(size(self._most), 0)
        elif self._gathered or self._grows:
            trips = size(trips)
        else:
            return last
        if isinstance(trips, int) and trips > GREATEST:
            raise CompileError("the loop never ends")
        if self._gathered and self._grows:
            raise NeedsValue("the loop gathers outputs while its tensors change in size")
        return self._scan(trips) if self._gathered else self._roll(trips, fixed)[1:]

    def starts(self) -> bool:
        return bool(number(self._go) and (self._most is None or size(self._most) > 0))

    def unroll(self) -> list[Value]:
        carried, go, rows = list(self._initial), self._go, []
        for trip in itertools.count() if self._most is None else range(number(self._most)):
            if not number(go):
                break
            if trip == _MOST_UNROLLED:
                raise CompileError(
                    f"a loop over sequences, or whose shapes depend on its data, may make at "
                    f"most {_MOST_UNROLLED} trips"
                )
            go, carried, slices = self._run_body(self._graph.know(trip, "int64"), carried)
            rows.append(slices)
        if rows:
            return [*carried, *(ops.stack(each) for each in zip(*rows, strict=True))]
        return [*carried, *_gather_nothing(self._graph, self._gathered)]


@rule("Loop")
def _loop(
    most: Tensor = None, go: Tensor = None, *initial: Value, body: Any, graph: SizedGraph
) -> tuple[Value, ...]:
    """The body's condition counts even without `go`, as in ONNX Runtime and ONNX's evaluator."""
    loop = _Loop(graph, most, graph.know(True, "bool") if go is None else go, initial, body)
    try:
        return tuple(loop.keep())
    except NeedsValue:
        pass
    except CompileError as failure:
        if _ask(loop.starts, failure):
            raise
    return tuple(loop.unroll())


@rule("Scan")
def _scan(
    *inputs: Tensor, body: Any, num_scan_inputs: int, version: int, **lists: list[int]
) -> tuple[Tensor, ...]:
    if version < 9:
        return _scan_batch(inputs, body, num_scan_inputs, lists.get("directions", []))
    states, sequences = inputs[:-num_scan_inputs], inputs[-num_scan_inputs:]

    def list_settings(side: str) -> Any:
        keys = f"scan_{side}_axes", f"scan_{side}_directions"
        return zip(*(lists.get(key) or itertools.repeat(0) for key in keys), strict=False)

    def step(*values: Tensor) -> Sequence[Tensor]:
        results = _require_tensors(body(*values[num_scan_inputs:], *values[:num_scan_inputs]))
        return [*results[len(states) :], *results[: len(states)]]

    sequences = tuple(
        move(x.flip(axis) if is_reversed else x, axis, 0)
        for x, (axis, is_reversed) in zip(sequences, list_settings("input"), strict=False)
    )
    try:
        results = scan(step, sequences, states)
    except CompileError as failure:
        if _ask(lambda: sequences[0].shape[0], failure):
            raise
        results = [*_gather_nothing(sequences[0].graph, body.proto.output[len(states) :]), *states]
    outputs = zip(results[: len(results) - len(states)], list_settings("output"), strict=False)
    return (
        *results[len(results) - len(states) :],
        *(move(y.flip(0) if is_reversed else y, 0, axis) for y, (axis, is_reversed) in outputs),
    )


def _scan_batch(
    inputs: Sequence[Tensor], body: Any, count: int, directions: list[int]
) -> tuple[Tensor, ...]:
    """In opset 8, every tensor has a batch axis first."""
    if inputs[0] is not None:
        raise CompileError("sequence_lens is not supported")
    options = dict(body=body, num_scan_inputs=count, version=9, scan_input_directions=directions)
    return tuple(scan(lambda *rows: _scan(*rows, **options), inputs[1:], []))
