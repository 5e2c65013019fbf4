"""Every fused op with each of its attributes, and what PyTorch makes of it.

In a case, `T` is the element type under test and `W` the type that it computes in.
An operand is named as in the op's text, and may be followed by how to seed it.
"""

import re
from dataclasses import dataclass

import torch
import torch.nn.functional as F


@dataclass
class Case:
    name: str
    op: str
    operands: dict
    results: list
    reference: object
    #: Extents that stay static when the others are left to run time.
    fixed: tuple = ("1",)

    def text(self, dtype, dynamic=False):
        """A function of this op alone. With `dynamic`, extents are `?` unless fixed."""

        def spell(spec):
            *extents, element = spec.split("x")
            element = {"T": dtype, "W": "f64" if dtype == "f64" else "f32"}.get(element, element)
            if not extents:
                return element
            shape = ("?" if dynamic and n not in self.fixed else n for n in extents if n)
            return f"tensor<{'x'.join([*shape, element])}>"

        arguments, types = [], []
        for name in re.findall(r"%(\w+)", self.op):
            spec, _, seed = self.operands[name].partition(" ")
            attributes = [f'frit.name = "{name}"', *([f"seed.{seed}"] if seed else [])]
            if "?" in spell(spec):
                attributes.append(f"seed.shape = [{', '.join(spec.split('x')[:-1])}]")
            types.append(spell(spec))
            arguments.append(f"%{name}: {types[-1]} {{{', '.join(attributes)}}}")

        inputs, outputs = ", ".join(types), ", ".join(map(spell, self.results))
        unary = self.op.startswith(("activation", "softmax", "swiglu"))
        signature = f"{inputs} -> {outputs}" if unary else f"({inputs}) -> ({outputs})"
        values = ", ".join(f"%result{i}" for i in range(len(self.results)))
        return (
            f"func.func @{self.name}({', '.join(arguments)}) -> ({outputs}) {{\n"
            f"  {values} = fused.{self.op} : {signature}\n"
            f"  return {values} : {outputs}\n}}\n"
        )


CASES = {}


def case(variant, op, results, reference, **operands):
    """Operands that the op's text does not name are ignored."""
    family = op.split()[0]
    new = Case(f"{family}_{variant}", op, operands, results.split(), reference)
    CASES.setdefault(family, []).append(new)


# Composites.

ACTIVATIONS = {
    "relu": F.relu,
    "sigmoid": torch.sigmoid,
    "silu": F.silu,
    "gelu": F.gelu,
    "gelu_tanh": lambda x: F.gelu(x, approximate="tanh"),
    "tanh": torch.tanh,
    "exp": torch.exp,
    "log": torch.log,
    "sqrt": torch.sqrt,
    "rsqrt": torch.rsqrt,
    "recip": torch.reciprocal,
    "neg": torch.neg,
    "abs": torch.abs,
    "sin": torch.sin,
    "cos": torch.cos,
    "tan": torch.tan,
    "atan": torch.atan,
    "round": torch.round,
}
for kind, function in ACTIVATIONS.items():
    seed = "range = [-1.4, 1.4]" if kind == "tan" else "std = 2.0"
    case(kind, f"activation {kind} %x", "3x37xT", lambda x, f=function: f(x), x=f"3x37xT {seed}")
case("rank0", "activation silu %x", "xT", lambda x: F.silu(x), x="xT")
case("cast", "activation gelu %x", "37xT", lambda x: F.gelu(x), x="37xW")
case("empty", "activation exp %x", "0x3xT", lambda x: x.exp(), x="0x3xT")

for axis in range(3):
    op = f"softmax %x axis {axis}"
    case(f"axis{axis}", op, "3x5x37xT", lambda x, a=axis: x.softmax(a), x="3x5x37xT std = 3.0")
for name, x in dict(large="3x37xT std = 500.0", long="2x1031xT", one="3x1xT", none="3x0xT").items():
    case(name, "softmax %x axis 1", x.split()[0], lambda x: x.softmax(1), x=x)


def layer_norm(x, g=1, b=0, eps=1e-5):
    return F.layer_norm(x, x.shape[-1:], eps=eps) * g + b


def rms_norm(x, g=1, b=0, eps=1e-5):
    return F.rms_norm(x, x.shape[-1:], eps=eps) * g + b


