"""Splits an ATen graph into compiled programs, and a host graph that calls them.

The nodes are taken in order. Each that Frit can compute joins the open part of
its device. Any other runs on the host, which first closes the parts it reads,
or all of them if it has a side effect.

A view belongs to no part. A program that reads one translates it, and where the
host needs one it takes it of the real tensor. So outputs alias just as in eager.
"""

import contextlib
import functools
import operator
from collections.abc import Set
from typing import Any

import sympy
import torch
from torch import fx
from torch._ops import HigherOrderOperator, OpOverload

from frit.torch._builder import Builder, Parameter
from frit.torch._effects import delay_waits, has_effect, is_collective, returns_nothing
from frit.torch._errors import UnsupportedError
from frit.torch._fallbacks import name_op, report
from frit.torch._graphs import walk
from frit.torch._importer import (
    Importer,
    bind_arguments,
    get_example,
    get_tensors,
    is_number,
    is_view,
)
from frit.torch._lowerings import LOWERINGS
from frit.torch._lowerings.random import KEY, draw_key
from frit.torch._options import Options
from frit.torch._program import Program
from frit.torch._results import commit, export, find_donors
from frit.torch._symbols import Symbols
from frit.torch._value import Value

aten = torch.ops.aten

#: Ops that compute no tensor, and are no loss on the host.
_HOST_OPS = {
    aten._assert_async,
    aten._assert_scalar,
    aten._assert_tensor_metadata,
    aten._local_scalar_dense,
    aten.sym_constrain_range,
    aten.sym_constrain_range_for_size,
    aten.sym_numel,
    aten.sym_size,
    aten.sym_storage_offset,
    aten.sym_stride,
}

#: A tensor's method takes the same arguments as each of these ops, and half the time to call.
_VIEW_METHODS = {
    aten.diagonal.default: "diagonal",
    aten.expand.default: "expand",
    aten.permute.default: "permute",
    aten.select.int: "select",
    aten.squeeze.dim: "squeeze",
    aten.squeeze.dims: "squeeze",
    aten.unsqueeze.default: "unsqueeze",
    aten.view.default: "view",
}

#: Higher-order ops that the host can run on compiled bodies, where no one program can hold them.
_CONTROL_FLOW = {"cond", "invoke_subgraph", "map_impl", "while_loop", "while_loop_stack_output"}


def _is_transfer(node: fx.Node) -> bool:
    """Whether it copies between devices. A number in a CPU tensor needs no copy."""
    if node.target not in (aten._to_copy.default, aten.copy.default):
        return False
    sources = [x for each in node.all_input_nodes for x in get_tensors(each) if not is_number(x)]
    return any(each.device != get_example(node).device for each in sources)


def _is_control_flow(node: fx.Node) -> bool:
    return isinstance(node.target, HigherOrderOperator) and node.target.name() in _CONTROL_FLOW


def _belongs_on_host(node: fx.Node) -> bool:
    op: Any = node.args[1] if node.target is torch.ops.higher_order.with_effects else node.target
    if isinstance(op, OpOverload):
        computes_nothing = op.overloadpacket in _HOST_OPS or returns_nothing(op)
        swaps_storage = op._opname in ("set_", "shallow_copy_data_")
        return computes_nothing or swaps_storage or is_collective(op) or _is_transfer(node)
    if isinstance(op, HigherOrderOperator):
        return op.name() == "print" or (_is_control_flow(node) and op not in LOWERINGS)
    return True


def _must_follow_all(node: fx.Node) -> bool:
    """Whether it may write what earlier nodes read, or its place among them can be observed.

    An assert need not wait: what precedes it writes no input, and what follows it stays behind it.
    """
    if not isinstance(node.target, OpOverload):
        return has_effect(node)
    is_assert = node.target.overloadpacket in _HOST_OPS
    return node.target._schema.is_mutable or (has_effect(node) and not is_assert)


def _list_items(node: fx.Node) -> list[fx.Node]:
    """The nodes that take the results of `node` out of their tuples and lists."""
    items = [user for user in node.users if user.target is operator.getitem]
    return [each for item in items for each in (item, *_list_items(item))]


