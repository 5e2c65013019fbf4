"""Writes a model as a module and its weights, which run without PyTorch."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, fx
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols

from frit._bundle import Array, find_weights_file, write_bundle
from frit._errors import ArgumentError
from frit._files import PathLike
from frit._graph import Node
from frit._module import Module, compile
from frit.torch import _flex_attention  # noqa: F401 (registers its lowerings)
from frit.torch import _primitives as ops
from frit.torch._capture import Capture, Input, capture, make_unique
from frit.torch._errors import UnsupportedError
from frit.torch._fallbacks import locate, name_op
from frit.torch._importer import Importer, get_example, get_tensors
from frit.torch._lowerings.groups import lower_library_ops
from frit.torch._lowerings.random import KEY, draw_key
from frit.torch._precision import read_flags
from frit.torch._standalone import StandaloneBuilder
from frit.torch._types import require_element, settle
from frit.torch._value import Value

aten = torch.ops.aten

#: A tensor outside the state dict with at most this many elements goes into the module.
_SMALL_CONSTANT = 1024
#: These assert what the module's signature and guards already do.
_SETTLED = {
    aten._assert_scalar,
    aten._assert_tensor_metadata,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
}
_NUMBERS: dict[type, torch.dtype] = {bool: torch.bool, float: torch.float64}
_UNSIGNED = {1: torch.uint8, 2: torch.uint16, 4: torch.uint32, 8: torch.uint64}


def _read_bits(x: Tensor) -> Array:
    """NumPy lacks some of PyTorch's types."""
    return x.detach().resolve_neg().cpu().view(_UNSIGNED[x.itemsize]).numpy()


def _follows_refusal(node: fx.Node) -> bool:
    """Whether it takes an item of an op's results, or a number from data."""
    operands = map(get_example, node.all_input_nodes)
    return node.target is operator.getitem or any(
        isinstance(x, torch.types.py_sym_types) and has_free_unbacked_symbols(x) for x in operands
    )


