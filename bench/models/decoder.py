"""One token of a Llama with a static cache, whose live length is a tensor."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEADS, GROUPS, CAPACITY = 32, 8, 4096


class Weights(nn.Module):
    """A linear layer whose weights have 16, 8 or 4 bits. Each 128 of 4 bits share a scale."""

    w: Tensor
    scale: Tensor

    def __init__(self, inputs: int, outputs: int, bits: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.bits, spread = bits, inputs**-0.5
        if bits == 16:
            self.register_buffer("w", (torch.randn(outputs, inputs) * spread).to(dtype))
            return
        # The divisors are the standard deviations of the codes.
        if bits == 8:
            codes = torch.randint(-127, 128, (outputs, inputs), dtype=torch.int8)
            scale = (torch.rand(outputs) + 0.5) * spread / 73
        else:
            codes = torch.randint(0, 256, (outputs, inputs // 2), dtype=torch.uint8)
            scale = (torch.rand(outputs, inputs // 128, 1) + 0.5) * spread / 4.6
        self.register_buffer("w", codes)
        self.register_buffer("scale", scale.to(dtype))

    def pack(self) -> None:
        """Moves weights of 4 bits into the format of PyTorch's own kernel for CUDA."""
        self.w = torch._convert_weight_to_int4pack(self.w << 4 | self.w >> 4, 8)
        self.scale = torch.cat([self.scale, self.scale / 2], -1).transpose(0, 1).contiguous()

    def forward(self, x: Tensor) -> Tensor:
        if self.w.dtype == torch.int32:
            return torch._weight_int4pack_mm(x[:, 0], self.w, 128, self.scale)[:, None]
        if self.bits == 16:
            return F.linear(x, self.w)
        if self.bits == 8:
            return F.linear(x, self.w.to(x.dtype)) * self.scale
        codes = torch.stack([self.w & 15, self.w >> 4], -1).view(len(self.w), -1, 128)
        return F.linear(x, ((codes.to(x.dtype) - 7.5) * self.scale).flatten(1))


class Layer(nn.Module):
    keys: Tensor
    values: Tensor

    def __init__(self, width: int, hidden: int, batch: int, bits: int, dtype: torch.dtype) -> None:
        super().__init__()
        self.depth = width // HEADS
        self.qkv = Weights(width, (HEADS + 2 * GROUPS) * self.depth, bits, dtype)
        self.out, self.down = (Weights(inputs, width, bits, dtype) for inputs in (width, hidden))
        self.gate, self.up = (Weights(width, hidden, bits, dtype) for _ in range(2))
        self.norm1, self.norm2 = (nn.RMSNorm(width, 1e-5, dtype=dtype) for _ in range(2))
        for name in ("keys", "values"):
            cache = torch.randn(batch, GROUPS, CAPACITY, self.depth, dtype=dtype)
            self.register_buffer(name, cache)

    def forward(
        self, x: Tensor, position: Tensor, cos: Tensor, sin: Tensor, keep: Tensor
    ) -> Tensor:
        def rotate(t: Tensor) -> Tensor:
            a, b = t.float().chunk(2, -1)
            return torch.cat([a * cos - b * sin, b * cos + a * sin], -1).to(t.dtype)

        heads = self.qkv(self.norm1(x)).unflatten(-1, (-1, self.depth)).transpose(1, 2)
        q, k, v = heads.split([HEADS, GROUPS, GROUPS], 1)
        self.keys[:, :, position], self.values[:, :, position] = rotate(k), v
        y = F.scaled_dot_product_attention(rotate(q), self.keys, self.values, keep, enable_gqa=True)
        x = x + self.out(y.transpose(1, 2).flatten(2))
        h = self.norm2(x)
        result: Tensor = x + self.down(F.silu(self.gate(h)) * self.up(h))
        return result


class Decoder(nn.Module):
    rates: Tensor
    slots: Tensor

    def __init__(
        self,
        shape: tuple[int, int, int],
        vocabulary: int,
        batch: int,
        bits: int,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        layers, width, hidden = shape
        self.embed = nn.Embedding(vocabulary, width, dtype=dtype)
        self.layers = nn.ModuleList(Layer(width, hidden, batch, bits, dtype) for _ in range(layers))
        self.norm = nn.RMSNorm(width, 1e-5, dtype=dtype)
        self.head = Weights(width, vocabulary, bits, dtype)
        self.register_buffer("rates", 5e5 ** -torch.linspace(0, 1, width // HEADS // 2))
        self.register_buffer("slots", torch.arange(CAPACITY))

    def count_bytes(self, position: int) -> int:
        """What the token at `position` must read: the weights, and the live part of the cache."""
        return sum(
            each.nbytes // CAPACITY * (position + 1)
            if name.endswith(("keys", "values"))
            else each.nbytes
            for name, each in self.named_buffers()
        )

    def pack(self) -> None:
        for each in self.modules():
            if isinstance(each, Weights):
                each.pack()

    def forward(self, token: Tensor, position: Tensor) -> Tensor:
        angles, keep = position[:, None] * self.rates, self.slots <= position[:, None]
        x = self.embed(token)
        for layer in self.layers:
            x = layer(x, position, angles.cos(), angles.sin(), keep)
        logits: Tensor = self.head(self.norm(x))
        return logits