class _Partitioner:
    def __init__(
        self, module: fx.GraphModule, options: Options, cuts: Set[fx.Node], trusting: bool
    ) -> None:
        self._module = module
        #: The nodes before which all parts are closed.
        self._cuts = cuts
        #: Whether an op that has a lowering is taken to compile, without a trial.
        self._trusting = trusting
        self._options = options
        self._graph = fx.Graph()
        self._symbols = Symbols(self._graph)
        #: The host's counterpart of each node that it has.
        self._on_host: dict[fx.Node, Any] = {}
        #: The open parts, each an ordered set.
        self._parts: dict[torch.device, dict[fx.Node, None]] = {}
        #: Each view that belongs to no part, and the node that holds its elements.
        self._bases: dict[fx.Node, fx.Node] = {}
        #: The graphs that trial lowerings write into.
        self._drafts: dict[torch.device, Builder] = {}
        #: The nodes whose tensors a program has made, and which so share memory with no input.
        self._made: set[fx.Node] = set()

    def run(self) -> fx.GraphModule:
        for node in self._module.graph.nodes:
            if node.op == "output":
                self._close(*self._parts)
                self._graph.output(fx.map_arg(node.args[0], self._fetch))
            elif node.op != "call_function":
                self._run_on_host(node)
            elif node.target is not operator.getitem or not get_tensors(node.all_input_nodes[0]):
                self._place(node)
        return fx.GraphModule(self._module, self._graph)

    def _place(self, node: fx.Node) -> None:
        if node in self._cuts:
            self._close(*self._parts)
        example = get_example(node)
        if isinstance(example, torch.SymInt) and self._symbols.can_compute(example.node.expr):
            return
        if _belongs_on_host(node):
            return self._run_on_host(node)
        with_items = [node, *_list_items(node)]
        try:
            device = self._try_to_lower(node)
        except UnsupportedError as refusal:
            # A view that is taken on the host is still free: programs read any strides.
            if not is_view(node) and not _is_control_flow(node):
                report(node, name_op(node), str(refusal), self._options)
            return self._run_on_host(node)
        if is_view(node):
            source = node.all_input_nodes[0]
            self._bases.update(dict.fromkeys(with_items, self._bases.get(source, source)))
        else:
            self._close(*(each for each in self._find_parts(node) if each != device))
            self._parts.setdefault(device, {}).update(dict.fromkeys(with_items))

    def _try_to_lower(self, node: fx.Node) -> torch.device:
        tensors = get_tensors(node)
        device = tensors[0].device if tensors else torch.device("cpu")
        if device.type not in ("cpu", "cuda"):
            raise UnsupportedError(f"Frit has no device {device}")
        if not (self._trusting and node.target in LOWERINGS):
            Importer(self._get_draft(device), device, lambda _: False).lower(node)
        return device

    def _make_builder(self, device: torch.device) -> Builder:
        chosen = self._options.choose_device(device)
        tf32 = self._options.tf32 if device.type == "cuda" else None
        return Builder("float64=false" not in chosen.target, chosen.backend == "cuda", tf32)

    def _get_draft(self, device: torch.device) -> Builder:
        if device not in self._drafts:
            self._drafts[device] = self._make_builder(device)
        return self._drafts[device]

    def _find_parts(self, node: fx.Node) -> list[torch.device]:
        """The open parts that must run before `node`."""
        if _must_follow_all(node):
            return list(self._parts)
        read = [self._bases.get(each, each) for each in node.all_input_nodes]
        return [device for device, part in self._parts.items() if any(n in part for n in read)]

    # The host

    def _define(self, node: fx.Node, counterpart: fx.Node) -> None:
        self._on_host[node] = counterpart
        self._symbols.learn(counterpart, get_example(node))

    def _copy(self, node: fx.Node) -> fx.Node:
        # The operands come first, as fetching one may add nodes.
        operands = {each: self._fetch(each) for each in node.all_input_nodes}
        copy = self._graph.node_copy(node, operands.__getitem__)
        copy.meta = {}
        if node.target in _VIEW_METHODS:
            copy.op, copy.target = "call_method", _VIEW_METHODS[node.target]
        elif node.target is aten.slice.Tensor:
            x, axis, *bounds = fx.map_arg(tuple(bind_arguments(node)), operands.__getitem__)
            index = (*[slice(None)] * (axis % get_example(node).ndim), slice(*bounds))
            copy.op, copy.target, copy.args, copy.kwargs = (
                "call_method",
                "__getitem__",
                (x, index),
                {},
            )
        return copy

    def _run_on_host(self, node: fx.Node) -> None:
        self._close(*self._find_parts(node))
        self._define(node, self._copy(node))
        if get_tensors(node):
            for item in _list_items(node):
                self._define(item, self._copy(item))

    def _fetch(self, node: fx.Node) -> Any:
        if node not in self._on_host:
            self._on_host[node] = (
                self._copy(node)
                if node in self._bases
                else self._symbols.compute_size(get_example(node))
            )
        return self._on_host[node]

    # Parts

    def _escapes(self, node: fx.Node, part: dict[fx.Node, None]) -> bool:
        users = list(node.users)
        for user in users:
            if user in self._bases:
                users += user.users
            elif user not in part:
                return True
        return False

    def _close(self, *devices: torch.device) -> None:
        for device in devices:
            self._compile(self._parts.pop(device), device)

    def _compile(self, part: dict[fx.Node, None], device: torch.device) -> None:
        def is_inline(node: fx.Node) -> bool:
            return node in self._bases and get_tensors(node)[0].device == device

        builder = self._make_builder(device)
        importer = Importer(builder, device, is_inline)
        for node in part:
            importer.lower(node)
        mutations = [node for node in part if node.target is aten.copy_.default]
        values = [
            node
            for node in part
            if node.target is not aten.copy_.default
            and isinstance(importer.read(node), Value)
            and self._escapes(node, part)
        ]
        exported = values + mutations
        if not exported:
            return
        computed = {node: importer.read(node) for node in exported}
        donors = functools.cache(lambda: find_donors(builder.sources))
        plans = [export(*each, self._symbols, self._made, donors) for each in computed.items()]
        self._made.update(values)
        results = [plan.result for plan in plans]
        program = Program(builder, results, device, self._options)
        program.expect(
            [get_example(x) if isinstance(x, fx.Node) else None for x in builder.sources]
        )

        pairs = zip(builder.sources, builder.arguments, strict=True)
        arguments = [self._pass(source, parameter, device) for source, parameter in pairs]
        call = self._graph.call_function(program.__call__, tuple(arguments))
        for position, (node, plan) in enumerate(zip(values, plans, strict=False)):
            item = self._graph.call_function(operator.getitem, (call, position))
            self._define(node, plan.finish(item))
        if mutations:
            destinations = [self._fetch(node.all_input_nodes[0]) for node in mutations]
            self._graph.call_function(commit, (destinations, call))
            self._on_host.update(zip(mutations, destinations, strict=True))

    def _pass(self, source: Any, parameter: Parameter, device: torch.device) -> Any:
        if source is KEY:
            return self._graph.call_function(draw_key, (device,))
        if isinstance(source, sympy.Expr):
            return self._symbols.compute(source)
        value = self._fetch(source)
        if not get_tensors(source) or get_example(source).device == device:
            return value
        if parameter.strides is None:
            return self._graph.call_method("item", (value,))
        # As in eager, the indices of a CUDA tensor may be on the CPU.
        return self._graph.call_method("to", (value, device))


