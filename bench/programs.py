"""Each workload as a Frit program, op for op as a frontend would give it.

A named op stands where PyTorch has one, and primitives elsewhere. A program has its
workload's name and arguments, and takes its sizes and types from them.
"""

import math
from collections.abc import Callable, Iterable

import torch

from bench.tracing import trace
from bench.workloads import IN_PLACE, SIZES
from frit import Node
from frit.ops import concat, where

PROGRAMS: dict[str, Callable[..., Node]] = {}

DTYPES = {
    torch.bool: "i1",
    torch.uint8: "u8",
    torch.int8: "i8",
    torch.int16: "i16",
    torch.int32: "i32",
    torch.int64: "i64",
    torch.float16: "f16",
    torch.bfloat16: "bf16",
    torch.float32: "f32",
    torch.float64: "f64",
}


def describe(tensor: torch.Tensor) -> str:
    """The argument of `trace` that accepts `tensor` as it lies in memory."""
    attributes = []
    if not tensor.is_contiguous():
        attributes.append(f"frit.layout = strided<{list(tensor.stride())}>")
    if tensor.storage_offset():
        attributes.append(f"frit.align = {tensor.element_size()}")
    spelled = f"tensor<{''.join(f'{n}x' for n in tensor.shape)}{DTYPES[tensor.dtype]}>"
    return f"{spelled} {{{', '.join(attributes)}}}" if attributes else spelled


def source(name: str, args: Iterable[torch.Tensor]) -> str:
    """The MLIR of a workload for these arguments."""
    first, *rest = map(describe, args)
    return trace(PROGRAMS[name], first + " {frit.donated}" * (name in IN_PLACE), *rest, name=name)


def program(body: Callable[..., Node]) -> Callable[..., Node]:
    PROGRAMS[body.__name__] = body
    return body


def activation(kind: str, x: Node) -> Node:
    return x.apply("activation", kind=kind)


def extents(x: Node) -> list[int]:
    return [n for n in x.extents if n is not None]


def rotate(x: Node, cos: Node, sin: Node) -> Node:
    axis, half = x.ndim - 1, x.shape[-1] // 2
    low, high = x.narrow(axis, 0, half), x.narrow(axis, half, half)
    return concat([low * cos - high * sin, high * cos + low * sin], axis)


@program
def silu_mul_add(a: Node, w: Node, b: Node) -> Node:
    return activation("silu", a * w + b)


@program
def long_chain(a: Node, w: Node, b: Node) -> Node:
    quotient = (abs(a * 2 - 1) + b) / activation("sigmoid", w)
    return activation("tanh", activation("gelu_tanh", quotient))


@program
def swiglu(packed: Node) -> Node:
    return packed.apply("swiglu")


@program
def residual_rms_norm(x: Node, residual: Node, gamma: Node) -> Node:
    return x.apply("residual_rms_norm", residual, gamma=gamma, eps=1e-6)


@program
def residual_layer_norm(x: Node, *rest: Node) -> Node:
    return x.apply("residual_layer_norm", *rest)


@program
def softmax(x: Node) -> Node:
    return x.softmax()


PROGRAMS["softmax_wide"] = softmax


@program
def rope_heads(x: Node, cos: Node, sin: Node) -> Node:
    (batch, seq, width), dim = extents(x), 2 * extents(cos)[1]
    return rotate(x.reshape(batch, seq, width // dim, dim).permute(0, 2, 1, 3), cos, sin)


@program
def movement_chain(x: Node, y: Node) -> Node:
    moved = activation("exp", x).pad([0, 0, 3], [0, 0, 5]).flip(1).mT
    return moved.narrow(1, 8, y.shape[1]) + y


@program
def column_sum(x: Node, y: Node) -> Node:
    return (x * y).sum(0)


@program
def full_sum(x: Node) -> Node:
    return (x * x).sum()


@program
def matmul_bias_gelu(x: Node, w: Node, b: Node) -> Node:
    return x.apply("matmul_bias_act", w, b, act="gelu")


@program
def lora_matmul(x: Node, *weights: Node) -> Node:
    return x.apply("lora_matmul", *weights, scale=0.5)


@program
def causal_attention(q: Node, k: Node, v: Node) -> Node:
    return q.apply("attention", k, v, causal=True)


@program
def softcap_attention(q: Node, k: Node, v: Node) -> Node:
    *_, seq, dim = extents(q)
    position = q.graph.iota([seq], 0, "i64")
    distance = position.reshape(seq, 1) - position
    scores = activation("tanh", q @ k.mT * (dim**-0.5 / 30)) * 30
    return softmax(where((distance < 0) | (distance > seq // 2), -math.inf, scores)) @ v


@program
def bert_layer(x: Node, keep: Node, *weights: Node) -> Node:
    sizes = (*SIZES["bert_layer"].values(), *SIZES["bert_layer_small"].values())
    heads = next(h for batch, seq, h, dim in sizes if (batch, seq, h * dim) == x.shape)
    return x.apply("transformer_layer", *weights, mask=keep, heads=heads)


PROGRAMS["bert_layer_small"] = bert_layer


@program
def llama_decode_layer(x: Node, keys: Node, values: Node, *rest: Node) -> Node:
    cos, sin, g1, q_w, out_w, g2, up_gate_w, down_w = rest
    width, dim = extents(x)[1], extents(keys)[3]

    def linear(x: Node, weight: Node) -> Node:
        return x.apply("contract", weight, lhs_over=1, rhs_over=1)

    def norm(x: Node, gamma: Node) -> Node:
        return x.apply("rms_norm", gamma, eps=1e-6)

    q = linear(norm(x, g1), q_w).reshape(1, width // dim, 1, dim)
    mixed = rotate(q, cos, sin).apply("attention", keys, values)
    h = x + linear(mixed.reshape(1, width), out_w)
    return h + linear(swiglu(linear(norm(h, g2), up_gate_w)), down_w)


@program
def selective_scan(x: Node, *rest: Node) -> Node:
    return x.apply("selective_scan", *rest)


@program
def gated_delta_net(q: Node, *rest: Node) -> Node:
    return q.apply("gated_delta_net", *rest)


@program
def kv_update_short(cache: Node, token: Node, position: Node) -> Node:
    return cache.update(token, 2, position)


PROGRAMS["kv_update_long"] = kv_update_short


@program
def embedding_gradient(gradient: Node, ids: Node) -> Node:
    tokens, width = extents(gradient)
    words = next(w for t, w, _ in SIZES["embedding_gradient"].values() if t == tokens)
    rows = ids.reshape(tokens, 1).expand(tokens, width)
    return gradient.graph.full([words, width], 0, gradient.dtype).scatter(0, rows, gradient, "sum")


@program
def conv3x3(x: Node, w: Node) -> Node:
    patches = x.pad([0, 0, 1, 1], [0, 0, 1, 1]).window(2, 3).window(3, 3)
    return w.apply("contract", patches, lhs_over=[1, 2, 3], rhs_over=[1, 4, 5]).permute(1, 0, 2, 3)


@program
def conv3x3_nhwc(x: Node, w: Node) -> Node:
    patches = x.pad([0, 1, 1, 0], [0, 1, 1, 0]).window(1, 3).window(2, 3)
    return patches.apply("contract", w, lhs_over=[4, 5, 3], rhs_over=[1, 2, 3])
