"""Chooses the sizes that a program of run-time sizes is compiled for.

A variant plans for its hints, and is right for all sizes. Calls share one while each of their
sizes is near its hint. The same sizes always get the same variant, and so the same bits.
"""

import collections
import math
from collections.abc import Sequence
from typing import NamedTuple

#: A variant serves sizes up to this many times its hints, or down to that part of them.
_REACH = 8
#: A GPU reads vectors where sizes are multiples of this.
_VECTOR = 8
#: Sizes below this count as this.
_LEAST = 4
#: A call with no greater extent, and no more elements in a tensor, is quick in any variant.
_SMALL_EXTENT, _SMALL_TENSOR = 256, 1 << 16
#: The most variants with hints that fix the same sizes, and the most in all.
_MOST_ALIKE, _MOST = 5, 11


class Variant(NamedTuple):
    #: A likely value for each run-time extent. The general variant has none.
    hints: tuple[int, ...] = ()
    #: The values of those extents that are compiled as constants.
    fixed: tuple[int, ...] = ()


GENERAL = Variant()


def round_hints(sizes: Sequence[int]) -> tuple[int, ...]:
    """Rounds up to two significant bits, so that nearby sizes share an entry of the disk cache.

    Sizes that would become equal stay as they are, since their difference may be a size too.
    A size that allows no whole vectors gets a hint that allows none.
    """
    units = {size: 1 << max(size.bit_length() - 2, 0) for size in sizes}
    rounded = {size: -(-size // unit) * unit for size, unit in units.items()}
    counts = collections.Counter(rounded.values())
    hints = {
        size: size if counts[up] > 1 else up - 1 if size % _VECTOR and not up % _VECTOR else up
        for size, up in rounded.items()
    }
    return tuple(hints[size] for size in sizes)


def _measure_distance(variant: Variant, sizes: Sequence[int]) -> float:
    """The greatest factor between a size and its hint."""
    pairs = zip(sizes, variant.hints, strict=True)
    return max(max(size, hint) / max(min(size, hint), _LEAST) for size, hint in pairs)


class Variants:
    """The variants of one program. Calls must not overlap."""

    def __init__(self, axes: Sequence[Sequence[int]], fixed: Sequence[int] = ()) -> None:
        """`axes` are those of run-time extent, by tensor. `fixed` are positions among them all."""
        self._axes, self._fixed = axes, fixed
        self._made: list[Variant] = []

    def choose(self, shapes: Sequence[Sequence[int]]) -> Variant:
        open_shapes = [pair for pair in zip(shapes, self._axes, strict=True) if pair[1]]
        sizes = [shape[axis] for shape, axes in open_shapes for axis in axes]
        if not sizes:
            return GENERAL
        fixed = tuple(sizes[i] for i in self._fixed)
        alike = [each for each in self._made if each.fixed == fixed]
        is_small = max(sizes) <= _SMALL_EXTENT and all(
            math.prod(shape) <= _SMALL_TENSOR for shape, _ in open_shapes
        )
        for each in alike:
            if is_small or _measure_distance(each, sizes) <= _REACH:
                return each
        if len(alike) < _MOST_ALIKE and len(self._made) < _MOST:
            hints = list(round_hints(sizes))
            for i in self._fixed:
                hints[i] = sizes[i]
            self._made.append(Variant(tuple(hints), fixed))
            return self._made[-1]
        # To lose a fixed size costs more than poor hints do.
        if fixed and alike:
            return min(alike, key=lambda each: _measure_distance(each, sizes))
        return GENERAL

    def list_hints(self, variant: Variant) -> list[tuple[list[int], list[int]]]:
        """For each tensor, its hints and its fixed axes."""
        hints = enumerate(variant.hints)
        own = [
            [(axis, *each) for axis, each in zip(axes, hints, strict=False)] for axes in self._axes
        ]
        return [
            ([hint for _, _, hint in each], [axis for axis, i, _ in each if i in self._fixed])
            for each in own
        ]
