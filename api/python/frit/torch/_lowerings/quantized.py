"""Products of quantised factors, as views and maps around a contraction."""

import math
from typing import Any

import torch

from frit._errors import ArgumentError
from frit.torch import _primitives as ops
from frit.torch._errors import UnsupportedError
from frit.torch._lowerings.registry import Result, lowers, require_constant, require_shape
from frit.torch._types import FLOAT8, Size, guarded
from frit.torch._value import Value, apply, call, maximum, minimum

#: The side of the blocks that share a scale in `_scaled_mm`.
_BLOCK = 128
#: Of `torch.nn.functional.ScalingType`: tensor-wise and row-wise.
_PLAIN_RECIPES = {0, 1}
#: `_convert_weight_to_int4pack_for_cpu` packs blocks of as many rows as four vectors have floats.
_CPU_BLOCKS = {"AVX512": 64, "AVX2": 32}


def _scale_blocks(out: Result, x: Value, scale: Value, role: str) -> Value:
    """On each axis, `scale` has an element for each one of `x`, or for each block."""
    for axis, size in enumerate(x.shape):
        if guarded(scale.shape[axis] != size) and guarded(scale.shape[axis] * _BLOCK >= size):
            scale = ops.repeat(scale, axis, _BLOCK, size)
    require_shape(out, scale, x.shape, f"{role} that covers a factor")
    dtype = torch.bfloat16 if out.dtype == torch.bfloat16 else torch.float32
    return apply(lambda x, scale: (x.to(scale.dtype) * scale).to(dtype), x, scale)


def _multiply_scaled(
    out: Result, a: Value, b: Value, scales: list[Value], bias: Value | None, by_blocks: bool
) -> Value:
    """The result in f32."""
    if any(each.dtype != torch.float32 for each in scales):
        raise UnsupportedError("its scales are not float32")
    if by_blocks:
        a, b = (
            _scale_blocks(out, a, scales[0], "scale_a"),
            _scale_blocks(out, b, scales[1], "scale_b"),
        )
    y = ops.contract(a, b, [(1, 0)], dtype=torch.float32)
    for axis, scale in enumerate([] if by_blocks else scales):
        count = math.prod(scale.shape)
        if guarded(count != 1):
            require_shape(out, ops.flatten(scale), [y.shape[axis]], "scales")
        y = y * ops.reshape(scale, ops.replace([1, 1], axis, count))
    return y if bias is None else y + ops.flatten(bias).to(torch.float32)


def _round(out: Result, y: Value) -> Value:
    """cuBLAS saturates a result of 8 bits."""
    if out.dtype not in FLOAT8 or not out.builder.is_cuda:
        return y
    most = torch.finfo(out.dtype).max
    return minimum(maximum(y, -most), most)


@lowers("_scaled_mm.default")
def _scaled_product(
    out: Result,
    a: Value,
    b: Value,
    scale_a: Value,
    scale_b: Value,
    bias: Value | None,
    scale_result: Value | None,
    *_: Any,
) -> Value:
    by_blocks = scale_a.rank == scale_b.rank == 2 and not all(
        guarded(scale.shape[1 - axis] == 1)
        and (guarded(scale.shape[axis] == 1) or guarded(scale.shape[axis] == out.shape[axis]))
        for axis, scale in enumerate((scale_a, scale_b))
    )
    y = _multiply_scaled(out, a, b, [scale_a, scale_b], bias, by_blocks)
    if scale_result is not None and out.dtype in FLOAT8:
        # Eager multiplies on CUDA, and divides on a CPU.
        scale = ops.reshape(scale_result, [])
        y = y * scale if out.builder.is_cuda else y / scale
    return _round(out, y)


@lowers("_scaled_mm_v2.default")
def _scaled_product_by_recipe(
    out: Result,
    a: Value,
    b: Value,
    scale_a: list[Value],
    recipe_a: list[int],
    swizzle_a: list[int],
    scale_b: list[Value],
    recipe_b: list[int],
    swizzle_b: list[int],
    bias: Value | None,
    dtype: torch.dtype | None,
    contracted: list[int],
    *_: Any,
) -> Value:
    scales, recipes = [*scale_a, *scale_b], {*recipe_a, *recipe_b}
    if len(scales) != 2 or not recipes <= _PLAIN_RECIPES or any([*swizzle_a, *swizzle_b]):
        raise UnsupportedError("its scales are neither for whole tensors nor for rows")
    if [axis % 2 for axis in contracted] not in ([], [1, 0]):
        raise UnsupportedError("it contracts other axes than a matrix product's")
    return _round(out, _multiply_scaled(out, a, b, scales, bias, by_blocks=False))


