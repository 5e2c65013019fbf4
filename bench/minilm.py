"""Times MiniLM from one module for all sizes, beside a module for each fixed size.

The network has MiniLM's sizes and random weights, which take as long as trained ones.
"""

import argparse
import functools
import sys
from typing import Any

import torch
import torch.nn.functional as F
from transformers import BertConfig, BertModel

import frit
from bench import page, timing
from examples.minilm.model import DTYPES, build

CONFIG = dict(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
SHAPES = {"cpu": ["1x32", "3x57", "8x128"], "gpu": ["1x32", "3x57", "32x128", "64x251"]}
LEAST_COSINE = 0.999


def parse_shape(text: str) -> tuple[int, int]:
    batch, length = map(int, text.split("x"))
    if batch < 1 or not 1 <= length <= BertConfig().max_position_embeddings:
        raise ValueError(text)
    return batch, length


def sampler(function: frit.Function, args: list[frit.Tensor], on_cpu: bool) -> timing.Sampler:
    if on_cpu:
        return timing.per_call(functools.partial(function, *args), "cpu")
    return lambda: function.time(*args).seconds


def compare(bert: Any, target: str, dtype: str, shapes: list[tuple[int, int]]) -> list[float]:
    """Prints a row for each shape, and returns the ratios of their times."""
    backend = target.partition(",")[0].partition(":")[0]
    text, weights = build(bert, dtype)
    general = frit.compile(text, target)["main"]
    resident = [frit.Tensor(weight, backend) for weight in weights.values()]
    ratios = []
    for batch, length in shapes:
        ids = torch.randint(bert.config.vocab_size, (batch, length), dtype=torch.int32)
        mask = torch.arange(length) <= torch.linspace(length - 1, length // 2, batch)[:, None]
        hidden = bert(input_ids=ids.long(), attention_mask=mask.long()).last_hidden_state
        expected = (hidden * mask[..., None]).sum(1)

        args = [frit.Tensor(ids, backend), frit.Tensor(mask, backend), *resident]
        fixed = frit.compile(build(bert, dtype, (batch, length))[0], target)["main"]
        functions = {"fixed": fixed, "any": general}
        for name, function in functions.items():
            cosine = F.cosine_similarity(function(*args).torch(), expected).min()
            if not cosine >= LEAST_COSINE:
                sys.exit(f"{name} size, {batch}x{length}: the cosine to PyTorch is {cosine:.4f}")
        samplers = {k: sampler(f, args, backend == "cpu") for k, f in functions.items()}
        times = timing.race(samplers, "cpu" if backend == "cpu" else "cuda")
        ratios.append(times["any"] / times["fixed"])
        print(
            f"{backend:<8}{dtype:<5}{f'{batch}x{length}':>8}{times['fixed'] * 1e6:12.1f}"
            f"{times['any'] * 1e6:12.1f}{ratios[-1]:8.2f}"
            f"{f'{len(fixed.kernels)}, {len(general.kernels)}':>12}",
            flush=True,
        )
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.minilm", description=__doc__)
    parser.add_argument("shapes", nargs="*", type=parse_shape, metavar="BATCHxLENGTH")
    parser.add_argument("--target", action="append", help="a target spec (default: cpu)")
    parser.add_argument("--dtype", choices=DTYPES, help="default: f32 on a CPU, else f16")
    options = parser.parse_args()

    timing.keep_freed_memory()
    torch.manual_seed(0)
    bert = BertModel(BertConfig(**CONFIG)).eval().requires_grad_(False)
    print(f"{'MiniLM (µs)':<13}{'size':>8}{'fixed':>12}{'any size':>12}{'ratio':>8}{'kernels':>12}")
    ratios = []
    for target in options.target or ["cpu"]:
        on_cpu = target.startswith("cpu")
        shapes = options.shapes or list(map(parse_shape, SHAPES["cpu" if on_cpu else "gpu"]))
        ratios += compare(bert, target, options.dtype or ("f32" if on_cpu else "f16"), shapes)
    summary = [len(ratios), min(ratios), max(ratios)]
    page.print_table(["Shapes", "Time over a fixed size's, least", "Most"], [summary])


if __name__ == "__main__":
    main()
