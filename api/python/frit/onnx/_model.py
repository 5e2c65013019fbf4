"""A compiled model."""

import collections
import contextlib
import random
import threading
import warnings
from collections.abc import Hashable, Iterator, Mapping, Sequence
from typing import Any

from frit import _bundle
from frit._device import Device
from frit._errors import ArgumentError, CompileError, CompileWarning
from frit._files import PathLike
from frit._jit import Trace
from frit._module import Module
from frit._module import compile as compile_source
from frit._signature import Kernel
from frit._tensor import Tensor
from frit.onnx._calls import Call, NeedsValue, Questioner, Tree, follow
from frit.onnx._files import ModelFile, Source
from frit.onnx._graph import Array, SizedGraph, to_numpy
from frit.onnx._importer import Importer
from frit.onnx._inputs import Input, declare, flatten
from frit.onnx._support import check_support

#: A model forgets its programs for exact shapes and values when it has this many.
_MOST_PROGRAMS = 256


class _Program:
    """The model as one graph."""

    def __init__(self, graph: SizedGraph, outputs: list[Any], names: Sequence[str]) -> None:
        self.graph, self._outputs, self._results = graph, outputs, []
        for position, (name, output) in enumerate(zip(names, outputs, strict=True)):
            name = f"{name}#{position}" if name in names[:position] else name
            for i, x in enumerate(flatten([output])):
                self._results.append(
                    graph.output(x, f"{name}[{i}]" if isinstance(output, list) else name)
                )
        self.source = graph.source(*self._results)
        self._trace = Trace(graph, graph.inputs, self._results)

    def get_module(self, call: Call, target: Device | str) -> Module:
        return self._trace.get_module(call.inputs, target)

    def run(self, call: Call, target: Device | str) -> list[Any]:
        results: Any = ()
        if self._results:
            results = call.run(self.get_module(call, target), self.graph.readers)
        each = iter(results if type(results) is tuple else [results])
        return [_unflatten(output, each) for output in self._outputs]


def _unflatten(outputs: Any, results: Iterator[Any]) -> Any:
    if isinstance(outputs, list):
        return [_unflatten(each, results) for each in outputs]
    if outputs is None:
        return None
    return to_numpy(next(results)).view(outputs.coding) if outputs.coding else next(results)


