"""Times a token of Hugging Face's `generate` on a static cache: Frit's, eager's and Inductor's.

Inductor has Transformers' default `CompileConfig`, and Frit the same with another backend. Decoding
is greedy. A token of Frit's that eager would not have chosen gives exit status 1.
"""

import argparse
import copy
import sys
from typing import Any

import torch
import transformers
from torch import Tensor

import frit.torch  # noqa: F401 (registers the backend)
from bench import page, timing
from bench.measure import require_vectorised_inductor
from bench.models.catalog import llama_1b

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
#: The shape of Llama 3.2 1B with random weights, which needs no network.
RANDOM_MODEL = "llama_1b"
PROMPT = "The sky is blue on a clear day, and red at sunset, because"
#: How far below eager's greatest logit a token's may lie, as a share of the largest in size.
TOLERANCES = {torch.float32: 1e-5, torch.bfloat16: 2e-2}
ROUNDS = 5


class Generator:
    """`who` is "eager", or a backend of `torch.compile`."""

    def __init__(self, model: Any, who: str, capacity: int) -> None:
        # A model remembers one compiled call. Its copies share their weights.
        self._model = copy.deepcopy(model, {id(each): each for each in model.parameters()})
        self._model.generation_config.eos_token_id = None
        self._settings: dict[str, Any] = dict(
            do_sample=False, use_cache=True, cache_implementation="static", max_cache_len=capacity
        )
        if who == "eager":
            self._settings["disable_compile"] = True
        else:
            config = self._settings["compile_config"] = transformers.CompileConfig(backend=who)
            # Without this, Transformers compiles nothing on a CPU.
            config._compile_all_devices = True

    def __call__(self, prompt: Tensor, count: int) -> Tensor:
        tokens: Tensor = self._model.generate(prompt, max_new_tokens=count, **self._settings)
        return tokens

    def time_token(self, prompt: Tensor, count: int) -> float:
        """The first token comes with the prompt, which eager reads, and so is left out."""
        first = timing.wall_seconds(lambda: self(prompt, 1), prompt.device.type)
        whole = timing.wall_seconds(lambda: self(prompt, count), prompt.device.type)
        return (whole - first) / (count - 1)


@torch.no_grad()
def measure_regret(model: Any, tokens: Tensor, count: int) -> float:
    """The most by which one of the last `count` tokens falls short of eager's choice there."""
    logits = model(tokens[:, :-1], logits_to_keep=count).logits.float()
    chosen = logits.gather(-1, tokens[:, -count:, None])
    return float((logits.amax(-1, keepdim=True) - chosen).max() / logits.abs().max())


def load(name: str, dtype: torch.dtype, device: str) -> tuple[Any, Tensor]:
    """The model and a prompt for it."""
    if name == RANDOM_MODEL:
        with torch.device(device):
            return llama_1b(16, device == "cuda").eval(), torch.randint(5, 8000, (1, 16))
    model: Any = transformers.AutoModelForCausalLM.from_pretrained(name, dtype=dtype)
    prompt = transformers.AutoTokenizer.from_pretrained(name)(PROMPT, return_tensors="pt")
    return model.to(device), prompt.input_ids.to(device)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m bench.generate", description=__doc__)
    add = parser.add_argument
    add("--model", default=DEFAULT_MODEL, help=f"a name on the hub, a folder, or {RANDOM_MODEL}")
    add("--target", choices=["cpu", "cuda"], default="cpu")
    add("--tokens", type=int, default=33, help="how many follow the prompt")
    add("--capacity", type=int, default=1024, help="how many the cache has room for")
    add("--inductor", action=argparse.BooleanOptionalAction, default=True, help="time it too")
    options = parser.parse_args()
    if options.tokens < 2:
        parser.error(f"expected --tokens of at least 2, found {options.tokens}")
    return options


def main() -> int:
    options = parse_arguments()
    device, count = options.target, options.tokens
    if options.inductor and device == "cpu":
        require_vectorised_inductor()
    timing.keep_freed_memory()
    dtype = torch.bfloat16 if device == "cuda" else torch.float32
    model, prompt = load(options.model, dtype, device)

    names = ["frit", "eager", *["inductor"] * options.inductor]
    field = {who: Generator(model, who, options.capacity) for who in names}
    tokens = {who: generate(prompt, count) for who, generate in field.items()}
    if not (regret := measure_regret(model, tokens["frit"], count)) <= TOLERANCES[dtype]:
        print(f"FAILED: a token's logit lies {regret:.3g} below eager's greatest")
        return 1
    rounds = [[each.time_token(prompt, count) for each in field.values()] for _ in range(ROUNDS)]
    times = (1e3 * torch.tensor(rounds).median(0).values).tolist()
    same = int((tokens["frit"] == tokens["eager"])[0, -count:].sum())
    page.print_table(
        ["A token (ms)", *map(str.capitalize, names), "Speedup", "Tokens that are eager's"],
        [[f"`{options.model}`", *times, min(times[1:]) / times[0], f"{same} of {count}"]],
    )
    return 0


if __name__ == "__main__":
    sys.exit(main())
