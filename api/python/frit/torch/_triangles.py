"""The positions of a triangle's elements. PyTorch's rules find them with 64 bits at any size."""

from typing import Any

import torch
from torch import Tensor

from frit.torch._types import guarded


def _locate_lower(rows: int, columns: int, offset: int, device: Any) -> Tensor:
    """Below the empty rows, each is one longer than the last, until they are full."""
    empty, shortest = min(max(-offset, 0), rows), min(columns, max(offset, 0) + 1)
    growing = min(rows - empty, columns - shortest + 1)
    is_small = guarded(rows * columns < 2**29) and guarded(max(rows, columns) < 2**20)
    whole, real = (torch.int32, torch.float32) if is_small else (torch.int64, torch.float64)
    wants_row = torch.arange(2, device=device).unsqueeze(1) == 0

    def count_to(end: int) -> Tensor:
        return torch.arange(end, dtype=whole, device=device).expand(2, -1)

    # The root of a quadratic, rounded, is the element's row or the next one.
    position, b = count_to(growing * shortest + growing * (growing - 1) // 2), shortest - 0.5
    row = ((position.to(real) * 2 + b * b).sqrt() - (b - 0.5)).to(whole)
    column = position - (row * (row + (2 * shortest - 1)) >> 1)
    row = torch.where(column < 0, row - 1, row)
    column = torch.where(column < 0, column + row + shortest, column)
    trapezoid = torch.where(wants_row, row + empty, column)

    position = count_to((rows - empty - growing) * columns)
    row = position.div(max(columns, 1), rounding_mode="trunc")
    rectangle = torch.where(wants_row, row + (empty + growing), position - row * columns)
    return torch.cat([trapezoid, rectangle], 1)


def tril_indices(
    rows: int, columns: int, offset: int = 0, *, dtype: Any = None, device: Any = None, **_: Any
) -> Tensor:
    return _locate_lower(rows, columns, offset, device).to(dtype or torch.int64)


def triu_indices(
    rows: int, columns: int, offset: int = 0, *, dtype: Any = None, device: Any = None, **_: Any
) -> Tensor:
    """Half a turn makes it a lower triangle."""
    lower = _locate_lower(rows, columns, columns - rows - offset, device).flip(1)
    last = torch.stack([lower.new_full([1], size - 1) for size in (rows, columns)])
    return (last - lower).to(dtype or torch.int64)
