"""Makes a call a node of PyTorch's autograd, in reverse and forward mode and under `torch.func`.

The derivative of a call is a call of the function's derivative, which is such a
node too. So derivatives of any order follow.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

import torch
from torch import Tensor
from torch._functorch.utils import unwrap_dead_wrappers

from frit._tracking import is_tracked


class Derivative(NamedTuple):
    """`frit.vjp` with `gradients_only`, or `frit.jvp`, for the arguments at some positions."""

    is_reverse: bool
    wrt: tuple[int, ...]


class Differentiable(Protocol):
    def run(self, *arguments: Any) -> Sequence[Tensor]:
        """Computes new tensors, unseen by autograd."""

    def derive(self, derivative: Derivative) -> "Differentiable": ...


def apply(function: Differentiable, *arguments: Any) -> Sequence[Tensor]:
    run = _Call.apply if is_tracked(arguments) else _Call.forward
    results: Sequence[Tensor] = run(function, *arguments)
    return results


def _restore(ctx: Any) -> list[Any]:
    """The arguments of the call that `ctx` records."""
    # `torch.func.vjp` runs the backward pass after the end of the transform that wrapped them.
    tensors = iter(unwrap_dead_wrappers(ctx.saved_tensors))
    return [next(tensors) if each is None else each for each in ctx.others]


class _Call(torch.autograd.Function):
    """It saves only the arguments. The backward pass computes what else it needs again."""

    @staticmethod
    def forward(function: Differentiable, *arguments: Any) -> tuple[Tensor, ...]:
        return tuple(function.run(*arguments))

    @staticmethod
    def setup_context(ctx: Any, inputs: tuple[Any, ...], output: Sequence[Tensor]) -> None:
        ctx.function, *arguments = inputs
        ctx.others = [None if torch.is_tensor(each) else each for each in arguments]
        tensors = [each for each in arguments if torch.is_tensor(each)]
        ctx.save_for_backward(*tensors)
        ctx.save_for_forward(*tensors)
        ctx.results = [(each.shape, each.dtype, each.device) for each in output]
        ctx.mark_non_differentiable(*(each for each in output if not each.is_floating_point()))
        # Otherwise every argument would get a tangent, if only one of zeros.
        ctx.set_materialize_grads(False)

    @staticmethod
    def backward(ctx: Any, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        needed = ctx.needs_input_grad[1:]
        wrt = tuple(i for i, is_needed in enumerate(needed) if is_needed)
        cotangents = [
            torch.zeros(shape, dtype=dtype, device=device) if each is None else each
            for each, (shape, dtype, device) in zip(given, ctx.results, strict=True)
            if dtype.is_floating_point
        ]
        derived = ctx.function.derive(Derivative(True, wrt))
        gradients = iter(apply(derived, *_restore(ctx), *cotangents))
        return None, *(next(gradients) if is_needed else None for is_needed in needed)

    @staticmethod
    def jvp(ctx: Any, _: None, *given: Tensor | None) -> tuple[Tensor | None, ...]:
        wrt = tuple(i for i, each in enumerate(given) if each is not None)
        derived = ctx.function.derive(Derivative(False, wrt))
        tangents = iter(
            apply(derived, *_restore(ctx), *(given[i] for i in wrt))[len(ctx.results) :]
        )
        return tuple(next(tangents) if t.is_floating_point else None for _, t, _ in ctx.results)

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], function: Differentiable, *arguments: Any) -> Any:
        """Makes one call for each item of the batch."""

        def take(item: int) -> list[Any]:
            pairs = zip(arguments, axes[1:], strict=True)
            return [x if axis is None else x.select(axis, item) for x, axis in pairs]

        calls = [apply(function, *take(item)) for item in range(info.batch_size)]
        return tuple(map(torch.stack, zip(*calls, strict=True))), 0
