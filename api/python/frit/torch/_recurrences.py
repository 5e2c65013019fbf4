"""The selective scan and the gated delta rule, as functions of PyTorch's tensors.

Each is an op that lowers to its namesake in the `fused` dialect. Its gradient is
a second op, which lowers to what `frit.vjp` makes of the first. That needs only
the inputs, so autograd saves nothing else.
"""

import functools
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from frit._errors import ArgumentError
from frit.torch._ir.builder import Parameter
from frit.torch._ir.gradients import spell_gradients
from frit.torch._ir.types import spell_type
from frit.torch._options import Options
from frit.torch._program import Program

#: The axes of each operand, of the state, and of the output. B and S vary without a new compile.
_AXES = {
    "selective_scan": dict(x="BSC", delta="BSC", a="CN", b="BSN", c="BSN", state="BCN", y="BSC"),
    "gated_delta_net": dict(
        q="BSHN", k="BSHN", v="BSHV", g="BSH", beta="BSH", state="BHNV", y="BSHV"
    ),
}


def _measure(name: str, operands: Sequence[Tensor | None]) -> dict[str, Any]:
    """The extent of each axis, on which the operands must agree."""
    sizes: dict[str, Any] = {}
    for (label, axes), tensor in zip(_AXES[name].items(), operands, strict=False):
        if tensor is None:
            continue
        if not tensor.is_floating_point():
            raise ArgumentError(f"{name}: expected floats in '{label}', found {tensor.dtype}")
        expected = [sizes.get(axis, axis) for axis in axes]
        if tensor.ndim != len(axes) or any(
            sizes.setdefault(axis, size) != size
            for axis, size in zip(axes, tensor.shape, strict=False)
        ):
            shape = ", ".join(map(str, expected))
            raise ArgumentError(
                f"{name}: expected '{label}' of shape [{shape}], found {list(tensor.shape)}"
            )
    return sizes


def _get_state_type(dtypes: Sequence[torch.dtype]) -> torch.dtype:
    return torch.float64 if torch.float64 in dtypes else torch.float32


def _infer(name: str, *operands: Any) -> tuple[Tensor, Tensor]:
    sizes, first = _measure(name, operands), operands[0]
    wide = _get_state_type([each.dtype for each in operands if each is not None])
    y, state = ([sizes[axis] for axis in _AXES[name][label]] for label in ("y", "state"))
    return first.new_empty(y), first.new_empty(state, dtype=wide)


def _infer_gradients(*operands: Any) -> list[Tensor]:
    return [each.new_empty(each.shape) for each in operands[:-2] if each is not None]


def spell_op(name: str, operands: Sequence[Parameter], results: Sequence[str]) -> str:
    """The `fused` op, whose sixth operand, if there is one, is the state."""
    names = ", ".join(each.name for each in operands[:5])
    names += "".join(f" state {each.name}" for each in operands[5:])
    types = ", ".join(each.type for each in operands)
    return f"fused.{name} {names} : ({types}) -> ({', '.join(results)})"


@functools.lru_cache(maxsize=256)
def _get_program(
    name: str,
    dtypes: tuple[torch.dtype, ...],
    fixed: tuple[tuple[str, int], ...],
    device: torch.device,
    is_backward: bool,
) -> Program:
    def describe(value: str, label: str, dtype: torch.dtype, is_argument: bool) -> Parameter:
        shape = [dict(fixed).get(axis) for axis in _AXES[name][label]]
        strides = (*[None] * (len(shape) - 1), 1) if is_argument else None
        return Parameter(value, spell_type(dtype, shape), dtype, strides)

    pairs = list(zip(_AXES[name], dtypes, strict=False))
    arguments = [describe(f"%{label}", label, dtype, True) for label, dtype in pairs]
    results = [
        describe("%y", "y", dtypes[0], is_backward),
        describe("%final", "state", _get_state_type(dtypes), is_backward),
    ]
    if not is_backward:
        body = f"  %y, %final = {spell_op(name, arguments, [each.type for each in results])}"
        return Program(arguments, body, results, device, Options())
    lines, names = spell_gradients(functools.partial(spell_op, name), arguments, results, "%d_")
    gradients = [describe(value, *pair, False) for value, pair in zip(names, pairs, strict=True)]
    return Program(arguments + results, "\n".join(lines), gradients, device, Options())


