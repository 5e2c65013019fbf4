"""Each workload as a Frit program, op for op as a frontend would give it.

A named op stands where PyTorch has one, and primitives elsewhere. A program has its
workload's name and arguments, and takes its sizes and types from them.
"""

import math
from collections.abc import Callable, Iterable

import torch

from bench.builder import Tensor, concat, contract, full, fused, iota, recurrence, trace, where
from bench.workloads import IN_PLACE, SIZES

PROGRAMS: dict[str, Callable[..., Tensor]] = {}

DTYPES = {
    torch.bool: "i1",
    torch.uint8: "i8",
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
    attributes = ["frit.unsigned"] if tensor.dtype == torch.uint8 else []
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


def program(body: Callable[..., Tensor]) -> Callable[..., Tensor]:
    PROGRAMS[body.__name__] = body
    return body


def activation(kind: str, x: Tensor) -> Tensor:
    return fused(f"activation {kind} {{}}", x)


def extents(x: Tensor) -> list[int]:
    return [n for n in x.shape if isinstance(n, int)]


def rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    axis, half = x.rank - 1, x.shape[-1] // 2
    low, high = x.narrow(axis, 0, half), x.narrow(axis, half, half)
    return concat([low * cos - high * sin, high * cos + low * sin], axis)


@program
def silu_mul_add(a: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return activation("silu", a * w + b)


@program
def long_chain(a: Tensor, w: Tensor, b: Tensor) -> Tensor:
    quotient = (abs(a * 2 - 1) + b) / activation("sigmoid", w)
    return activation("tanh", activation("gelu_tanh", quotient))


@program
def swiglu(packed: Tensor) -> Tensor:
    return fused("swiglu {}", packed, shape=(*packed.shape[:-1], packed.shape[-1] // 2))


@program
def residual_rms_norm(x: Tensor, residual: Tensor, gamma: Tensor) -> Tensor:
    return fused("residual_rms_norm {}, {} gamma {} eps 1.0e-6", x, residual, gamma)


@program
def residual_layer_norm(*args: Tensor) -> Tensor:
    return fused("residual_layer_norm {}, {} bias {} gamma {} beta {}", *args)


@program
def softmax(x: Tensor) -> Tensor:
    return fused(f"softmax {{}} axis {x.rank - 1}", x)


PROGRAMS["softmax_wide"] = softmax


@program
def rope_heads(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    (batch, seq, width), dim = extents(x), 2 * extents(cos)[1]
    return rotate(x.reshape(batch, seq, width // dim, dim).permute(0, 2, 1, 3), cos, sin)


@program
def movement_chain(x: Tensor, y: Tensor) -> Tensor:
    moved = activation("exp", x).pad([0, 0, 3], [0, 0, 5]).flip(1).T
    return moved.narrow(1, 8, y.shape[1]) + y


@program
def column_sum(x: Tensor, y: Tensor) -> Tensor:
    return (x * y).sum(0)


@program
def full_sum(x: Tensor) -> Tensor:
    return (x * x).sum()


@program
def matmul_bias_gelu(x: Tensor, w: Tensor, b: Tensor) -> Tensor:
    return fused("matmul_bias_act {}, {} bias {} act gelu", x, w, b, shape=(x.shape[0], w.shape[1]))


@program
def lora_matmul(*args: Tensor) -> Tensor:
    return fused("lora_matmul {}, {}, {}, {} scale 0.5", *args)


@program
def causal_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    return fused("attention {}, {}, {} causal", q, k, v)


@program
def softcap_attention(q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    *_, seq, dim = extents(q)
    position = iota(q, [seq], 0, "i64")
    distance = position.reshape(seq, 1) - position
    scores = activation("tanh", q @ k.T * (dim**-0.5 / 30)) * 30
    return softmax(where((distance < 0) | (distance > seq // 2), -math.inf, scores)) @ v


@program
def bert_layer(x: Tensor, keep: Tensor, *weights: Tensor) -> Tensor:
    sizes = (*SIZES["bert_layer"].values(), *SIZES["bert_layer_small"].values())
    heads = next(h for batch, seq, h, dim in sizes if (batch, seq, h * dim) == x.shape)
    syntax = "transformer_layer {} qkv({}, {}) out({}, {}) norm1({}, {}) up({}, {}) down({}, {})"
    return fused(f"{syntax} norm2({{}}, {{}}) mask {{}} heads {heads}", x, *weights, keep)


PROGRAMS["bert_layer_small"] = bert_layer


@program
def llama_decode_layer(x: Tensor, keys: Tensor, values: Tensor, *rest: Tensor) -> Tensor:
    cos, sin, g1, q_w, out_w, g2, up_gate_w, down_w = rest
    width, dim = extents(x)[1], extents(keys)[3]

    def linear(x: Tensor, weight: Tensor) -> Tensor:
        return contract(x, weight, over=([1], [1]))

    def norm(x: Tensor, gamma: Tensor) -> Tensor:
        return fused("rms_norm {} gamma {} eps 1.0e-6", x, gamma)

    q = linear(norm(x, g1), q_w).reshape(1, width // dim, 1, dim)
    mixed = fused("attention {}, {}, {}", rotate(q, cos, sin), keys, values)
    h = x + linear(mixed.reshape(1, width), out_w)
    return h + linear(swiglu(linear(norm(h, g2), up_gate_w)), down_w)


@program
def selective_scan(*args: Tensor) -> Tensor:
    return recurrence("selective_scan", *args)[0]


@program
def gated_delta_net(*args: Tensor) -> Tensor:
    return recurrence("gated_delta_net", *args)[0]


@program
def kv_update_short(cache: Tensor, token: Tensor, position: Tensor) -> Tensor:
    return cache.update(token, 2, position)


PROGRAMS["kv_update_long"] = kv_update_short


@program
def embedding_gradient(gradient: Tensor, ids: Tensor) -> Tensor:
    tokens, width = extents(gradient)
    words = next(w for t, w, _ in SIZES["embedding_gradient"].values() if t == tokens)
    rows = ids.reshape(tokens, 1).expand(tokens, width)
    return full(gradient, [words, width], 0).scatter({0: rows}, gradient, "sum")


@program
def conv3x3(x: Tensor, w: Tensor) -> Tensor:
    patches = x.pad([0, 0, 1, 1], [0, 0, 1, 1]).window(2, 3).window(3, 3)
    return contract(w, patches, over=([1, 2, 3], [1, 4, 5])).permute(1, 0, 2, 3)


@program
def conv3x3_nhwc(x: Tensor, w: Tensor) -> Tensor:
    patches = x.pad([0, 1, 1, 0], [0, 1, 1, 0]).window(1, 3).window(2, 3)
    return contract(patches, w, over=([4, 5, 3], [1, 2, 3]))
