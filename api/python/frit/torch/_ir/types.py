"""Element types and sizes, and how MLIR spells them."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np
import torch
from torch.fx.experimental.symbolic_shapes import guard_or_false, statically_known_true

from frit.torch._errors import UnsupportedError

#: An int or a torch.SymInt. Taking the truth of a comparison of SymInts adds a guard to the
#: graph, or fails on a size from data. So conditions go through `known`, `same` and `guarded`.
Size: TypeAlias = Any
Shape: TypeAlias = Sequence[Size]

ELEMENTS = {
    torch.bool: "i1",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
    **{
        getattr(torch, f"{sign}int{bits}"): f"i{bits}"
        for sign in ("", "u")
        for bits in (8, 16, 32, 64)
    },
}
HALVES = (torch.float16, torch.bfloat16)


def known(condition: Any) -> bool:
    """Whether a condition on sizes is proved for every call."""
    return condition if isinstance(condition, bool) else statically_known_true(condition)


def same(a: Size, b: Size) -> bool:
    return known(a == b)


def guarded(condition: Any) -> bool:
    """The answer for the traced sizes. A call that would get the other answer is traced anew.

    A condition that depends on data is false unless it is proved.
    """
    return known(condition) or guard_or_false(condition)


def settle(size: Size) -> Size:
    """The size as an int, if it is the same in every call."""
    if isinstance(size, torch.SymInt) and size.node.expr.is_number:
        return int(size.node.expr)
    return size


def widen(dtype: torch.dtype) -> torch.dtype:
    """The type that PyTorch computes in, for elements of type `dtype`."""
    return torch.float32 if dtype in HALVES else dtype


def get_bits(dtype: torch.dtype) -> int:
    return 1 if dtype == torch.bool else 8 * dtype.itemsize


def spell_type(dtype: torch.dtype, shape: Shape | None = None) -> str:
    if dtype not in ELEMENTS:
        raise UnsupportedError(f"Frit has no elements of type {dtype}")
    if shape is None:
        return ELEMENTS[dtype]
    extents = "".join(f"{size}x" if isinstance(size, int) else "?x" for size in shape)
    return f"tensor<{extents}{ELEMENTS[dtype]}>"


def spell_number(number: float, dtype: torch.dtype) -> str:
    """The number as PyTorch converts it, with its type. Floats go by their bits."""
    if dtype == torch.bool:
        return "true" if number else "false"
    if not dtype.is_floating_point:
        half = 1 << (get_bits(dtype) - 1)
        return f"{(int(number) + half) % (2 * half) - half} : {spell_type(dtype)}"
    with np.errstate(over="ignore"):
        if dtype == torch.float64:
            bits = int(np.float64(number).view(np.uint64))
        elif dtype == torch.float16:
            bits = int(np.float16(np.float32(number)).view(np.uint16))
        else:
            bits = int(np.float32(number).view(np.uint32))
    if dtype == torch.bfloat16:
        bits = (bits + 0x7FFF + (bits >> 16 & 1)) >> 16
    return f"0x{bits:X} : {spell_type(dtype)}"
