"""Masks with one element for a block of scores.

An online kernel reads such a mask once for a tile. It skips the tiles in which
nothing is kept, and reads no finer mask where all is.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import torch

from frit.torch import _primitives as ops
from frit.torch._types import Shape, Size, same
from frit.torch._value import Value, expand, where

#: The side of a block, which is that of the largest tile.
_BLOCK = 128
#: With fewer keys, what can be skipped does not pay for a launch.
_FEWEST_KEYS = 4 * _BLOCK


def count_blocks(size: Size, block: Size) -> Size:
    return (size + block - 1) // block


@dataclass
class BlockMask:
    """Whether some score of each block is kept, and whether all are."""

    some: Value
    every: Value | None
    sides: Shape

    def _spread(self, x: Value, shape: Shape) -> Value:
        for axis, side in zip((2, 3), self.sides, strict=True):
            if not same(x.shape[axis], 1):
                x = ops.repeat(x, axis, side, shape[axis])
        return expand(x, shape)

    def keep(self, shape: Shape, fine: Value | None = None) -> Value:
        """The mask of all scores. In the blocks that are mixed, `fine` decides."""
        some = self._spread(self.some, shape)
        if fine is None:
            return some
        return some & (fine if self.every is None else self._spread(self.every, shape) | fine)

    def bias(self, shape: Shape, fine: Value) -> Value:
        """`fine`, which is not read in the blocks where it is all zeros."""
        return fine if self.every is None else where(self._spread(self.every, shape), 0, fine)


def _reduce_blocks(combiner: str, x: Value) -> Value:
    sides = [n if isinstance(n, int) and 0 < n < _BLOCK else _BLOCK for n in x.shape[2:]]
    down, across = map(count_blocks, x.shape[2:], sides)
    margins = {2: (0, down * sides[0] - x.shape[2]), 3: (0, across * sides[1] - x.shape[3])}
    x = ops.pad(x, margins, fill=combiner == "all")
    x = ops.reshape(x, [*x.shape[:2], down, sides[0], across, sides[1]])
    return ops.reduce(combiner, x, [3, 5])


def _is_likely_at_least(size: Size, least: int) -> bool:
    return bool((size.node.hint or 0 if isinstance(size, torch.SymInt) else size) >= least)


def summarize(mask: Value) -> BlockMask | None:
    """The blocks of a boolean or an additive mask that several heads share, if they will pay."""
    builder, whole = mask.builder, ops.reshape(mask, [*[1] * (4 - mask.rank), *mask.shape])
    if not same(whole.shape[1], 1) or not _is_likely_at_least(whole.shape[3], _FEWEST_KEYS):
        return None
    if mask.node not in builder.derived:
        is_bias = mask.dtype.is_floating_point
        some, every = (whole.ne(-math.inf), whole.eq(0)) if is_bias else (whole, whole)
        blocks = _reduce_blocks("any", some), _reduce_blocks("all", every)
        builder.derived[mask.node] = BlockMask(*blocks, (_BLOCK, _BLOCK))
    summary: BlockMask = builder.derived[mask.node]
    return summary


def mark_listed(lists: list[Sequence[Value]], across: Size) -> Value:
    """Which of `across` blocks some list has. A row's list is a length, and that many numbers."""
    hits = []
    for lengths, numbers in lists:
        shape = [*numbers.shape[:3], across, numbers.shape[3]]
        block, place = (ops.iota(numbers.builder, shape, axis, numbers.dtype) for axis in (3, 4))
        exists = place < ops.align(lengths.to(numbers.dtype), 0, 5)
        hits.append(exists & block.eq(ops.unsqueeze(numbers, 3)))
    return ops.reduce("any", ops.concat(hits, 4), [4])