def bind(function, **attributes):
    return lambda **operands: function(**operands, **attributes)


def add_and(norm, eps=1e-5, with_sum=False):
    def reference(x, r, c=0, **affine):
        y = norm(x + r + c, **affine, eps=eps)
        return (y, x + r + c) if with_sum else y

    return reference


ROWS = "2x3x37xT"
NORM = dict(x=ROWS, r=ROWS, c="37xT", g="37xT", b="37xT")
for norm in (layer_norm, rms_norm):
    op = f"{norm.__name__} %x"
    case("bare", op, ROWS, norm, **NORM)
    case("gamma", f"{op} gamma %g", ROWS, norm, **NORM)
    case("eps", f"{op} gamma %g beta %b eps 0.5", ROWS, bind(norm, eps=0.5), **NORM)
    case("broadcast", f"{op} gamma %g beta %b", ROWS, norm, x=ROWS, g="2x1x37xW", b="xW")
    case("offset", op, "1031xT", norm, x="1031xT range = [200.0, 208.0]")
    case("no_rows", op, "0x5xT", norm, x="0x5xT")

    op = f"residual_{norm.__name__} %x, %r"
    case("gamma", f"{op} gamma %g", ROWS, add_and(norm), **NORM)
    case("eps", f"{op} bias %c gamma %g beta %b eps 0.5", ROWS, add_and(norm, 0.5), **NORM)
    both = add_and(norm, with_sum=True)
    case("sum", f"{op} bias %c gamma %g with_sum", f"{ROWS} {ROWS}", both, **NORM)
    case("wide_stream", f"{op} with_sum", f"{ROWS} 2x3x37xW", both, x=ROWS, r="2x3x37xW")


def rope(x, cos, sin, interleaved=False):
    rotated = 2 * cos.shape[1]
    head = x[..., :rotated]
    a, b = (head[..., 0::2], head[..., 1::2]) if interleaved else head.chunk(2, -1)
    z = torch.complex(a, b) * torch.complex(cos, sin)
    head = torch.view_as_real(z).flatten(-2) if interleaved else torch.cat((z.real, z.imag), -1)
    return torch.cat((head, x[..., rotated:]), -1)


for name, x, table in (
    ("whole", "2x3x7x10xT", "7x5xT"),
    ("partial", "2x3x7x11xT", "7x3xW"),
    ("no_features", "2x3x7x0xT", "7x0xT"),
):
    op, operands = "rope %x, %cos, %sin", dict(x=x, cos=table, sin=table)
    case(name, op, x, rope, **operands)
    case(f"{name}_interleaved", f"{op} interleaved", x, bind(rope, interleaved=True), **operands)


