"""Calls the compiled passes of a plain graph directly, past AOTAutograd's wrappers.

Those serve every kind of graph, and on a GPU take longer than the kernels of most single ops. A
graph is plain if they have nothing to do for it: its sizes are static, its inputs are those of the
forward pass, its outputs are new tensors, and the passes themselves make any write to an input.

With gradients, calls take the wrappers until one has run the backward pass. So PyTorch still
compiles that pass when it is first needed, and compiled autograd still finds its graph.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NoReturn

import torch
from torch import Tensor, fx
from torch._C._dynamo import eval_frame
from torch._subclasses.fake_tensor import FakeTensor

from frit._errors import ArgumentError
from frit.torch._cotangents import Zeros
from frit.torch._higher_derivatives import NO_DOUBLE_BACKWARD

#: Takes a list of arguments, which it empties.
Boxed = Callable[[list[Any]], Sequence[Any]]
#: The kinds of output, in AOTAutograd's names, that are no view of another tensor to autograd.
_NEW_TENSORS = ("non_alias", "unsafe_view_alias")
_is_transformed = torch._C._are_functorch_transforms_active


@dataclass
class Pass:
    graph: fx.Graph
    run: Boxed
    #: Whether it calls nothing but programs, which neither autograd nor autocast can see.
    is_opaque: bool


@dataclass
class Passes:
    """What the backend learns of one graph as AOTAutograd has it compile the passes."""

    #: AOTAutograd's `ViewAndMutationMeta`.
    metadata: Any = None
    forward: Pass | None = None
    #: Set when the backward pass first runs.
    backward: Pass | None = None
    has_backward: bool = False
    #: Set if autograd is to pass None for the gradient of an output that was not used.
    zeros: Zeros | None = None


def _list_inputs(graph: fx.Graph) -> list[fx.Node]:
    return list(graph.find_nodes(op="placeholder"))


def _list_outputs(graph: fx.Graph) -> list[Any]:
    outputs: Any = graph.output_node().args[0]
    return list(outputs) if isinstance(outputs, list | tuple) else [outputs]


def _are_plain_tensors(nodes: Sequence[Any], key: str) -> bool:
    examples = [node.meta.get(key) if isinstance(node, fx.Node) else None for node in nodes]
    return all(
        type(x) is FakeTensor
        and x.layout == torch.strided
        and all(isinstance(n, int) for n in (*x.shape, *x.stride()))
        for x in examples
    )


def _is_plain(module: fx.GraphModule, passes: Passes) -> bool:
    """`module` is Dynamo's graph. A token, a generator or a merged input changes the counts."""
    metadata, inputs, outputs = (
        passes.metadata,
        _list_inputs(module.graph),
        _list_outputs(module.graph),
    )
    if not (passes.forward and metadata and _are_plain_tensors(inputs + outputs, "example_value")):
        return False
    results = _list_outputs(passes.forward.graph)
    return (
        not [*module.parameters(), *module.buffers()]
        and len(_list_inputs(passes.forward.graph)) == len(inputs)
        and _are_plain_tensors(results, "val")
        and len(metadata.output_info) == len(outputs)
        and (passes.has_backward or len(results) == len(outputs))
        and all(each.output_type.name in _NEW_TENSORS for each in metadata.output_info)
        and not metadata.mutated_inp_runtime_indices
        and not any(each.mutates_metadata for each in metadata.input_info)
        and not metadata.indices_of_inputs_that_requires_grad_with_mutations_in_bw
        and not metadata.tokens
        and metadata.grad_enabled_mutation is None
    )


def _has_plain_backward(forward: fx.Graph, backward: fx.Graph, metadata: Any) -> bool:
    """Whether it takes just the saved tensors and the outputs' gradients, and gives all others."""
    saved = _list_outputs(forward)[len(metadata.output_info) :]
    inputs, gradients = _list_inputs(backward), _list_outputs(backward)
    return (
        len(inputs) == len(saved) + sum(each.requires_grad for each in metadata.output_info)
        and _are_plain_tensors(inputs, "val")
        and all("tangents" in node.name for node in inputs[len(saved) :])
        and not metadata.num_tensors_saved_with_no_vc_check
        and [each is not None for each in gradients]
        == [each.requires_grad for each in metadata.input_info]
    )


def _without_autocast(each: Pass) -> Boxed:
    """Tracing has put autocast's casts into the graph, so the ops on the host must add none."""
    if each.is_opaque:
        return each.run

    def call(arguments: list[Any]) -> Sequence[Any]:
        with torch._C._DisableAutocast():
            return each.run(arguments)

    return call


def _conform(gradient: Any, strides: tuple[int, ...]) -> Tensor | None:
    """An output's gradient as a plain tensor, with the strides that the pass was traced for."""
    if gradient is None:
        return None
    if type(gradient) not in (Tensor, torch.nn.Parameter):
        # A subclass such as the result of a collective offers its plain tensor by this method.
        coerce = getattr(gradient, "__coerce_same_metadata_as_tangent__", None)
        kind, gradient = type(gradient).__name__, coerce(None, Tensor) if coerce else None
        if gradient is None:
            raise ArgumentError(f"expected a plain tensor as an output's gradient, found a {kind}")
    sizes = gradient.shape
    if all(n == 1 or a == b for n, a, b in zip(sizes, gradient.stride(), strides, strict=True)):
        return gradient  # type: ignore[no-any-return]
    return gradient.new_empty_strided(sizes, strides).copy_(gradient)  # type: ignore[no-any-return]


