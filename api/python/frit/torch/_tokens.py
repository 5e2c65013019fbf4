"""Draws a language model's next token, in ops that compile into the model's own program."""

import math

import torch
from torch import Tensor

from frit._errors import ArgumentError
from frit.torch._checks import check_range


def sample(
    logits: Tensor,
    temperature: float | Tensor = 1.0,
    top_k: int | None = None,
    top_p: float | Tensor | None = None,
) -> Tensor:
    """Draws an index into the last axis of `logits`. The result lacks that axis.

    The logits are divided by `temperature`; at 0 the first of the greatest wins. Of the `top_k`
    greatest, the fewest are kept whose probabilities add up to `top_p`, and at least one. As
    tensors, `temperature` and `top_p` broadcast to the result, and change with no new compile.
    """
    if logits.dim() == 0 or logits.shape[-1] == 0:
        raise ArgumentError(f"expected logits of at least one token, found {list(logits.shape)}")
    rows = logits.shape[:-1]
    temperature = _per_row(temperature, rows, math.inf, "a temperature of 0 or more")
    top_p = None if top_p is None else _per_row(top_p, rows, 1, "a top_p from 0 to 1")
    if top_k is not None and (isinstance(top_k, Tensor | float) or top_k < 1):
        raise ArgumentError(f"expected a top_k that is an integer of 1 or more, found {top_k}")
    if not isinstance(temperature, Tensor) and temperature == 0:
        return logits.argmax(-1)

    scores, tokens = logits.to(torch.promote_types(logits.dtype, torch.float32)), None
    if top_k is not None:
        scores, tokens = scores.topk(min(top_k, scores.shape[-1]))
    elif top_p is not None:
        scores, tokens = scores.sort(descending=True, stable=True)
    # The greatest stays 0 at any temperature, so nothing overflows.
    scores = scores - scores.amax(-1, keepdim=True)
    weights = torch.where(scores == 0, 0, scores / temperature).softmax(-1)
    if top_p is not None:
        before = torch.nn.functional.pad(weights.cumsum(-1)[..., :-1], (1, 0), value=-1)
        weights = weights.where((before < top_p) | (top_p >= 1), 0)
    drawn = weights.reshape(-1, weights.shape[-1]).multinomial(1).view(*weights.shape[:-1], 1)
    if isinstance(temperature, Tensor):
        drawn = drawn.where(temperature != 0, scores.argmax(-1, keepdim=True))
    return (drawn if tokens is None else tokens.gather(-1, drawn)).squeeze(-1)


def _per_row(
    setting: float | Tensor, rows: torch.Size, most: float, expected: str
) -> float | Tensor:
    """Checks a setting, and gives a tensor of them an axis for the tokens."""
    if not isinstance(setting, Tensor):
        if not 0 <= setting <= most:
            raise ArgumentError(f"expected {expected}, found {setting}")
        return setting
    sizes = zip(reversed(setting.shape), reversed(rows), strict=False)
    if setting.dim() > len(rows) or any(size != 1 and size != row for size, row in sizes):
        raise ArgumentError(
            f"expected {expected} that broadcasts to {list(rows)}, found {list(setting.shape)}"
        )
    return check_range(setting.detach(), most, expected).unsqueeze(-1)