def _partition_graph(
    module: fx.GraphModule, options: Options, cuts: Set[fx.Node]
) -> fx.GraphModule:
    # Few lowerings ever refuse, and trying each beforehand doubles the work.
    with contextlib.suppress(UnsupportedError):
        return _Partitioner(module, options, cuts, trusting=True).run()
    return _Partitioner(module, options, cuts, trusting=False).run()


def partition(
    module: fx.GraphModule, options: Options, cuts: Set[fx.Node] = frozenset()
) -> fx.GraphModule:
    """A new program begins at each of `cuts`."""
    delay_waits(module.graph)
    host = _partition_graph(module, options, cuts)
    bodies = {
        str(node.target): body
        for node in host.graph.find_nodes(op="get_attr")
        if isinstance(body := get_example(node), fx.GraphModule)
        and node.users
        and all(map(_is_control_flow, node.users))
    }
    for name, body in bodies.items():
        host.add_submodule(name, partition(body, options))
    return host


def _get_program(node: fx.Node) -> Program | None:
    program = getattr(node.target, "__self__", None)
    return program if isinstance(program, Program) else None


def calls_only_programs(host: fx.GraphModule) -> bool:
    calls = (node for node in host.graph.nodes if node.op.startswith("call"))
    return all(node.target is operator.getitem or _get_program(node) for node in calls)


def list_programs(host: fx.GraphModule) -> list[Program]:
    return [*filter(None, map(_get_program, walk(host)))]
