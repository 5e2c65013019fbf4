"""The selective scan and the gated delta rule, as functions of PyTorch's tensors.

Each is an op that lowers to its namesake in the `fused` dialect. Given steps of
differentiation, the same op lowers to what `frit.ops.vjp` and `jvp` make of that.
A derivative needs only the inputs, so autograd saves nothing else.
"""

import functools
import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from frit import ops
from frit._autograd import Derivative, apply
from frit._errors import ArgumentError
from frit._graph import Node
from frit.torch._builder import Builder, Parameter
from frit.torch._options import Options
from frit.torch._program import Program

#: The axes of each operand, of the state, and of the output. B and S vary without a new compile.
_AXES = {
    "selective_scan": dict(x="BSC", delta="BSC", a="CN", b="BSN", c="BSN", state="BCN", y="BSC"),
    "gated_delta_net": dict(
        q="BSHN", k="BSHN", v="BSHV", g="BSH", beta="BSH", state="BHNV", y="BSHV"
    ),
}
#: A tensor's element type, and the letters of its axes.
_Kind = tuple[torch.dtype, str]


def _measure(name: str, operands: Sequence[Any]) -> dict[str, Any]:
    """The extent of each axis, on which the operands must agree."""
    sizes: dict[str, Any] = {}
    for (label, axes), tensor in zip(_AXES[name].items(), operands, strict=False):
        if not tensor.dtype.is_floating_point:
            raise ArgumentError(f"{name}: expected floats in '{label}', found {tensor.dtype}")
        expected = [sizes.get(axis, axis) for axis in axes]
        if len(tensor.shape) != len(axes) or any(
            sizes.setdefault(axis, size) != size
            for axis, size in zip(axes, tensor.shape, strict=False)
        ):
            shape = ", ".join(map(str, expected))
            raise ArgumentError(
                f"{name}: expected '{label}' of shape [{shape}], found {list(tensor.shape)}"
            )
    return sizes


def _spell_steps(steps: Sequence[Derivative]) -> str:
    return json.dumps(steps) if steps else ""


def parse_steps(text: str) -> list[Derivative]:
    return [Derivative(is_reverse, tuple(wrt)) for is_reverse, wrt in json.loads(text or "[]")]


def _get_signature(
    name: str, dtypes: Sequence[torch.dtype], steps: Sequence[Derivative]
) -> tuple[list[_Kind], list[_Kind]]:
    """The arguments and the results of a derivative, for operands of these types."""
    axes, wide = _AXES[name], torch.float64 if torch.float64 in dtypes else torch.float32
    arguments = list(zip(dtypes, axes.values(), strict=False))
    results = [(dtypes[0], axes["y"]), (wide, axes["state"])]
    for is_reverse, wrt in steps:
        chosen = [arguments[i] for i in wrt]
        arguments += results if is_reverse else chosen
        results = chosen if is_reverse else results * 2
    return arguments, results


def _infer(name: str, operands: list[Tensor], seeds: list[Tensor], steps: str) -> list[Tensor]:
    sizes = _measure(name, operands)
    _, results = _get_signature(name, [each.dtype for each in operands], parse_steps(steps))
    return [operands[0].new_empty([sizes[x] for x in axes], dtype=dtype) for dtype, axes in results]


def add_recurrence(
    name: str, count: int, steps: Sequence[Derivative], arguments: Sequence[Node]
) -> list[Node]:
    """The fused op on the first `count` arguments, or a derivative, whose seeds are the rest."""
    if not steps:
        return arguments[0].graph.apply(name, *arguments)
    *earlier, (is_reverse, wrt) = steps
    inner_count = len(_get_signature(name, [torch.float32] * count, earlier)[0])

    def inner(*primals: Node) -> list[Node]:
        chosen = dict(zip(wrt, primals, strict=True))
        given = [chosen.get(i, each) for i, each in enumerate(arguments[:inner_count])]
        return add_recurrence(name, count, earlier, given)

    differentiate = ops.vjp if is_reverse else ops.jvp
    return differentiate(inner, [arguments[i] for i in wrt], arguments[inner_count:])


@functools.lru_cache(maxsize=256)
def _get_program(
    name: str,
    dtypes: tuple[torch.dtype, ...],
    fixed: tuple[tuple[str, int], ...],
    device: torch.device,
    steps: str,
) -> Program:
    builder, derivatives = Builder(), parse_steps(steps)
    builder.location = f"frit.{name}"
    arguments = []
    for dtype, axes in _get_signature(name, dtypes, derivatives)[0]:
        shape, strides = [dict(fixed).get(axis) for axis in axes], (*[None] * (len(axes) - 1), 1)
        arguments.append(builder.add_tensor(None, dtype, shape, strides))
    results = add_recurrence(name, len(dtypes), derivatives, arguments)
    return Program(builder, [*map(Parameter, results)], device, Options())


def _run(name: str, operands: list[Tensor], seeds: list[Tensor], steps: str) -> list[Tensor]:
    """Serves a call from outside `torch.compile`."""
    fixed = tuple(item for item in _measure(name, operands).items() if item[0] not in "BS")
    dtypes = tuple(each.dtype for each in operands)
    return list(_get_program(name, dtypes, fixed, operands[0].device, steps)(*operands, *seeds))


@dataclass(frozen=True)
class _Recurrence:
    """A recurrence of `count` operands, or a derivative of it, as autograd calls it."""

    name: str
    count: int
    steps: tuple[Derivative, ...] = ()

    def run(self, *arguments: Tensor) -> Any:
        operands, seeds = arguments[: self.count], arguments[self.count :]
        with torch._C._AutoDispatchBelowAutograd():
            return getattr(torch.ops.frit, self.name)(operands, seeds, _spell_steps(self.steps))

    def derive(self, derivative: Derivative) -> "_Recurrence":
        return _Recurrence(self.name, self.count, (*self.steps, derivative))


def _record(name: str, operands: list[Tensor], seeds: list[Tensor], steps: str) -> list[Tensor]:
    """Serves autograd where the op itself is called, as in an exported program."""
    function = _Recurrence(name, len(operands), tuple(parse_steps(steps)))
    return list(apply(function, *operands, *seeds))


for _name in _AXES:
    _op = f"frit::{_name}"
    torch.library.define(_op, "(Tensor[] operands, Tensor[] seeds, str steps) -> Tensor[]")
    torch.library.impl(_op, ("cpu", "cuda"), functools.partial(_run, _name))
    torch.library.impl(_op, "Autograd", functools.partial(_record, _name))
    torch.library.register_fake(_op, functools.partial(_infer, _name))


# Dynamo would break the graph at an autograd function that has a rule for forward mode.
@torch.compiler.allow_in_graph  # type: ignore[untyped-decorator]
def _recur(name: str, *operands: Tensor | None) -> Sequence[Tensor]:
    tensors = operands[:-1] if operands[-1] is None else operands
    return apply(_Recurrence(name, len(tensors)), *tensors)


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
    results = _recur("selective_scan", x, delta, a, b, c, state)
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
    results = _recur("gated_delta_net", q, k, v, g, beta, state)
    return results if return_state or state is not None else results[0]
