"""The speed workloads, as plain PyTorch: what a user would hand to any compiler.

`WORKLOADS[name](size)` returns `(fn, args)`. The size is "gpu" (bf16 unless the
workload says otherwise), "cpu" (f32) or "test" (tiny and odd, f32). The arguments
are seeded, and made on `device`. `FAMILY[name]` groups workloads for geometric means.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

Problem = tuple[Callable[..., Any], tuple[Tensor, ...]]
Builder = Callable[..., Problem]
Rand = Callable[..., Tensor]
WORKLOADS: dict[str, Builder] = {}
FAMILY: dict[str, str] = {}
SIZES: dict[str, dict[str, tuple[int, ...]]] = {}
#: These write their second argument into their first, which they return.
IN_PLACE = ("kv_update_short", "kv_update_long")


def workload(
    family: str, f32: bool = False, **sizes: tuple[int, ...]
) -> Callable[[Builder], Builder]:
    def register(build: Builder) -> Builder:
        def make(size: str, device: str = "cpu", half: torch.dtype = torch.bfloat16) -> Problem:
            dtype = half if size == "gpu" and not f32 else torch.float32
            generator = torch.Generator(device).manual_seed(0)

            def rand(*shape: int, scale: float = 1.0) -> Tensor:
                return (torch.randn(shape, generator=generator, device=device) * scale).to(dtype)

            fn, args = build(rand, *sizes[size])
            return fn, tuple(arg.to(device) for arg in args)

        WORKLOADS[build.__name__], FAMILY[build.__name__] = make, family
        SIZES[build.__name__] = sizes
        return build

    return register


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    low, high = x.chunk(2, -1)
    return torch.cat((low * cos - high * sin, high * cos + low * sin), -1)


# Memory-bound: the floor is the bytes of the inputs and outputs.


@workload("memory", f32=True, gpu=(1 << 26,), cpu=(1 << 24,), test=(1031,))
def silu_mul_add(rand: Rand, n: int) -> Problem:
    return (lambda a, w, b: F.silu(a * w + b)), (rand(n), rand(n), rand(n))


@workload("memory", gpu=(1 << 26,), cpu=(1 << 23,), test=(1031,))
def long_chain(rand: Rand, n: int) -> Problem:
    def fn(a: Tensor, w: Tensor, b: Tensor) -> Tensor:
        return F.gelu(((a * 2 - 1).abs() + b) / w.sigmoid(), approximate="tanh").tanh()

    return fn, (rand(n), rand(n), rand(n))


@workload("memory", gpu=(8192, 11008), cpu=(1024, 11008), test=(7, 19))
def swiglu(rand: Rand, rows: int, width: int) -> Problem:
    def fn(packed: Tensor) -> Tensor:
        up, gate = packed.chunk(2, -1)
        return F.silu(gate) * up

    return fn, (rand(rows, 2 * width),)


@workload("memory", gpu=(16384, 4096), cpu=(4096, 4096), test=(7, 37))
def residual_rms_norm(rand: Rand, rows: int, width: int) -> Problem:
    def fn(x: Tensor, residual: Tensor, gamma: Tensor) -> Tensor:
        return F.rms_norm(x + residual, (width,), gamma, 1e-6)

    return fn, (rand(rows, width), rand(rows, width), rand(width))


@workload("memory", gpu=(65536, 768), cpu=(16384, 768), test=(7, 37))
def residual_layer_norm(rand: Rand, rows: int, width: int) -> Problem:
    def fn(x: Tensor, residual: Tensor, bias: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        return F.layer_norm(x + residual + bias, (width,), gamma, beta, 1e-5)

    return fn, (rand(rows, width), rand(rows, width), rand(width), rand(width), rand(width))


@workload("memory", gpu=(16384, 4096), cpu=(4096, 4096), test=(7, 37))
def softmax(rand: Rand, rows: int, width: int) -> Problem:
    return (lambda x: x.softmax(-1)), (rand(rows, width),)


@workload("memory", gpu=(1024, 131072), cpu=(128, 131072), test=(3, 5003))
def softmax_wide(rand: Rand, rows: int, width: int) -> Problem:
    return (lambda x: x.softmax(-1)), (rand(rows, width),)


@workload("memory", gpu=(4, 4096, 32, 128), cpu=(1, 4096, 32, 128), test=(2, 7, 3, 10))
def rope_heads(rand: Rand, batch: int, seq: int, heads: int, dim: int) -> Problem:
    def fn(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
        return rotate(x.view(batch, seq, heads, dim).transpose(1, 2), cos, sin).contiguous()

    return fn, (rand(batch, seq, heads * dim), rand(seq, dim // 2), rand(seq, dim // 2))


@workload("memory", gpu=(16, 2048), cpu=(4, 2048), test=(3, 21))
def movement_chain(rand: Rand, batch: int, n: int) -> Problem:
    def fn(x: Tensor, y: Tensor) -> Tensor:
        moved = F.pad(x.exp(), (3, 5)).flip(1).transpose(1, 2)[:, 8:]
        return (moved + y).contiguous()

    return fn, (rand(batch, n, n), rand(batch, n, n))


@workload("memory", gpu=(65536, 1024), cpu=(16384, 1024), test=(131, 37))
def column_sum(rand: Rand, rows: int, width: int) -> Problem:
    return (lambda x, y: (x * y).sum(0)), (rand(rows, width), rand(rows, width))


@workload("memory", f32=True, gpu=(1 << 27,), cpu=(1 << 25,), test=(5003,))
def full_sum(rand: Rand, n: int) -> Problem:
    return (lambda x: (x * x).sum()), (rand(n),)


# Matrix-bound.


@workload("matrix", gpu=(8192, 4096, 4096), cpu=(1024, 1024, 1024), test=(19, 37, 23))
def matmul_bias_gelu(rand: Rand, m: int, k: int, n: int) -> Problem:
    return (lambda x, w, b: F.gelu(x @ w + b)), (rand(m, k), rand(k, n, scale=k**-0.5), rand(n))


@workload("matrix", gpu=(8192, 4096, 16), cpu=(512, 2048, 16), test=(19, 37, 3))
def lora_matmul(rand: Rand, m: int, k: int, rank: int) -> Problem:
    def fn(x: Tensor, w: Tensor, a: Tensor, b: Tensor) -> Tensor:
        return x @ w + (x @ a @ b) * 0.5

    return fn, (rand(m, k), rand(k, k, scale=k**-0.5), rand(k, rank, scale=k**-0.5), rand(rank, k))


@workload("matrix", gpu=(4, 32, 4096, 128), cpu=(1, 12, 1024, 64), test=(2, 3, 19, 8))
def causal_attention(rand: Rand, *shape: int) -> Problem:
    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        return F.scaled_dot_product_attention(q, k, v, is_causal=True)

    return fn, (rand(*shape), rand(*shape), rand(*shape))


@workload("matrix", gpu=(2, 16, 4096, 128), cpu=(1, 12, 1024, 64), test=(2, 3, 19, 8))
def softcap_attention(rand: Rand, *shape: int) -> Problem:
    """Attention written out in primitives, in a variant that no library call covers."""

    def fn(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        position = torch.arange(shape[2], device=q.device)
        distance = position[:, None] - position
        scores: Tensor = (q @ k.transpose(-1, -2) * (shape[3] ** -0.5 / 30)).tanh() * 30
        scores = scores.masked_fill((distance < 0) | (distance > shape[2] // 2), -torch.inf)
        return scores.softmax(-1) @ v

    return fn, (rand(*shape, scale=8), rand(*shape), rand(*shape))


# Whole layers.


def bert(rand: Rand, batch: int, seq: int, heads: int, dim: int) -> Problem:
    width = heads * dim

    def fn(
        x: Tensor,
        keep: Tensor,
        qkv_w: Tensor,
        qkv_b: Tensor,
        out_w: Tensor,
        out_b: Tensor,
        g1: Tensor,
        b1: Tensor,
        up_w: Tensor,
        up_b: Tensor,
        down_w: Tensor,
        down_b: Tensor,
        g2: Tensor,
        b2: Tensor,
    ) -> Tensor:
        q, k, v = (x @ qkv_w + qkv_b).view(batch, seq, 3, heads, dim).permute(2, 0, 3, 1, 4)
        mixed = F.scaled_dot_product_attention(q, k, v, keep[:, None, None])
        mixed = mixed.transpose(1, 2).reshape(batch, seq, width)
        h = F.layer_norm(mixed @ out_w + out_b + x, (width,), g1, b1)
        return F.layer_norm(F.gelu(h @ up_w + up_b) @ down_w + down_b + h, (width,), g2, b2)

    def linear(k: int, n: int) -> tuple[Tensor, Tensor]:
        return rand(k, n, scale=k**-0.5), rand(n, scale=0.1)

    keep = torch.arange(seq) < torch.linspace(seq - 1, seq // 2, batch).long()[:, None]
    return fn, (
        rand(batch, seq, width), keep,
        *linear(width, 3 * width), *linear(width, width), rand(width), rand(width),
        *linear(width, 4 * width), *linear(4 * width, width), rand(width), rand(width),
    )  # fmt: skip


@workload("layer", gpu=(32, 512, 12, 64), cpu=(8, 128, 12, 64), test=(2, 7, 3, 8))
def bert_layer(rand: Rand, *size: int) -> Problem:
    return bert(rand, *size)


@workload("layer", gpu=(1, 128, 12, 64), cpu=(1, 32, 12, 32), test=(1, 5, 2, 4))
def bert_layer_small(rand: Rand, *size: int) -> Problem:
    return bert(rand, *size)


@workload(
    "layer", gpu=(32, 8, 128, 14336, 2048), cpu=(32, 8, 64, 8192, 512), test=(4, 2, 8, 37, 19)
)
def llama_decode_layer(
    rand: Rand, heads: int, kv_heads: int, dim: int, hidden: int, context: int
) -> Problem:
    width = heads * dim

    def fn(
        x: Tensor,
        keys: Tensor,
        values: Tensor,
        cos: Tensor,
        sin: Tensor,
        g1: Tensor,
        q_w: Tensor,
        out_w: Tensor,
        g2: Tensor,
        up_gate_w: Tensor,
        down_w: Tensor,
    ) -> Tensor:
        q = F.linear(F.rms_norm(x, (width,), g1, 1e-6), q_w).view(1, heads, 1, dim)
        mixed = F.scaled_dot_product_attention(rotate(q, cos, sin), keys, values, enable_gqa=True)
        h = x + F.linear(mixed.reshape(1, width), out_w)
        up, gate = F.linear(F.rms_norm(h, (width,), g2, 1e-6), up_gate_w).chunk(2, -1)
        return h + F.linear(F.silu(gate) * up, down_w)

    def weight(n: int, k: int) -> Tensor:
        return rand(n, k, scale=k**-0.5)

    cache = (1, kv_heads, context, dim)
    return fn, (
        rand(1, width), rand(*cache), rand(*cache), rand(dim // 2), rand(dim // 2),
        rand(width), weight(width, width), weight(width, width),
        rand(width), weight(2 * hidden, width), weight(width, hidden),
    )  # fmt: skip


# Recurrences. These loops define the result; a tracer would unroll them.


@workload("scan", f32=True, gpu=(8, 2048, 1536, 16), cpu=(1, 1024, 1536, 16), test=(2, 7, 5, 3))
def selective_scan(rand: Rand, batch: int, seq: int, channels: int, states: int) -> Problem:
    def fn(x: Tensor, delta: Tensor, a: Tensor, b: Tensor, c: Tensor) -> Tensor:
        state, ys = x.new_zeros(batch, channels, states), []
        for t in range(seq):
            step = delta[:, t, :, None]
            state = (step * a).exp() * state + step * b[:, t, None] * x[:, t, :, None]
            ys.append((state * c[:, t, None]).sum(-1))
        return torch.stack(ys, 1)

    return fn, (
        rand(batch, seq, channels), F.softplus(rand(batch, seq, channels) - 2),
        -rand(channels, states).exp(), rand(batch, seq, states), rand(batch, seq, states),
    )  # fmt: skip


@workload("scan", gpu=(4, 2048, 32, 128), cpu=(1, 512, 16, 128), test=(2, 7, 3, 5))
def gated_delta_net(rand: Rand, batch: int, seq: int, heads: int, dim: int) -> Problem:
    def fn(q: Tensor, k: Tensor, v: Tensor, g: Tensor, beta: Tensor) -> Tensor:
        dtype = q.dtype
        q, k, v, g, beta = (
            x.to(torch.promote_types(dtype, torch.float32)) for x in (q, k, v, g, beta)
        )
        state, ys = q.new_zeros(batch, heads, dim, dim), []
        for t in range(seq):
            state = state * g[:, t, :, None, None].exp()
            error = (v[:, t, :, None] - k[:, t, :, None] @ state) * beta[:, t, :, None, None]
            state = state + k[:, t, :, :, None] * error
            ys.append((q[:, t, :, None] @ state)[:, :, 0] * dim**-0.5)
        return torch.stack(ys, 1).to(dtype)

    shape = (batch, seq, heads, dim)
    return fn, (
        rand(*shape), F.normalize(rand(*shape), dim=-1), rand(*shape),
        F.logsigmoid(rand(*shape[:3]) + 3), rand(*shape[:3]).sigmoid(),
    )  # fmt: skip


# Writes in place, writes at indices, and convolutions.


def kv_update(rand: Rand, batch: int, heads: int, context: int, dim: int) -> Problem:
    def fn(cache: Tensor, token: Tensor, position: Tensor) -> Tensor:
        return cache.index_copy_(2, position.view(1), token)

    cache, token = rand(batch, heads, context, dim), rand(batch, heads, 1, dim)
    return fn, (cache, token, torch.tensor(context // 3))


@workload("extra", gpu=(16, 8, 512, 128), cpu=(4, 8, 256, 128), test=(2, 3, 7, 5))
def kv_update_short(rand: Rand, *size: int) -> Problem:
    return kv_update(rand, *size)


@workload("extra", gpu=(16, 8, 16384, 128), cpu=(4, 8, 8192, 128), test=(2, 3, 224, 5))
def kv_update_long(rand: Rand, *size: int) -> Problem:
    return kv_update(rand, *size)


@workload("extra", f32=True, gpu=(16384, 32000, 768), cpu=(16384, 32000, 768), test=(37, 11, 5))
def embedding_gradient(rand: Rand, tokens: int, words: int, width: int) -> Problem:
    def fn(gradient: Tensor, ids: Tensor) -> Tensor:
        table: Tensor = torch.ops.aten.embedding_dense_backward(gradient, ids, words, -1, False)
        return table

    ids = torch.randint(words, (tokens,), generator=torch.Generator().manual_seed(0))
    return fn, (rand(tokens, width), ids)


@workload("extra", gpu=(64, 128, 28), cpu=(8, 128, 28), test=(2, 5, 7))
def conv3x3(rand: Rand, batch: int, channels: int, side: int) -> Problem:
    weight = rand(channels, channels, 3, 3, scale=(9 * channels) ** -0.5)
    return (lambda x, w: F.conv2d(x, w, padding=1)), (rand(batch, channels, side, side), weight)


@workload("extra", gpu=(64, 128, 28), cpu=(8, 128, 28), test=(2, 5, 7))
def conv3x3_nhwc(rand: Rand, batch: int, channels: int, side: int) -> Problem:
    def fn(x: Tensor, w: Tensor) -> Tensor:
        return F.conv2d(x.permute(0, 3, 1, 2), w.permute(0, 3, 1, 2), padding=1).permute(0, 2, 3, 1)

    weight = rand(channels, 3, 3, channels, scale=(9 * channels) ** -0.5)
    return fn, (rand(batch, side, side, channels), weight)
