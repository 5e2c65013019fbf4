"""The selective scan and the gated delta rule, as functions of PyTorch's tensors.

Each is an op that lowers to its namesake in the `fused` dialect. Where a gradient
is wanted, it is written with PyTorch's `scan` instead, which autograd knows. Its
steps copy their state, since `scan` refuses to both carry a tensor and save it.
"""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.scan import scan

from frit._errors import ArgumentError
from frit.torch._ir.builder import Parameter
from frit.torch._ir.types import spell_type
from frit.torch._options import Options
from frit.torch._program import Program

# PyTorch 2.11 leaves this logger at DEBUG, and so prints each step of a `scan` that has a gradient.
logging.getLogger("torch._higher_order_ops.partitioner").setLevel(logging.NOTSET)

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


@functools.lru_cache(maxsize=256)
def _get_program(
    name: str,
    dtypes: tuple[torch.dtype, ...],
    fixed: tuple[tuple[str, int], ...],
    device: torch.device,
) -> Program:
    def describe(value: str, label: str, dtype: torch.dtype, is_argument: bool) -> Parameter:
        shape = [dict(fixed).get(axis) for axis in _AXES[name][label]]
        strides = (*[None] * (len(shape) - 1), 1) if is_argument else None
        return Parameter(value, spell_type(dtype, shape), dtype, strides)

    pairs = zip(_AXES[name], dtypes, strict=False)
    arguments = [describe(f"%{label}", label, dtype, True) for label, dtype in pairs]
    results = [
        describe("%y", "y", dtypes[0], False),
        describe("%final", "state", _get_state_type(dtypes), False),
    ]
    operands = ", ".join(each.name for each in arguments[:5]) + " state %state" * (len(dtypes) > 5)
    types = [", ".join(each.type for each in side) for side in (arguments, results)]
    body = f"  %y, %final = fused.{name} {operands} : ({types[0]}) -> ({types[1]})"
    return Program(arguments, body, results, device, Options())


def _run(name: str, *operands: Any) -> tuple[Tensor, ...]:
    """Serves a call from outside `torch.compile`."""
    tensors = [each for each in operands if each is not None]
    fixed = tuple(item for item in _measure(name, operands).items() if item[0] not in "BS")
    dtypes = tuple(each.dtype for each in tensors)
    return tuple(_get_program(name, dtypes, fixed, tensors[0].device)(*tensors))


for _name, _axes in _AXES.items():
    _operands = ", ".join(f"Tensor {label}" for label in list(_axes)[:5])
    torch.library.define(f"frit::{_name}", f"({_operands}, Tensor? state) -> (Tensor, Tensor)")
    torch.library.impl(f"frit::{_name}", ("cpu", "cuda"), functools.partial(_run, _name))
    torch.library.register_fake(f"frit::{_name}", functools.partial(_infer, _name))


def _needs_grad(operands: Sequence[Tensor | None]) -> bool:
    return torch.is_grad_enabled() and any(x is not None and x.requires_grad for x in operands)


def _differentiable(
    name: str, make_step: Callable[..., Any], operands: Sequence[Any]
) -> tuple[Tensor, Tensor]:
    y, zero = _infer(name, *operands)
    *inputs, state = (torch.zeros_like(zero) if x is None else x.to(zero.dtype) for x in operands)
    # Unless the first state needs a gradient, PyTorch 2.11 passes none from step to step.
    state = state + sum(x[:0].sum() for x in inputs)
    step, sequences = make_step(*inputs)
    state, outputs = scan(step, state.contiguous(), [x.movedim(1, 0) for x in sequences])
    return outputs.movedim(0, 1).to(y.dtype).contiguous(), state


def _make_selective_step(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Any:
    def step(state: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        x, delta, b, c = now
        state = (delta[..., None] * a).exp() * state + (delta * x)[..., None] * b[:, None]
        return state.clone(), (state * c[:, None]).sum(-1)

    return step, (x, delta, b, c)


def _make_delta_step(*sequences: Tensor) -> Any:
    def step(state: Tensor, now: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
        q, k, v, g, beta = now
        state = state * g.exp()[..., None, None]
        error = (v - (k[..., None] * state).sum(-2)) * beta[..., None]
        state = state + k[..., None] * error[..., None, :]
        return state.clone(), (q[..., None] * state).sum(-2)

    q, *rest = sequences
    return step, (q * q.shape[-1] ** -0.5, *rest)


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
    operands = (x, delta, a, b, c, state)
    if _needs_grad(operands):
        results = _differentiable("selective_scan", _make_selective_step, operands)
    else:
        results = torch.ops.frit.selective_scan(*operands)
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
    operands = (q, k, v, g, beta, state)
    if _needs_grad(operands):
        results = _differentiable("gated_delta_net", _make_delta_step, operands)
    else:
        results = torch.ops.frit.gated_delta_net(*operands)
    return results if return_state or state is not None else results[0]