def attention(q, k, v, bias=0, mask=True, scale=None, softcap=None, causal=False, window=None):
    keys = torch.arange(k.shape[2])
    distance = torch.arange(q.shape[2])[:, None] + k.shape[2] - q.shape[2] - keys
    keep = (distance >= 0 if causal else torch.ones_like(distance, dtype=torch.bool)) & mask
    if window is not None:
        keep = keep & (distance <= window)
    k, v = (x.repeat_interleave(q.shape[1] // x.shape[1], 1) for x in (k, v))
    scale = q.shape[3] ** -0.5 if scale is None else scale
    if softcap:
        scores = q @ k.mT * scale
        bias = bias + softcap * (scores / softcap).tanh() - scores
    additive = torch.where(keep, 0.0, -torch.inf).to(q.dtype) + bias
    return F.scaled_dot_product_attention(q * scale, k, v, additive, scale=1.0)


def attention_case(name, clauses="", heads=(3, 3), lengths=(7, 19), attributes=(), **operands):
    (h, g), (lq, lk) = heads, lengths
    operands |= dict(q=f"2x{h}x{lq}x9xT", k=f"2x{g}x{lk}x9xT", v=f"2x{g}x{lk}x5xT")
    reference = bind(attention, **dict(attributes))
    case(name, f"attention %q, %k, %v {clauses}", f"2x{h}x{lq}x5xT", reference, **operands)


attention_case("plain")
attention_case("scale", "scale 0.75", attributes=dict(scale=0.75))
attention_case("scale_value", "scale %scale", scale="W value = 0.75")
attention_case("softcap", "softcap 0.5", attributes=dict(softcap=0.5))
attention_case("bias", "bias %bias", bias="3x1x19xT")
attention_case("mask", "mask %mask", mask="2x1x7x19xi1")
attention_case("masked_rows", "mask %mask", mask="2x3x7x1xi1")
attention_case("causal", "causal", attributes=dict(causal=True))
attention_case("causal_few_keys", "causal", lengths=(19, 7), attributes=dict(causal=True))
attention_case("window", "window 2", attributes=dict(window=2))
attention_case("one_query", "causal", heads=(3, 1), lengths=(1, 19), attributes=dict(causal=True))
attention_case("no_keys", lengths=(7, 0))
attention_case(
    "all",
    "bias %bias mask %mask scale 0.75 softcap 2.0 causal window 9",
    heads=(6, 2),
    attributes=dict(scale=0.75, softcap=2.0, causal=True, window=9),
    bias="6x7x19xW",
    mask="19xi1",
)


# Blocks.


def linear(x, w, b=0, act=None):
    return ACTIVATIONS[act](x @ w + b) if act else x @ w + b


LINEAR = dict(x="19x37xT", w="37x23xT std = 0.2", b="23xT")
op = "matmul_bias_act %x, %w"
case("bare", op, "19x23xT", linear, **LINEAR)
case("gelu", f"{op} bias %b act gelu", "19x23xT", bind(linear, act="gelu"), **LINEAR)
case("relu", f"{op} act relu", "19x23xT", bind(linear, act="relu"), **LINEAR)
case("batch", f"{op} bias %b", "2x3x23xT", linear, **LINEAR | dict(x=ROWS, b="2x1x23xW"))
case("vector", f"{op} bias %b", "23xT", linear, **LINEAR | dict(x="37xT"))
case("wide", f"{op} bias %b", "19x23xW", linear, **LINEAR)
case("no_terms", f"{op} bias %b", "3x23xT", linear, x="3x0xT", w="0x23xT", b="23xT")


def swiglu(x, gate_first=False):
    up, gate = x.chunk(2, -1)[:: -1 if gate_first else 1]
    return F.silu(gate) * up


case("plain", "swiglu %x", "2x3x19xT", swiglu, x="2x3x38xT")
case("gate_first", "swiglu %x gate_first", "7x19xT", bind(swiglu, gate_first=True), x="7x38xT")
case("cast", "swiglu %x", "19xT", swiglu, x="38xW")


def lora(x, w, a, b, scale=1):
    return x @ w + scale * (x @ a @ b)


LORA = LINEAR | dict(a="37x3xT std = 0.2", b="3x23xT", scale="T value = -1.5")
op = "lora_matmul %x, %w, %a, %b"
case("plain", op, "19x23xT", lora, **LORA)
case("scale", f"{op} scale 0.25", "2x3x23xT", bind(lora, scale=0.25), **LORA | dict(x=ROWS))
case("scale_value", f"{op} scale %scale", "19x23xT", lora, **LORA)


def attention_block(x, wqkv, wout, bqkv=0, bout=0, keep=None, cos=None, sin=None, **attributes):
    q, k, v = (x @ wqkv + bqkv).unflatten(2, (3, 3, -1)).permute(2, 0, 3, 1, 4)
    if cos is not None:
        q, k = (rope(part, cos, sin, attributes.get("interleaved")) for part in (q, k))
    mask = True if keep is None else keep[:, None, None] >= 0.5
    mixed = attention(q, k, v, mask=mask, causal=attributes.get("causal"))
    return mixed.transpose(1, 2).flatten(2) @ wout + bout


TABLE = "7x2xT range = [-1.0, 1.0]"
BLOCK = dict(x="2x7x13xT", wqkv="13x45xT std = 0.3", bqkv="45xT", cos=TABLE, sin=TABLE)
BLOCK |= dict(wout="15x11xT std = 0.3", bout="11xT", keep="2x7xi1")
bare = "attention_block %x qkv(%wqkv) out(%wout)"
biased = "attention_block %x qkv(%wqkv, %bqkv) out(%wout, %bout)"
case("bare", f"{bare} heads 3", "2x7x11xT", attention_block, **BLOCK)
for name, keep, flag in (
    ("causal_float_mask", "2x7xT range = [0.0, 1.0]", "causal"),
    ("interleaved_int_mask", "2x7xi32 range = [-1, 2]", "interleaved"),
):
    op = f"{biased} mask %keep rope(%cos, %sin) heads 3 {flag}"
    case(name, op, "2x7x11xT", bind(attention_block, **{flag: True}), **BLOCK | dict(keep=keep))


def transformer_layer(
    x, g1, wup, wdown, g2, b1=0, bup=0, bdown=0, b2=0, act="gelu", eps=(1e-5, 1e-5), **block
):
    h = layer_norm(x + attention_block(x, **block), g1, b1, eps[0])
    return layer_norm(h + linear(h, wup, bup, act) @ wdown + bdown, g2, b2, eps[1])


LAYER = BLOCK | dict.fromkeys(("bout", "g1", "b1", "bdown", "g2", "b2"), "13xT")
LAYER |= dict(wout="15x13xT std = 0.3", wup="13x29xT std = 0.3", wdown="29x13xT std = 0.2")
LAYER |= dict(bup="29xT")
case(
    "bert",
    "transformer_layer %x qkv(%wqkv, %bqkv) out(%wout, %bout) norm1(%g1, %b1)"
    " up(%wup, %bup) down(%wdown, %bdown) norm2(%g2, %b2) mask %keep heads 3",
    "2x7x13xT",
    transformer_layer,
    **LAYER,
)
case(
    "attributes",
    "transformer_layer %x qkv(%wqkv) out(%wout) norm1(%g1) up(%wup) down(%wdown) norm2(%g2)"
    " rope(%cos, %sin) heads 3 causal interleaved act relu eps1 0.5 eps2 2.0",
    "2x7x13xT",
    bind(transformer_layer, causal=True, interleaved=True, act="relu", eps=(0.5, 2.0)),
    **LAYER,
)

# Run-time widths make these slow to compile, so most vary only the batch and the length.
for layer in (*CASES["attention_block"][1:], *CASES["transformer_layer"]):
    layer.fixed = ("11", "13", "15", "29", "45")


# Recurrences.


def selective_scan(x, delta, a, p, q, h=None):
    h = x.new_zeros(len(x), *a.shape) if h is None else h
    y = torch.empty_like(x)
    for t in range(x.shape[1]):
        step = delta[:, t, :, None]
        h = (step * a).exp() * h + step * p[:, t, None] * x[:, t, :, None]
        y[:, t] = torch.einsum("bcn,bn->bc", h, q[:, t])
    return y, h


def gated_delta_net(q, k, v, g, beta, m=None):
    m = q.new_zeros(len(q), *q.shape[2:], v.shape[3]) if m is None else m
    y = torch.empty_like(v)
    for t in range(q.shape[1]):
        m = m * g[:, t, :, None, None].exp()
        d = beta[:, t, :, None] * (v[:, t] - torch.einsum("bhk,bhkv->bhv", k[:, t], m))
        m = m + torch.einsum("bhk,bhv->bhkv", k[:, t], d)
        y[:, t] = torch.einsum("bhk,bhkv->bhv", q[:, t], m) / q.shape[3] ** 0.5
    return y, m


for name, steps, given in (("zero", 7, False), ("state", 7, True), ("no_steps", 0, True)):
    case(
        name,
        "selective_scan %x, %delta, %a, %p, %q" + " state %h" * given,
        f"2x{steps}x5xT 2x5x3xW",
        selective_scan,
        x=f"2x{steps}x5xT",
        delta=f"2x{steps}x5xT range = [0.01, 1.0]",
        a="5x3xW range = [-2.0, -0.1]",
        p=f"2x{steps}x3xT",
        q=f"2x{steps}x3xT",
        h="2x5x3xW",
    )
    case(
        name,
        "gated_delta_net %q, %k, %v, %g, %beta" + " state %m" * given,
        f"2x{steps}x3x6xT 2x3x5x6xW",
        gated_delta_net,
        q=f"2x{steps}x3x5xT",
        k=f"2x{steps}x3x5xT std = 0.4",
        v=f"2x{steps}x3x6xT",
        g=f"2x{steps}x3xW range = [-0.5, 0.0]",
        beta=f"2x{steps}x3xT range = [0.0, 1.0]",
        m="2x3x5x6xW",
    )


def module(op, dtype, dynamic=False):
    """All the cases of one op."""
    return "".join(case.text(dtype, dynamic) for case in CASES[op])