def _run(name: str, *given: Any) -> Sequence[Tensor]:
    """Serves a call from outside `torch.compile`: of the gradient, if it has cotangents."""
    operands, cotangents = given[:6], given[6:]
    tensors = [each for each in operands if each is not None]
    fixed = tuple(item for item in _measure(name, operands).items() if item[0] not in "BS")
    dtypes = tuple(each.dtype for each in tensors)
    program = _get_program(name, dtypes, fixed, tensors[0].device, bool(cotangents))
    results = program(*tensors, *cotangents)
    return list(results) if cotangents else tuple(results)


def _save(ctx: Any, inputs: Sequence[Tensor | None], output: object) -> None:
    ctx.save_for_backward(*inputs)


def _pull_back(name: str, ctx: Any, *cotangents: Tensor) -> tuple[Tensor | None, ...]:
    gradients = getattr(torch.ops.frit, f"{name}_backward")(*ctx.saved_tensors, *cotangents)
    return (*gradients, None)[:6]


def _refuse_again(name: str, *_: object) -> None:
    raise NotImplementedError(f"frit.torch.{name} has no second derivative")


def _define(name: str) -> None:
    operands = ", ".join(f"Tensor {label}" for label in list(_AXES[name])[:5]) + ", Tensor? state"
    forward, backward = f"frit::{name}", f"frit::{name}_backward"
    torch.library.define(forward, f"({operands}) -> (Tensor, Tensor)")
    torch.library.define(backward, f"({operands}, Tensor grad_y, Tensor grad_state) -> Tensor[]")
    for op in (forward, backward):
        torch.library.impl(op, ("cpu", "cuda"), functools.partial(_run, name))
    torch.library.register_fake(forward, functools.partial(_infer, name))
    torch.library.register_fake(backward, _infer_gradients)
    pull_back = functools.partial(_pull_back, name)
    torch.library.register_autograd(forward, pull_back, setup_context=_save)
    torch.library.register_autograd(backward, functools.partial(_refuse_again, name))


for _name in _AXES:
    _define(_name)


def selective_scan(
    x: Tensor,
    delta: Tensor,
    a: Tensor,
    b: Tensor,
    c: Tensor,
    *,
    state: Tensor | None = None,
    return_state: bool = False,
) -> Any:
    """Mamba's recurrence: h ← exp(delta·a)·h + delta·b·x, and y = Σₙ c·h.

    `x` and `delta` are [B, S, C], `a` is [C, N], and `b` and `c` are [B, S, N].
    h is [B, C, N], and starts from `state` or from zero. Returns y, or (y, h) if
    `state` is given or `return_state` is set.
    """
    results = torch.ops.frit.selective_scan(x, delta, a, b, c, state)
    return results if return_state or state is not None else results[0]


def gated_delta_net(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    g: Tensor,
    beta: Tensor,
    *,
    state: Tensor | None = None,
    return_state: bool = False,
) -> Any:
    """The gated delta rule: M ← exp(g)·M, then M ← M + beta·k·(v − kᵀM)ᵀ, and y = qᵀM / √N.

    `q` and `k` are [B, S, H, N], `v` is [B, S, H, V], and `g` and `beta` are [B, S, H].
    M is [B, H, N, V], and starts from `state` or from zero. Returns y, or (y, M) if
    `state` is given or `return_state` is set.
    """
    results = torch.ops.frit.gated_delta_net(q, k, v, g, beta, state)
    return results if return_state or state is not None else results[0]
