"""A BERT sentence encoder as one Frit function: token ids in, unit-length embeddings out."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import AutoModel, AutoTokenizer

import frit

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
DTYPES = {"f32": torch.float32, "f16": torch.float16, "bf16": torch.bfloat16}
ACTIVATIONS = {"gelu": "gelu", "gelu_new": "gelu_tanh", "relu": "relu", "silu": "silu"}

PROGRAM = """\
!ids = tensor<{tokens}xi32>
!mask = tensor<{tokens}xi1>
!index = tensor<{tokens}x{width}xi32>
!hidden = tensor<{tokens}x{width}x{dtype}>
!wide = tensor<{tokens}x{width}xf32>
!pooled = tensor<{batch}x{width}xf32>
!vector = tensor<{width}x{dtype}>
!words = tensor<{words}x{width}x{dtype}>
!positions = tensor<{positions}x{width}x{dtype}>

func.func @main({arguments}) -> (!pooled {{frit.name = "embeddings"}}) {{
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %b = tensor.dim %ids, %c0 : !ids
  %s = tensor.dim %ids, %c1 : !ids

  // Each token is its word's row, plus its position's, plus that of segment 0.
  %column = view.reshape %ids to [%b, %s, 1] : !ids -> tensor<{tokens}x1xi32>
  %index = view.expand %column to [%b, %s, {width}] : tensor<{tokens}x1xi32> -> !index
  %tables = view.expand %words to [%b, {words}, {width}]
      : !words -> tensor<{batch}x{words}x{width}x{dtype}>
  %word = view.gather %tables[%index] axes [1]
      : (tensor<{batch}x{words}x{width}x{dtype}>, !index) -> !hidden
  %used = view.narrow %positions axis 0 start 0 size %s
      : !positions -> tensor<{length}x{width}x{dtype}>
  %position = view.expand %used to [%b, %s, {width}] : tensor<{length}x{width}x{dtype}> -> !hidden
  %h0 = fused.residual_layer_norm %word, %position bias %segment gamma %gamma beta %beta
      eps {eps:e} : (!hidden, !hidden, !vector, !vector, !vector) -> !hidden
{layers}
  // The mean of the real tokens has the direction of their sum.
  %flags = view.reshape %mask to [%b, %s, 1] : !mask -> tensor<{tokens}x1xi1>
  %real = view.expand %flags to [%b, %s, {width}]
      : tensor<{tokens}x1xi1> -> tensor<{tokens}x{width}xi1>
  %kept = pw.map (%keep = %real, %x = %h{depth})
      : (tensor<{tokens}x{width}xi1>, !wide) -> !wide {{
    %zero = arith.constant 0.0 : f32
    %y = arith.select %keep, %x, %zero : f32
    pw.yield %y : f32
  }}
  %sum = axis.reduce sum %kept axes [1] : (!wide) -> !pooled

  // A row whose root mean square is 1 / sqrt(width) has length 1.
  %scale = arith.constant dense<{unit:.9e}> : tensor<f32>
  %unit = fused.rms_norm %sum gamma %scale eps 1.0e-24 : (!pooled, tensor<f32>) -> !pooled
  return %unit : !pooled
}}
"""

LAYER = """
  %h{next} = fused.transformer_layer %h{i}
      qkv(%wqkv{i}, %bqkv{i}) out(%wout{i}, %bout{i}) norm1(%gamma1_{i}, %beta1_{i})
      up(%wup{i}, %bup{i}) down(%wdown{i}, %bdown{i}) norm2(%gamma2_{i}, %beta2_{i})
      mask %mask heads {heads} act {act} eps1 {eps:e} eps2 {eps:e}
      : (!hidden, {types}, !mask) -> {result}
