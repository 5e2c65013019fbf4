"""`grid_sample`, which spreads NaN and infinities only as eager does."""

import functools
import itertools
import math
from typing import NamedTuple

import torch
from torch import Tensor

from frit.torch._types import Size, known, widen

_LINEAR, _NEAREST, _CUBIC = range(3)
_ZEROS, _BORDER, _REFLECTION = range(3)
#: The parameter of Keys's cubic kernel, as PyTorch chooses it.
_KEYS = -0.75


class _Tap(NamedTuple):
    """For each sample, one of the positions that it reads along one axis."""

    position: Tensor
    weight: Tensor | float


def _bound(x: Tensor, size: Size, padding: int, aligned: bool) -> Tensor:
    if padding == _REFLECTION:
        edge, period = (0, torch.sym_max(2 * size - 2, 1)) if aligned else (-0.5, 2 * size)
        phase = (x - edge).abs().fmod(period)
        x = torch.minimum(phase, period - phase) + edge
    return x if padding == _ZEROS else x.clamp(0, size - 1)


def _weigh_cubic(distance: Tensor, is_near: bool) -> Tensor:
    if is_near:
        return ((_KEYS + 2) * distance - (_KEYS + 3)) * distance * distance + 1
    return ((_KEYS * distance - 5 * _KEYS) * distance + 8 * _KEYS) * distance - 4 * _KEYS


def _find_taps(x: Tensor, size: Size, mode: int, padding: int, aligned: bool) -> list[_Tap]:
    x = (x + 1) / 2 * (size - 1) if aligned else ((x + 1) * size - 1) / 2
    if mode == _CUBIC:
        low = x.floor()
        return [
            _Tap(
                _bound(low + i, size, padding, aligned),
                _weigh_cubic((x - low - i).abs(), is_near=i in (0, 1)),
            )
            for i in range(-1, 3)
        ]
    x = _bound(x, size, padding, aligned)
    if mode == _NEAREST:
        return [_Tap(x.round(), 1)]
    low = x.floor()
    return [_Tap(low, low + 1 - x), _Tap(low + 1, x - low)]


def sample_grid(image: Tensor, grid: Tensor, mode: int, padding: int, aligned: bool) -> Tensor:
    """The image is [N, C, *extents]. The grid's last axis lists coordinates, innermost first."""
    wide, extents = widen(image.dtype), image.shape[2:]
    pixels, points = image.to(wide).flatten(2), grid.to(wide).flatten(1, -2).unsqueeze(1)
    axes = [
        _find_taps(points[..., -1 - axis], size, mode, padding, aligned)
        for axis, size in enumerate(extents)
    ]
    index_type = torch.int32 if known(pixels.shape[2] < 2**31) else torch.int64

    def read(taps: tuple[_Tap, ...]) -> Tensor:
        index = torch.zeros_like(points[..., 0], dtype=index_type)
        inside = torch.ones_like(index, dtype=torch.bool)
        for (position, _), size in zip(taps, extents, strict=True):
            inside = (position >= 0) & (position < size) & inside
            index = index * size + position.to(index_type)
        # Each channel reads the index again, so it is small, and -1 there stands for the mask.
        index = index.where(inside, -1).expand(-1, image.shape[1], -1)
        values, inside = pixels.gather(2, index.clamp_min(0).long()), index >= 0
        weight = math.prod(tap.weight for tap in taps)
        # A pixel outside the image is left out, since 0 times whatever was read may be NaN.
        # Only eager's kernel for planes on the CPU lets a NaN coordinate through, by its weight.
        if image.is_cpu and len(extents) == 2:
            return torch.where(inside, values, 0) * weight
        return torch.where(inside, values * weight, 0)

    total = functools.reduce(torch.add, map(read, itertools.product(*axes)))
    return total.view(*image.shape[:2], *grid.shape[1:-1]).to(image.dtype)