class _Translator:
    def __init__(self, captured: Capture, target: str) -> None:
        self._captured = captured
        tensors = [x for node in captured.inputs for x in get_tensors(node)]
        device = next((x.device for x in tensors if x.is_cuda), torch.device("cpu"))
        # Products round as they do in eager, where the model is.
        tf32 = read_flags() if device.type == "cuda" else None
        taken = [*(each.name for each in captured.inputs.values()), *captured.outputs]
        self._builder = StandaloneBuilder(make_unique("random_key", taken, "frit."), target, tf32)
        self._importer = Importer(self._builder, device, lambda _: False)
        #: For each thing that Frit cannot compile, the lines of the model that have it.
        self._refusals: dict[str, dict[str, None]] = {}
        self.weights: dict[str, Tensor] = {}

    def write(self) -> str:
        """The text of the function."""
        captured, builder = self._captured, self._builder
        for node, each in sorted(captured.inputs.items(), key=lambda pair: pair[1].is_weight):
            builder.location = each.name
            self._importer.define(node, self._declare(each, get_example(node), bool(node.users)))
        for node in captured.graph.nodes:
            self._translate(node)
        if self._refusals:
            lines = [f"  {what}, at {', '.join(where)}" for what, where in self._refusals.items()]
            raise UnsupportedError("\n".join(["Frit cannot export the model. It lacks:", *lines]))

        updates = {x.name: x.update for x in captured.inputs.values() if x.update is not None}
        results = [self._give(*each) for each in (captured.outputs | updates).items()]
        if KEY in builder.sources:
            results.append(self._advance_key())
        builder.require_guards(captured.shapes)
        builder.declare_hints()
        return builder.source(*results)

    def _declare(self, given: Input, example: Any, is_read: bool) -> Any:
        builder, name = self._builder, given.name
        if isinstance(example := settle(example), torch.SymInt):
            builder.bind_size(example, builder.scalar(name, "index"), name)
        if not isinstance(example, Tensor):
            return example
        if given.is_weight and given.update is None:
            if not is_read:
                return None
            if not given.is_state and example.numel() <= _SMALL_CONSTANT:
                return self._embed(given.value)
        try:
            require_element(example.dtype)
        except UnsupportedError as refusal:
            raise UnsupportedError(f"Frit cannot export {name}: {refusal}") from None
        if given.is_weight:
            self.weights[name] = given.value
        node = builder.add_named(name, example, donated=given.update is not None)
        return Value(node, example.shape)

    def _embed(self, x: Tensor) -> Value:
        require_element(x.dtype)
        exact = x.float() if x.is_floating_point() and x.itemsize < 4 else x
        return Value(self._builder.constant(exact.numpy(force=True)).to(x.dtype), x.shape)

    def _translate(self, node: fx.Node) -> None:
        try:
            if node.op == "call_function":
                self._lower(node)
            elif node.op == "get_attr" and get_tensors(node):
                self._importer.define(node, self._embed(get_example(node)))
        except UnsupportedError as refusal:
            if self._refusals and _follows_refusal(node):
                return
            what = name_op(node) + (f" here, as {refusal}" if str(refusal) else "")
            self._refusals.setdefault(what, {})["{}:{}".format(*locate(node))] = None

    def _lower(self, node: fx.Node) -> None:
        builder, example = self._builder, get_example(node)
        packet = getattr(node.target, "overloadpacket", None)
        builder.location = f"{node.target} %{node.name}"
        if packet is aten._local_scalar_dense:
            raise UnsupportedError("a module cannot turn a tensor's element into a Python number")
        if packet is aten._assert_async:
            holds = self._importer.read(node.all_input_nodes[0]).to(torch.bool)
            message = node.args[1] if len(node.args) > 1 else "an assertion failed"
            builder.apply("assert", ops.reshape(holds, []).node, message=message)
        elif isinstance(example, torch.SymFloat | torch.SymBool):
            self._importer.define(node, Value(builder.evaluate(example.node.expr)))
        elif packet not in _SETTLED and not isinstance(example, int | float | torch.SymInt):
            self._importer.lower(node)

    def _give(self, name: str, output: Any) -> Node:
        builder = self._builder
        value = self._importer.read(output) if isinstance(output, fx.Node) else output
        builder.location = name
        if not isinstance(value, Value | int | float | torch.SymInt):
            raise ArgumentError(f"expected a tensor or a number as {name}, found {value!r}")
        if not isinstance(value, Value):
            value = ops.full(builder, [], value, _NUMBERS.get(type(value), torch.int64))
        elif not value.is_tensor:
            value = ops.full(builder, [], value, value.dtype)
        return builder.output(value.node, name)

    def _advance_key(self) -> Node:
        """The key of the random numbers is a buffer, which each call changes."""
        builder = self._builder
        self.weights[builder.key_name] = draw_key(torch.device("cpu"))
        key = builder.arguments[builder.sources.index(KEY)].node
        return builder.output(key + 1, builder.key_name)


def export(
    model: torch.nn.Module,
    args: Sequence[Any],
    path: PathLike,
    dynamic_shapes: Any = None,
    target: str = "cpu",
    *,
    kwargs: Mapping[str, Any] | None = None,
) -> Module:
    """Writes `model` to the module at `path`, and its weights to a .safetensors file beside that.

    `args`, `kwargs` and `dynamic_shapes` are those of `torch.export.export`. `target` is a spec,
    or several with ";" between them, for which this machine needs no device.
    """
    if not isinstance(model, torch.nn.Module):
        raise ArgumentError(f"expected a torch.nn.Module, found {type(model).__name__}")
    if not isinstance(args, tuple | list):
        raise ArgumentError(f"expected a tuple of arguments, found {type(args).__name__}")
    if not isinstance(target, str):
        raise ArgumentError(f"expected a target spec such as 'cuda:sm_80', found {target!r}")
    find_weights_file(path)
    translator = _Translator(capture(model, args, kwargs or {}, dynamic_shapes), target)
    lower_library_ops()
    module = compile(translator.write(), target)
    write_bundle(path, module, {name: _read_bits(x) for name, x in translator.weights.items()})
    return module