@lowers("_weight_int8pack_mm.default")
def _int8_product(out: Result, x: Value, weights: Value, scales: Value) -> Value:
    require_shape(out, weights, [out.shape[1], x.shape[1]], "weights")
    require_shape(out, scales, [out.shape[1]], "scales")
    y = ops.contract(x, weights.to(x.dtype), [(1, 1)], dtype=torch.float32)
    return y * scales.to(torch.float32)


def _split_nibbles(words: Value) -> Value:
    """The 4-bit fields of each element, lowest first, on a new last axis."""
    count = 2 * words.dtype.itemsize
    positions = ops.iota(words.builder, [count], 0, torch.int32)
    return apply(
        lambda word, position: (word.to(torch.int32) >> position * 4) & 15,
        ops.unsqueeze(words, words.rank),
        positions,
    )


def _multiply_int4(
    out: Result, x: Value, codes: Value, group: Size, table: Value, dtype: torch.dtype
) -> Value:
    """`codes` is [N, K], and `table` has the scale and the zero of each group of each row."""
    columns, depth = out.shape[1], x.shape[1]
    require_shape(out, codes, [columns, depth], "unpacked weights")
    if (group := int(require_constant(group))) <= 0 or guarded(depth % group != 0):
        raise ArgumentError(f"{out.builder.location}: groups of {group} do not divide {depth}")
    require_shape(out, table, [depth // group, columns, 2], "scales and zeros")
    scale, zero = (
        ops.repeat(ops.permute(ops.select(table, 2, k), [1, 0]), 1, group, depth) for k in range(2)
    )

    def dequantize(code: Value, scale: Value, zero: Value) -> Value:
        return call("math.fma", (code - 8).to(dtype), scale.to(dtype), zero.to(dtype))

    weights = apply(dequantize, codes, scale, zero)
    return ops.contract(x.to(dtype), weights, [(1, 1)], dtype=torch.float32)


@lowers("_weight_int4pack_mm.default")
def _int4_product(out: Result, x: Value, packed: Value, group: Size, table: Value) -> Value:
    """Nibble `4 e + i` of word `[a, b, 4 r + c, j]` is in row `8 a + r`. Within that row's
    block `b` of columns, it is in column `32 j + 8 i + 2 c + e`."""
    if packed.rank != 4 or torch.version.hip:
        raise UnsupportedError("its weights are not packed for CUDA")
    tiles, blocks, _, words = packed.shape
    require_shape(out, packed, [tiles, blocks, 32, words], "weights")
    codes = ops.reshape(_split_nibbles(packed), [tiles, blocks, 8, 4, words, 2, 4])
    codes = ops.permute(codes, [0, 2, 1, 4, 6, 3, 5])
    codes = ops.reshape(codes, [8 * tiles, 32 * words * blocks])
    return _multiply_int4(out, x, codes, group, table, x.dtype)


@lowers("_weight_int4pack_mm_for_cpu.default")
def _int4_product_for_cpu(out: Result, x: Value, packed: Value, group: Size, table: Value) -> Value:
    """A block of rows lies column by column. A byte has a row of the block's first half and one
    of its second; in a last, smaller block it has two neighbours."""
    if not (block := _CPU_BLOCKS.get(torch.backends.cpu.get_cpu_capability())):
        raise UnsupportedError("this CPU's packing of the weights is unknown")
    rows, depth = packed.shape[0], 2 * packed.shape[1]
    whole, rest = rows // block, rows % block
    parts = []
    for first, count, size, order in (
        (0, whole, block, [0, 3, 2, 1]),
        (whole * block, 1, rest, [0, 2, 3, 1]),
    ):
        if guarded(count * size > 0):
            part = ops.reshape(
                ops.narrow(packed, 0, first, count * size), [count, depth, size // 2]
            )
            codes = ops.permute(_split_nibbles(part), order)
            parts.append(ops.reshape(codes, [count * size, depth]))
    if not parts:
        return out.full(0)
    return _multiply_int4(out, x, ops.concat(parts, 0), group, table, torch.float32)
