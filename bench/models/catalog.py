"""The models. Their weights are random, and their shapes those of published ones.

Each function takes whether to build the size for a GPU. That for a CPU has fewer layers and a
smaller batch, in f32. The image models need `timm`.
"""

import functools
import importlib
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
import transformers
from torch import Tensor, nn

from bench.models.decoder import Decoder
from bench.models.unet import LATENT, UNet

#: Runs once, and gives the tensors to compare.
Step = Callable[[], list[Tensor]]
#: Wraps a model or a function. None stands for eager.
Compile = Callable[[Any], Any] | None
#: The image models have their channels last, unless their names say so.
_FIRST = torch.contiguous_format


@dataclass
class Model:
    make_step: Callable[[Compile], Step]
    #: Whether it draws random numbers, which differ from eager's.
    is_random: bool = False
    #: Whether its kernels are so short that Inductor does best with CUDA graphs.
    needs_graphs: bool = False
    #: What a step must read, for a model that is bound by that.
    floor_bytes: int | None = None
    #: Moves the model to a specialist's kernels, for the peers.
    specialise: Callable[[], None] | None = None


def _half(big: bool) -> torch.dtype:
    return torch.bfloat16 if big else torch.float32


def _inference(net: nn.Module, *arguments: Any, **named: Any) -> Model:
    def make_step(compile: Compile) -> Step:
        run = compile(net) if compile else net

        def step() -> list[Tensor]:
            with torch.no_grad():
                out = run(*arguments, **named)
            return [out if isinstance(out, Tensor) else out[0]]

        return step

    net.eval()
    return Model(make_step)


def _training(net: nn.Module, find_loss: Callable[[Any], Tensor], autocast: bool) -> Model:
    """Both passes. A step gives the loss, and the first and the last gradient."""
    first, *_, last = net.train().parameters()

    def make_step(compile: Compile) -> Step:
        run = compile(net) if compile else net

        def step() -> list[Any]:
            net.zero_grad()
            with torch.autocast(first.device.type, torch.bfloat16, enabled=autocast):
                loss = find_loss(run)
            loss.backward()
            return [loss.detach(), first.grad, last.grad]

        return step

    return Model(make_step)


def _tokens(*shape: int) -> Tensor:
    return torch.randint(5, 8000, shape)


def _images(batch: int, side: int, layout: torch.memory_format = torch.channels_last) -> Tensor:
    return torch.randn(batch, 3, side, side).contiguous(memory_format=layout)


def _timm(name: str, layout: torch.memory_format = torch.channels_last) -> Any:
    return importlib.import_module("timm").create_model(name).to(memory_format=layout)


def _vit(big: bool) -> Any:
    return _timm("vit_base_patch16_224" if big else "vit_tiny_patch16_224")


def _gpt2(big: bool) -> Any:
    config = transformers.GPT2Config(n_layer=12 if big else 2, use_cache=False)
    return transformers.GPT2LMHeadModel(config)


def llama_1b(layers: int, big: bool) -> Any:
    config = transformers.LlamaConfig(
        vocab_size=128256 if big else 8192,
        hidden_size=2048,
        intermediate_size=8192,
        num_hidden_layers=layers if big else 1,
        num_attention_heads=32,
        num_key_value_heads=8,
        tie_word_embeddings=True,
        max_position_embeddings=8192,
        use_cache=False,
    )
    return transformers.LlamaForCausalLM(config).to(_half(big))


# Inference


