"""The table of lowerings, and what they all share.

A lowering takes a Result and then the op's arguments, in the order of its schema.
Tensors come as Values, and run-time sizes as SymInts. It returns a Value for each
result, or raises UnsupportedError with the reason.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import torch
from torch import fx

from frit._errors import ArgumentError
from frit.torch import _primitives as ops
from frit.torch._builder import Builder
from frit.torch._errors import UnsupportedError
from frit.torch._types import HALVES, Shape, Size, guarded, settle
from frit.torch._value import Operand, Value

Lowering = TypeVar("Lowering", bound=Callable[..., Any])
LOWERINGS: dict[Any, Callable[..., Any]] = {}


class Result:
    """What tracing says an op gives: a tensor's shape and type, or several such."""

    def __init__(self, builder: Builder, example: Any, node: fx.Node | None = None) -> None:
        self.builder = builder
        self.example = example
        #: The op in its graph, for the few lowerings that depend on where operands lie in memory.
        self.node = node
        self.is_tensor = isinstance(example, torch.Tensor)

    def __getitem__(self, position: int) -> "Result":
        return Result(self.builder, self.example[position])

    @property
    def shape(self) -> list[Size]:
        return [settle(size) for size in self.example.shape]

    @property
    def dtype(self) -> torch.dtype:
        dtype: torch.dtype = self.example.dtype
        return dtype

    @property
    def is_coarse(self) -> bool:
        """Whether it is rounded to 16 bits, so that cheaper functions will do.

        So is the last step of an op on 16 bits that PyTorch has decomposed into steps on f32.
        """
        if self.dtype != torch.float32 or self.node is None or len(self.node.users) != 1:
            return self.dtype in HALVES
        (user,) = self.node.users
        is_cast = user.target is torch.ops.aten._to_copy.default
        wholes = {str(each.meta.get("original_aten")) for each in (self.node, user)}
        is_step = len(wholes) == 1 and wholes.isdisjoint({"None", str(user.target)})
        return is_cast and is_step and user.kwargs.get("dtype") in HALVES

    def full(self, fill: Operand) -> Value:
        return ops.full(self.builder, self.shape, fill, self.dtype)

    def conform(self, value: Any) -> Any:
        """Rounds to the traced type, and adds or drops axes of extent 1."""
        if self.example is None or value is None:
            return None
        if self.is_tensor:
            return ops.reshape(value.to(self.dtype), self.shape)
        return [self[position].conform(each) for position, each in enumerate(value)]


def lowers(names: str) -> Callable[[Lowering], Lowering]:
    """Registers a lowering for ops like `add.Tensor`, `prims::iota`, or all overloads of `abs`."""

    def register(lowering: Lowering) -> Lowering:
        for name in names.split():
            namespace, _, name = name.rpartition("::")
            base, _, chosen = name.partition(".")
            packet = getattr(getattr(torch.ops, namespace or "aten"), base)
            for overload in [chosen] if chosen else packet.overloads():
                op = getattr(packet, overload)
                if chosen or _is_functional(op):
                    LOWERINGS[op] = lowering
        return lowering

    return register


def _is_functional(op: Any) -> bool:
    """Leaves out the overloads with `out=`, and TorchScript's on numbers and lists."""
    return not op._schema.is_mutable and torch._C._dispatch_has_kernel(op.name())


def wrap(axis: int, x: Value) -> int:
    """An axis of `x`, which may have been counted from the end."""
    return axis % max(x.rank, 1)


def wrap_all(axes: int | Sequence[int] | None, x: Value) -> list[int]:
    """The axes that a reduction names. None and the empty list mean all."""
    if isinstance(axes, int):
        axes = [axes]
    return sorted(wrap(axis, x) for axis in axes) if axes and x.rank else list(range(x.rank))


def per_axis(setting: Shape, rank: int) -> Shape:
    """A setting for each of `rank` axes. A single number serves them all."""
    return [*setting] * rank if len(setting) == 1 else setting


def require_shape(out: Result, x: Value, shape: Shape, role: str) -> None:
    """Refuses what eager refuses, for ops whose shapes PyTorch does not check as it traces."""
    if x.rank != len(shape) or any(guarded(a != b) for a, b in zip(x.shape, shape, strict=True)):
        found = f"expected {role} of shape {list(shape)}, found {x.shape}"
        raise ArgumentError(f"{out.builder.location}: {found}")


def is_number(operand: Operand, number: float) -> bool:
    return isinstance(operand, int | float) and operand == number


def require_constant(number: Operand) -> float:
    if not isinstance(number, int | float):
        raise UnsupportedError("a setting of it is known only at run time")
    return float(number)