class Model:
    """An ONNX model for one target. Any number of threads may call it at once."""

    def __init__(
        self, source: Source, target: Device | str, sizes: Mapping[str, int], seed: int | None
    ) -> None:
        self._file, self._target = ModelFile(source), target
        check_support(self._file.model, self._file.name, may_draw=seed is not None)
        self._keys = random.Random(seed)
        graph = self._file.model.graph
        weights = {each.name for each in graph.initializer}
        weights |= {each.values.name for each in graph.sparse_initializer}
        self._inputs = [Input(each, sizes) for each in graph.input if each.name not in weights]
        self.input_names = tuple(each.name for each in self._inputs)
        self.output_names = tuple(each.name for each in graph.output)
        dimensions = sorted(set().union(*(each.dimensions for each in self._inputs)))
        for name, size in sizes.items():
            if name not in dimensions:
                raise ArgumentError(f"`sizes` names {name!r}, but the inputs have {dimensions}")
            if not isinstance(size, int) or size < 0:
                raise ArgumentError(f"expected a size for {name!r}, found {size!r}")

        self._lock = threading.RLock()
        self._placed: dict[int, tuple[Array, Tensor]] = {}
        #: By the types of the inputs.
        self._trees: dict[Hashable, Tree] = collections.defaultdict(dict)
        self._declared = tuple(each.type for each in self._inputs)
        self._is_plain = all(each.is_plain for each in self._inputs)
        self._general: _Program | None = None
        with contextlib.suppress(NeedsValue):
            self._general = self._get_general()

    def __repr__(self) -> str:
        inputs = ", ".join(f"{each.name}: {each.type}" for each in self._inputs)
        return f"frit.onnx.Model({inputs}) -> ({', '.join(self.output_names)})"

    def _place(self, weight: Array, backend: str) -> Any:
        """Copies a weight to a GPU once."""
        if backend == "cpu":
            return weight
        if id(weight) not in self._placed:
            device = self._target if isinstance(self._target, Device) else backend
            self._placed[id(weight)] = weight, Tensor(weight, device)
        return self._placed[id(weight)][1]

    def _import(self, types: Sequence[Any], questioner: Questioner) -> _Program:
        graph = SizedGraph(self._file.name, self._target, questioner, self._place)
        inputs = declare(graph, dict(zip(self.input_names, types, strict=True)))
        return _Program(graph, Importer(self._file, graph).run(inputs), self.output_names)

    def _get_general(self) -> _Program:
        """The one program for all calls. Raises the reason if there is none."""
        for each in self._inputs:
            if not each.is_plain:
                raise NeedsValue(f"the input '{each.name}' is not a tensor of a known rank")
        return self._general or self._import(self._declared, Questioner({}, None))

    def _find_program(self, types: tuple[Any, ...], call: Call) -> _Program:
        if types is self._declared and self._general:
            return self._general
        with self._lock:
            if sum(map(len, self._trees.values())) > _MOST_PROGRAMS:
                self._trees.clear()
            tree = self._trees[types]
            program: _Program | None = follow(tree, call)
            if program is None:
                questioner = Questioner(tree, call)
                program = self._import(types, questioner)
                tree[questioner.path] = program
            return program

    def _accept(self, inputs: Mapping[str, Any]) -> list[Any]:
        for name in inputs.keys() - self.input_names:
            raise ArgumentError(f"there is no input {name!r}: the model has {self.input_names}")
        for each in self._inputs:
            if each.name not in inputs and not each.is_optional:
                raise ArgumentError(f"the input {each.name!r} is missing")
        return [each.accept(inputs.get(each.name)) for each in self._inputs]

    def _describe(self, values: Sequence[Any]) -> tuple[Any, ...]:
        return tuple(each.describe(x) for each, x in zip(self._inputs, values, strict=True))

    def _run(self, types: tuple[Any, ...], values: list[Any]) -> list[Any]:
        call = Call(list(flatten(values)), self._keys.getrandbits(64))
        return self._find_program(types, call).run(call, self._target)

    def run(self, inputs: Mapping[str, Any]) -> list[Any]:
        """Takes the inputs by name, and gives the outputs in their order."""
        values = self._accept(inputs)
        exact = self._describe(values)
        if exact == self._declared:
            return self._run(self._declared, values)
        if not self._is_plain or exact in self._trees:
            return self._run(exact, values)
        try:
            return self._run(self._declared, values)
        except (ArgumentError, CompileError) as failure:
            misfit = failure
        # ONNX broadcasts any extent of 1, and lets dimensions of one name differ.
        try:
            outputs = self._run(exact, values)
        except CompileError as failure:
            self._trees.pop(exact, None)
            if isinstance(misfit, CompileError):
                raise failure from None
            raise ArgumentError(f"the inputs' shapes do not fit: {failure}") from misfit
        warnings.warn(f"compiled for these exact shapes, as {misfit}", CompileWarning, stacklevel=3)
        return outputs

    def _name(self, inputs: Sequence[Any], named: Mapping[str, Any]) -> dict[str, Any]:
        if len(inputs) > len(self._inputs):
            raise ArgumentError(f"expected the inputs {self.input_names}, found {len(inputs)}")
        given = dict(zip(self.input_names, inputs, strict=False))
        for name in given.keys() & named:
            raise ArgumentError(f"the input {name!r} is given twice")
        return {**given, **named}

    def __call__(self, /, *inputs: Any, **named: Any) -> Any:
        """Gives the one output, or a tuple of them."""
        outputs = self.run(self._name(inputs, named))
        return outputs[0] if len(outputs) == 1 else tuple(outputs)

    def compile(self, /, *inputs: Any, **named: Any) -> Module:
        """The module that serves such a call, or with no inputs one that serves all.

        Its arguments are the inputs, and then the weights.
        """
        if not inputs and not named:
            return compile_source(self.source(), self._target)
        values = self._accept(self._name(inputs, named))
        exact = self._describe(values)
        call = Call(list(flatten(values)))
        program = self._find_program(self._declared if self._is_plain else exact, call)
        return program.get_module(call, self._target)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        return self.compile().kernels

    def report(self) -> str:
        """Lists each kernel: its nodes, formula and bytes, and why it ended there."""
        return self.compile().report()

    def source(self) -> str:
        """The model as MLIR."""
        try:
            return self._get_general().source
        except NeedsValue as failure:
            raise CompileError(f"{self._file.name} is not one program: {failure}") from None

    @property
    def weights(self) -> dict[str, Array]:
        """The arguments of `source` that follow the inputs."""
        self.source()
        return dict(self._get_general().graph.weights)

    def save(self, path: PathLike) -> None:
        """Writes a .frit file, and the weights beside it as a .safetensors file."""
        self._file.protect(path, _bundle.find_weights_file(path))
        _bundle.write_bundle(path, self.compile(), self.weights)


def compile(
    model: Source,
    target: Device | str = "cpu",
    *,
    sizes: Mapping[str, int] | None = None,
    seed: int | None = None,
) -> Model:
    """Imports an `onnx.ModelProto`, its bytes, or the file at a path.

    Named dimensions are left to run time, but for those that `sizes` fixes. The kernels are
    compiled by the first call, for sizes like its own. A model that draws random numbers needs a
    `seed`.
    """
    return Model(model, target, sizes or {}, seed)
