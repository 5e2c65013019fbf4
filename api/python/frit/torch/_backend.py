"""The function that `torch.compile` calls with each graph that it captures."""

import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import torch
from torch import fx
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition

from frit._errors import ArgumentError
from frit.torch._attention import capturing_attention
from frit.torch._decompositions import get_decompositions
from frit.torch._options import Options
from frit.torch._partition import partition


def _compile_graph(module: fx.GraphModule, _: Sequence[Any], options: Options) -> Any:
    forward = partition(module, options).forward

    def run(arguments: list[Any]) -> Any:
        # AOTAutograd does autograd's bookkeeping, so the host's views and copies must do none.
        with torch._C._AutoDispatchBelowADInplaceOrView():
            values = arguments.copy()
            arguments.clear()
            return forward(*values)

    run._boxed_call = True  # type: ignore[attr-defined]
    return run


def backend(
    module: fx.GraphModule,
    example_inputs: Sequence[Any],
    *,
    options: Mapping[str, Any] | None = None,
    mode: str | None = None,
) -> Callable[..., Any]:
    """Compiles a graph from Dynamo, and its backward graph if it needs one."""
    if mode not in (None, "default"):
        raise ArgumentError(f"Frit has no modes, found {mode!r}")
    compiler = functools.partial(_compile_graph, options=Options.read(options or {}))
    trace = aot_autograd(
        fw_compiler=compiler,
        decompositions=get_decompositions(),
        partition_fn=min_cut_rematerialization_partition,
        keep_inference_input_mutations=True,
    )
    with capturing_attention():
        return trace(module, example_inputs)