"""


def layer_weights(layer: Any, i: int) -> dict[str, torch.Tensor]:
    """One layer's weights, as [in, out], in the order of the op's operands."""
    heads, mix = layer.attention.self, layer.attention.output
    qkv = (heads.query, heads.key, heads.value)
    return {
        f"wqkv{i}": torch.cat([part.weight for part in qkv]).T,
        f"bqkv{i}": torch.cat([part.bias for part in qkv]),
        f"wout{i}": mix.dense.weight.T,
        f"bout{i}": mix.dense.bias,
        f"gamma1_{i}": mix.LayerNorm.weight,
        f"beta1_{i}": mix.LayerNorm.bias,
        f"wup{i}": layer.intermediate.dense.weight.T,
        f"bup{i}": layer.intermediate.dense.bias,
        f"wdown{i}": layer.output.dense.weight.T,
        f"bdown{i}": layer.output.dense.bias,
        f"gamma2_{i}": layer.output.LayerNorm.weight,
        f"beta2_{i}": layer.output.LayerNorm.bias,
    }


def build(
    bert: Any, dtype: str = "f32", shape: tuple[int, int] | None = None
) -> tuple[str, dict[str, torch.Tensor]]:
    """The program for a `transformers` BertModel, and the weights that follow ids and mask.

    It takes any batch size and length, unless `shape` fixes them.
    """
    config = bert.config
    if config.model_type != "bert" or config.hidden_act not in ACTIVATIONS:
        raise ValueError(
            f"expected a BERT model whose activation is one of {', '.join(ACTIVATIONS)}, "
            f"found {config.hidden_act if config.model_type == 'bert' else config.model_type}"
        )

    def type_of(tensor: torch.Tensor) -> str:
        return f"tensor<{'x'.join([*map(str, tensor.shape), dtype])}>"

    embeddings = bert.embeddings
    weights = {
        "words": embeddings.word_embeddings.weight,
        "positions": embeddings.position_embeddings.weight,
        "segment": embeddings.token_type_embeddings.weight[0],
        "gamma": embeddings.LayerNorm.weight,
        "beta": embeddings.LayerNorm.bias,
    }
    layers, depth = "", config.num_hidden_layers
    for i, layer in enumerate(bert.encoder.layer):
        own = layer_weights(layer, i)
        weights |= own
        layers += LAYER.format(
            i=i,
            next=i + 1,
            heads=config.num_attention_heads,
            act=ACTIVATIONS[config.hidden_act],
            eps=config.layer_norm_eps,
            types=", ".join(map(type_of, own.values())),
            result="!wide" if i + 1 == depth else "!hidden",
        )

    types = {"ids": "!ids", "mask": "!mask"} | {k: type_of(v) for k, v in weights.items()}
    batch, length = shape or ("?", "?")
    text = PROGRAM.format(
        arguments=",".join(f'\n    %{k}: {v} {{frit.name = "{k}"}}' for k, v in types.items()),
        layers=layers,
        depth=depth,
        dtype=dtype,
        batch=batch,
        length=length,
        tokens=f"{batch}x{length}",
        width=config.hidden_size,
        words=config.vocab_size,
        positions=config.max_position_embeddings,
        eps=config.layer_norm_eps,
        unit=config.hidden_size**-0.5,
    )
    return text, {k: v.detach().to(DTYPES[dtype]).contiguous() for k, v in weights.items()}


class Encoder:
    """Embeds sentences. `model` is a name on the Hugging Face hub, or a folder."""

    def __init__(self, model: str = DEFAULT_MODEL, target: str = "cpu", dtype: str = "f32") -> None:
        self.tokenizer = AutoTokenizer.from_pretrained(model)
        self.bert = AutoModel.from_pretrained(model).eval()
        self.text, weights = build(self.bert, dtype)
        self.function = frit.compile(self.text, target=target)
        device = target.partition(",")[0].partition(":")[0]
        self.weights = [frit.Tensor(tensor, device) for tensor in weights.values()]

    def tokenize(self, sentences: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
        """Token ids, padded to the longest sentence, and where they are not padding."""
        batch = self.tokenizer(
            list(sentences),
            padding=True,
            truncation=True,
            max_length=self.bert.config.max_position_embeddings,
            return_tensors="pt",
        )
        return batch["input_ids"].int(), batch["attention_mask"].bool()

    def __call__(self, sentences: Sequence[str]) -> torch.Tensor:
        """One row of length 1 for each sentence."""
        embeddings: torch.Tensor = self.function(*self.tokenize(sentences), *self.weights)
        return embeddings
