"""Makes cases of the entries of `op_db`, PyTorch's table of its operators.

An entry's own samples have a few elements each. So an elementwise op or a reduction gets a large
matrix in its domain, and any other op gets the arguments that `arguments.py` has for its name.
"""

import functools
from typing import Any

import torch

from bench.ops.arguments import ARGUMENTS
from bench.ops.cases import Arguments, Case, Inputs, Maker

#: These compute nothing: they give a view, the argument itself, a number or unwritten memory.
IDLE = """
    H T as_strided as_strided.partial_views atleast_1d atleast_2d atleast_3d broadcast_shapes
    broadcast_tensors broadcast_to chunk conj conj_physical diagonal dsplit empty empty_like
    empty_permuted empty_strided expand expand_as flatten float hsplit item linalg.diagonal mH mT
    meshgrid.list_of_tensors meshgrid.variadic_tensors movedim narrow new_empty new_empty_strided
    nn.functional.feature_alpha_dropout.without_train permute positive real reshape_as resolve_conj
    resolve_neg scalar_tensor select slice split split.list_args split_with_sizes squeeze
    squeeze.multiple t transpose unbind unflatten unfold unsafe_chunk unsafe_split unsqueeze view
    view_as vsplit
""".split()  # noqa: SIM905

#: These take only complex numbers, or compile CUDA C++ of their own.
FOREIGN = ("imag", "jiterator_", "nn.functional.silu.complex")


def _make_unary(entry: Any, inputs: Inputs) -> Arguments:
    low, high = entry.domain
    if not entry.supports_dtype(torch.float32, "cpu"):
        x = inputs.integers(1 << 20, *inputs.matrix)
    elif low is None:
        x = inputs.x()
    else:
        x = inputs.uniform(low + 0.02, (low + 8 if high is None else high) - 0.02, *inputs.matrix)
    return Arguments(x, **entry.sample_kwargs(inputs.device, x.dtype, x)[0])


def _make_binary(entry: Any, inputs: Inputs) -> Arguments:
    if not entry.supports_dtype(torch.float32, "cpu"):
        return Arguments(*(inputs.integers(32, *inputs.matrix) for _ in range(2)))
    x, y = inputs.x(), inputs.x()
    return Arguments(x, y, **entry.sample_kwargs(inputs.device, x.dtype, x)[0])


def _make_reduction(entry: Any, inputs: Inputs) -> Arguments:
    if entry.name.startswith("masked."):
        return Arguments(inputs.x(), dim=1, mask=inputs.mask(*inputs.matrix))
    return Arguments(inputs.x(), dim=1)


_BY_CLASS = {
    "UnaryUfuncInfo": _make_unary,
    "BinaryUfuncInfo": _make_binary,
    "ReductionOpInfo": _make_reduction,
}


def _find_maker(name: str, entry: Any) -> Maker | None:
    if name in ARGUMENTS:
        return ARGUMENTS[name]
    make = _BY_CLASS.get(type(entry).__name__)
    if name in IDLE or name.startswith(FOREIGN) or not make:
        return None
    return functools.partial(make, entry)


@functools.cache
def list_cases() -> dict[str, Case]:
    """The name of a case with a backward pass has a second word."""
    # This import takes seconds, which the workers can spend at the same time.
    from torch.testing._internal import common_methods_invocations as suite

    # Dynamo cannot trace the way in which `op_db` seeds a random op.
    vars(suite)["wrapper_set_seed"] = lambda op, *positional, **named: op(*positional, **named)
    cases = {}
    for entry in suite.op_db:
        name = ".".join(filter(None, [entry.name, entry.variant_test_name]))
        if make := _find_maker(name, entry):
            cases[name] = Case(entry.get_op(), make)
            if entry.supports_autograd:
                cases[f"{name} backward"] = Case(entry.get_op(), make, gradients=True)
    return cases