def _bert(big: bool, batch: int, dtype: torch.dtype) -> Model:
    """The mask keeps between half and all of each row."""
    net = transformers.BertModel(transformers.BertConfig(num_hidden_layers=12 if big else 2))
    batch, length = (batch, 512) if big else (4, 128)
    mask = torch.arange(length) < torch.randint(length // 2, length + 1, (batch, 1))
    ids = torch.randint(5, 30000, (batch, length))
    return _inference(net.to(dtype), input_ids=ids, attention_mask=mask.long())


def bert_infer(big: bool) -> Model:
    """BERT-base on padded batches."""
    return _bert(big, 32, _half(big))


def bert_infer_tf32(big: bool) -> Model:
    torch.set_float32_matmul_precision("high")
    return _bert(big, 16, torch.float32)


def llama_prefill(big: bool) -> Model:
    """Llama 3.2 1B reads a prompt."""
    ids = _tokens(4, 2048) if big else _tokens(1, 128)
    return _inference(llama_1b(16, big), input_ids=ids, logits_to_keep=1)


def moe_prefill(big: bool) -> Model:
    """A mixture of 64 experts, 8 to a token, as in OLMoE and Qwen3."""
    config = transformers.Qwen3MoeConfig(
        vocab_size=8192,
        hidden_size=2048 if big else 256,
        moe_intermediate_size=768 if big else 128,
        num_hidden_layers=2,
        num_attention_heads=16,
        num_key_value_heads=4,
        head_dim=128 if big else 16,
        num_experts=64,
        num_experts_per_tok=8,
        use_cache=False,
    )
    net = transformers.Qwen3MoeForCausalLM(config).to(_half(big))
    return _inference(net, input_ids=_tokens(2, 2048) if big else _tokens(1, 128), logits_to_keep=1)


def _recognising(
    net: nn.Module, big: bool, layout: torch.memory_format = torch.channels_last
) -> Model:
    return _inference(net.to(_half(big)), _images(128 if big else 2, 224, layout).to(_half(big)))


def unet_infer(big: bool) -> Model:
    """One step of denoising latent images."""
    net = UNet([320, 640, 1280] if big else [64, 128, 256]).to(_half(big))
    batch, side = (16, 64) if big else (2, 32)
    x = torch.randn(batch, LATENT, side, side, dtype=_half(big))
    return _inference(net, x, 1000 * torch.rand(batch))


def _decoding(big: bool, shape: tuple[int, int, int], batch: int = 1, bits: int = 16) -> Model:
    """The token at position 1,000 of a cache of 4,096. `shape` has the layers and two widths."""
    if not big:
        shape, batch = (2, 2048, 8192), min(batch, 8)
    net, position = Decoder(shape, 128256 if big else 8192, batch, bits, _half(big)), 1000
    return Model(
        _inference(net, _tokens(batch, 1), torch.tensor([position])).make_step,
        needs_graphs=big,
        floor_bytes=net.count_bytes(position),
        specialise=net.pack if big and bits == 4 else None,
    )


_decoding_1b = functools.partial(_decoding, shape=(16, 2048, 8192))
_decoding_8b = functools.partial(_decoding, shape=(32, 4096, 14336))


# Training


def _predicting(net: nn.Module, ids: Tensor, autocast: bool) -> Model:
    return _training(net, lambda run: run(input_ids=ids, labels=ids).loss, autocast)


def _classifying(net: nn.Module, x: Tensor, autocast: bool) -> Model:
    labels = torch.randint(1000, (len(x),))
    return _training(net, lambda run: F.cross_entropy(run(x), labels), autocast)


def gpt2_train(big: bool) -> Model:
    """GPT-2 small under autocast, with its default dropout, and a vocabulary of 50,257."""
    ids = torch.randint(5, 50000, (8, 1024) if big else (1, 128))
    return Model(_predicting(_gpt2(big), ids, big).make_step, is_random=True)


def llama_train(big: bool) -> Model:
    """Half of Llama 3.2 1B, in bf16."""
    return _predicting(llama_1b(8, big), _tokens(2, 2048) if big else _tokens(1, 64), False)


def vit_train(big: bool) -> Model:
    """ViT-B/16 under autocast."""
    return _classifying(_vit(big), _images(64 if big else 2, 224), big)


def resnet50_train(big: bool, layout: torch.memory_format = torch.channels_last) -> Model:
    """ResNet-50 under autocast."""
    x = _images(*((128, 224) if big else (4, 96)), layout)
    return _classifying(_timm("resnet50", layout), x, big)


class _Head(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        super().__init__()
        self.norm, self.linear = nn.LayerNorm(width), nn.Linear(width, classes, bias=False)

    def forward(self, x: Tensor, labels: Tensor) -> Tensor:
        return F.cross_entropy(self.linear(self.norm(x)), labels)


def head_train(big: bool) -> Model:
    """GPT-2's last layer and its loss, in a model that does not return the logits."""
    x = torch.randn(8192 if big else 128, 768)
    labels = torch.randint(50257, (len(x),))
    return _training(_Head(768, 50257), lambda run: run(x, labels), big)


def gpt2_adamw(big: bool) -> Model:
    """AdamW's step. Eager's is that of `fused=True`. A step gives a bias that starts from 0."""
    weights = [*_gpt2(big).parameters()]
    for each in weights:
        each.grad = torch.randn_like(each)

    def make_step(compile: Compile) -> Step:
        optimizer = torch.optim.AdamW(weights, fused=None if compile else True)
        update = compile(optimizer.step) if compile else optimizer.step

        def step() -> list[Tensor]:
            update()
            return weights[-1:]

        return step

    return Model(make_step)


MODELS: dict[str, Callable[[bool], Model]] = {
    "bert_infer": bert_infer,
    "bert_infer_tf32": bert_infer_tf32,
    "llama_prefill": llama_prefill,
    "moe_prefill": moe_prefill,
    "vit_infer": lambda big: _recognising(_vit(big), big),
    "resnet50_infer": lambda big: _recognising(_timm("resnet50"), big),
    "resnet50_first_infer": lambda big: _recognising(_timm("resnet50", _FIRST), big, _FIRST),
    "unet_infer": unet_infer,
    "convnext_infer": lambda big: _recognising(_timm("convnext_tiny"), big),
    "decode_1b": _decoding_1b,
    "decode_1b_batch32": functools.partial(_decoding_1b, batch=32),
    "decode_8b": _decoding_8b,
    "decode_8b_int8": functools.partial(_decoding_8b, bits=8),
    "decode_8b_int4": functools.partial(_decoding_8b, bits=4),
    "gpt2_train": gpt2_train,
    "llama_train": llama_train,
    "vit_train": vit_train,
    "resnet50_train": resnet50_train,
    "head_train": head_train,
    "resnet50_first_train": functools.partial(resnet50_train, layout=_FIRST),
    "gpt2_adamw": gpt2_adamw,
}
