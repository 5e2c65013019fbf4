"""The function that `torch.compile` calls with each graph that it captures."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._guards import TracingContext
from torch.utils._python_dispatch import is_traceable_wrapper_subclass

from frit._errors import ArgumentError
from frit.torch import _flex_attention  # noqa: F401 (registers its lowerings)
from frit.torch._attention import capturing_attention, keep_attention_strides
from frit.torch._corrections import correcting_rules
from frit.torch._cotangents import Zeros, leaving_out_zeros
from frit.torch._decompositions import get_decompositions
from frit.torch._direct import Pass, Passes, call_directly
from frit.torch._effects import compile_between_effects
from frit.torch._higher_derivatives import (
    refusing_double_backward,
    serve_tangents,
    tracing_tangents,
)
from frit.torch._logits import split_vocabularies
from frit.torch._lowerings.groups import lower_library_ops
from frit.torch._options import Options
from frit.torch._partition import calls_only_programs, list_programs, partition
from frit.torch._precision import guard_flags
from frit.torch._resizing import capturing_resizes
from frit.torch._stages import MOST_STAGES, find_stages
from frit.torch._storage import keep_storage
from frit.torch._training import find_data, split_passes


def _box(host: fx.GraphModule) -> Any:
    """The host graph as a function of a list, which it empties: a tensor ends at its last use."""
    host.graph.set_codegen(fx.graph._BoxedCodeGen())
    host.recompile()
    forward = host.forward

    def run_untracked(arguments: list[Any]) -> Any:
        # AOTAutograd does autograd's bookkeeping, so the host's views and copies must do none.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            return forward(arguments)

    run: Any = functools.partial(forward) if calls_only_programs(host) else run_untracked
    run._boxed_call = True
    return run


def _compile_forward(module: fx.GraphModule, _: Any, options: Options, passes: Passes) -> Any:
    # Frit overwrites no saved tensor. Told otherwise, PyTorch refuses `retain_graph=True`.
    context = TracingContext.try_get()
    if context and context.fw_metadata and context.fw_metadata.bw_donated_idxs:
        context.fw_metadata.bw_donated_idxs.clear()
    guard_flags(module.graph, options.tf32)
    host = partition(module, options)
    for program in list_programs(host):
        program.prepare()
    passes.metadata = context.fw_metadata if context else None
    passes.forward = Pass(module.graph, _box(host), calls_only_programs(host))
    return passes.forward.run


def _compile_backward(module: fx.GraphModule, _: Any, options: Options, passes: Passes) -> Any:
    # Hooks on saved tensors may have changed the arguments since the split.
    passes.zeros = passes.zeros and Zeros.plan(module.graph)
    host = partition(module, options, find_stages(module.graph))
    programs = list_programs(host)
    # Otherwise they wait for a backward pass, which may never come.
    while programs and torch._functorch.config.force_non_lazy_backward_lowering:
        programs.pop(0).prepare()
    # The first backward pass empties this: it has them compiled beside its first stage.
    later_stages = iter(programs[1:MOST_STAGES])
    boxed = refusing_double_backward(module, _box(host))
    backward = Pass(module.graph, boxed, calls_only_programs(host))

    def run(arguments: list[Any]) -> Any:
        passes.backward = backward
        for program in later_stages:
            program.start_preparing()
        if passes.zeros:
            passes.zeros.fill(arguments)
        return backward.run(arguments)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def _list_examples(module: fx.GraphModule, inputs: Sequence[Any]) -> list[Any]:
    """The inputs and the outputs of Dynamo's graph."""
    outputs = module.graph.output_node().all_input_nodes
    return [*inputs, *(node.meta.get("example_value") for node in outputs)]


def _compile_stretch(module: fx.GraphModule, inputs: Sequence[Any], options: Options) -> Any:
    needs_gradient = any(torch.is_tensor(x) and x.requires_grad for x in inputs)
    # AOTAutograd keeps `split` for good, so that must not keep the first call's tensors.
    data = find_data(inputs)
    has_subclasses = any(map(is_traceable_wrapper_subclass, _list_examples(module, inputs)))
    passes = Passes()

    def split(*given: Any, **named: Any) -> Any:
        passes.has_backward = True
        forward, backward = split_passes(*given, data=data, **named)
        if not has_subclasses:
            passes.zeros = Zeros.plan(backward.graph)
        return forward, backward

    trace = aot_autograd(
        fw_compiler=functools.partial(_compile_forward, options=options, passes=passes),
        bw_compiler=functools.partial(_compile_backward, options=options, passes=passes),
        decompositions=get_decompositions(torch.is_grad_enabled() and needs_gradient),
        partition_fn=split,
        keep_inference_input_mutations=True,
    )
    # Dynamo can suppress only the errors that this call raises, so the backward pass cannot wait.
    config = torch._functorch.config
    is_early = torch._dynamo.config.suppress_errors or config.force_non_lazy_backward_lowering
    with (
        config.patch(force_non_lazy_backward_lowering=is_early),
        capturing_attention(),
        capturing_resizes(),
        correcting_rules(),
        tracing_tangents(module),
    ):
        general = trace(module, inputs)
        if passes.zeros and passes.metadata:
            general = leaving_out_zeros(general, passes.metadata)
        return keep_storage(module, call_directly(module, general, passes), options)


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph from Dynamo, and its backward graph if it needs one.

    Of Inductor's modes, those that start with "max-autotune" set the option `tune`.
    """
    modes = list(torch._inductor.list_mode_options())
    if mode not in (None, *modes):
        raise ArgumentError(f"expected a mode among {modes}, found {mode!r}")
    chosen = Options.read({"tune": (mode or "").startswith("max-autotune"), **(options or {})})
    lower_library_ops()
    keep_attention_strides(module)
    split_vocabularies(module)
    compile = functools.partial(_compile_stretch, options=chosen)
    return serve_tangents(module, compile_between_effects(module, example_inputs, compile), chosen)