class _FirstDerivative(torch.autograd.Function):
    """Runs a backward pass under `create_graph=True`, and raises if that is differentiated."""

    @staticmethod
    def forward(_: Any, run: Boxed, *arguments: Tensor) -> tuple[Any, ...]:
        return tuple(run([*arguments]))

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise RuntimeError(NO_DOUBLE_BACKWARD)


def _differentiate(forward: Boxed, backward: Boxed, graph: fx.Graph, passes: Passes) -> Any:
    """Joins the passes in a node of autograd's graph. `graph` is that of the backward pass."""
    metadata, zeros = passes.metadata, passes.zeros
    count = len(metadata.output_info)
    varying = [i for i, each in enumerate(metadata.output_info) if each.requires_grad]
    constant = sorted({*range(count)} - {*varying})
    seeds = _list_inputs(graph)[-len(varying) :]
    layouts = [(i, node.meta["val"].stride()) for i, node in zip(varying, seeds, strict=True)]

    class CompiledFunction(torch.autograd.Function):
        @staticmethod
        def forward(context: Any, *arguments: Tensor) -> tuple[Any, ...]:
            results = forward([*arguments])
            context.to_save = (*results[count:],)
            if zeros:
                context.set_materialize_grads(False)
            if constant:
                context.mark_non_differentiable(*(results[i] for i in constant))
                context._materialize_non_diff_grads = False
            return tuple(results[:count])

        @staticmethod
        def backward(context: Any, *gradients: Any) -> tuple[Any, ...]:
            if torch._C._functorch.peek_interpreter_stack() is not None:
                raise RuntimeError("a compiled backward pass cannot run under vmap, grad or vjp")
            arguments = [*context.saved_tensors]
            # Unless the graph is retained, the pass now holds the last reference to each.
            context.maybe_clear_saved_tensors()
            for position, strides in layouts:
                gradient = gradients[position]
                is_ready = type(gradient) is Tensor and gradient.stride() == strides
                arguments.append(gradient if is_ready else _conform(gradient, strides))
            if zeros:
                zeros.fill(arguments)
            if torch.is_grad_enabled() and any(each.requires_grad for each in arguments):
                return _FirstDerivative.apply(backward, *arguments)  # type: ignore[no-any-return]
            return tuple(backward(arguments))

    # The backward pass may be called from compiled code, and is not to be traced there.
    skip = eval_frame._FrameAction.SKIP
    strategy = eval_frame._FrameExecStrategy(skip, skip)
    eval_frame.set_code_exec_strategy(CompiledFunction.backward.__code__, strategy)
    # Both passes go past the wrappers in Python that serve `setup_context` and `vjp`.
    CompiledFunction._backward_cls.apply = CompiledFunction.backward  # type: ignore[attr-defined]
    return super(torch.autograd.Function, CompiledFunction).apply


def _without_gradients(forward: Boxed) -> Boxed:
    def run(arguments: list[Any]) -> Sequence[Any]:
        if not torch.is_grad_enabled():
            return forward(arguments)
        torch._C._set_grad_enabled(False)
        try:
            return forward(arguments)
        finally:
            torch._C._set_grad_enabled(True)

    return run


def _infer(forward: Boxed, general: Callable[..., Any], written: list[int]) -> Any:
    def run(*arguments: Tensor) -> Any:
        if _is_transformed():
            return general(*arguments)
        if written:
            torch.autograd.graph.increment_version([arguments[i] for i in written])
        return forward([*arguments])

    return run


def call_directly(module: fx.GraphModule, general: Callable[..., Any], passes: Passes) -> Any:
    """Stands in for `general`, which is AOTAutograd's function for Dynamo's graph `module`."""
    # AOTAutograd may have traced the hooks on saved tensors into the passes.
    has_hooks = torch._C._autograd._top_saved_tensors_default_hooks(True) is not None
    is_usual = torch.is_grad_enabled() and not has_hooks
    if not _is_plain(module, passes) or (passes.has_backward and not is_usual):
        return general
    assert passes.forward
    forward, metadata = passes.forward, passes.metadata
    wrap = _without_autocast if torch._C._is_any_autocast_enabled() else lambda each: each.run
    written = metadata.mutated_graph_handled_indices_seen_by_autograd
    if not passes.has_backward:
        boxed = forward.run if forward.is_opaque else _without_gradients(wrap(forward))
        return _infer(boxed, general, written)
    direct = None

    def run(*arguments: Tensor) -> Any:
        nonlocal direct
        if _is_transformed():
            return general(*arguments)
        if direct is None:
            if not (backward := passes.backward):
                return general(*arguments)
            direct = general
            if _has_plain_backward(forward.graph, backward.graph, metadata):
                runs = wrap(forward), wrap(backward)
                direct = _differentiate(*runs, backward.graph, passes)
        if written and direct is not general:
            torch.autograd.graph.increment_version([arguments[i] for i in written])
        return direct(*arguments)

    return run
