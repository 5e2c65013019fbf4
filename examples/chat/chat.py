#!/usr/bin/env python3
"""Chats with a pretrained language model, of which each token is one program of Frit's.

    python examples/chat/chat.py --bits=8
    echo "Why is the sky blue?" | python examples/chat/chat.py --temperature=0

Each line of the input is a turn. The program holds the model, its cache and the sampling.
"""

import argparse
import functools
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import torch
from quantise import quantise
from torch import Tensor
from transformers import AutoModelForCausalLM, AutoTokenizer, StaticCache, TextStreamer

import frit.torch

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


class Decoder:
    """A model, and a cache of the tokens that it has read."""

    def __init__(self, model: Any, capacity: int, sample: Callable[[Tensor], Tensor]) -> None:
        self._model, self._capacity, self._sample = model, capacity, sample
        self._cache = StaticCache(model.config, max_cache_len=capacity)
        self._step = torch.compile(self._predict, backend="frit", fullgraph=True, dynamic=False)

    def _predict(self, tokens: Tensor) -> Tensor:
        logits = self._model(tokens, cache=self._cache, logits_to_keep=1).logits
        return self._sample(logits)

    @torch.no_grad()
    def generate(self, prompt: list[int]) -> Iterator[int]:
        """The tokens that follow, until the cache is full. PyTorch itself reads the prompt."""
        if len(prompt) > self._capacity:
            raise ValueError(f"the chat has {len(prompt)} tokens: raise --context")
        self._cache.reset()
        token = self._predict(torch.tensor([prompt], device=self._model.device))
        yield int(token)
        for _ in range(self._capacity - len(prompt)):
            token = self._step(token)
            yield int(token)


def answer(decoder: Decoder, tokenizer: Any, chat: list[dict[str, str]], most: int) -> str:
    """Prints the reply as it comes, and then its speed."""
    prompt = tokenizer.apply_chat_template(chat, add_generation_prompt=True)["input_ids"]
    streamer = TextStreamer(tokenizer)
    reply, times = [], []
    for token in decoder.generate(prompt):
        times.append(time.perf_counter())
        if token == tokenizer.eos_token_id:
            break
        reply.append(token)
        streamer.put(torch.tensor([token]))
        if len(reply) >= most:
            break
    streamer.end()
    if token != tokenizer.eos_token_id and len(reply) < most:
        print("[the context is full: raise --context]", file=sys.stderr)
    # The first token waits for the prompt, and the second may wait for the compiler.
    if len(times) > 2:
        speed = (len(times) - 2) / (times[-1] - times[1])
        print(f"[{len(reply)} tokens, {speed:.1f} a second]", file=sys.stderr)
    return str(tokenizer.decode(reply))


def run(options: argparse.Namespace) -> None:
    device = torch.device(options.device)
    dtype = torch.bfloat16 if device.type == "cuda" else torch.float32
    tokenizer = AutoTokenizer.from_pretrained(options.model)
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=dtype).eval()
    if options.bits:
        quantise(model, options.bits)
    settings = dict(temperature=options.temperature, top_k=options.top_k, top_p=options.top_p)
    sample = functools.partial(frit.torch.sample, **settings)
    decoder = Decoder(model.to(device), options.context, sample)
    if options.seed is not None:
        torch.manual_seed(options.seed)

    print("Write a line, or end with Ctrl-D. The first reply compiles the model.", file=sys.stderr)
    chat = []
    for line in filter(None, map(str.strip, sys.stdin)):
        chat.append({"role": "user", "content": line})
        reply = answer(decoder, tokenizer, chat, options.max_tokens)
        chat.append({"role": "assistant", "content": reply})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--bits", type=int, choices=[4, 8], help="quantise the weights")
    devices = [f"cuda:{n}" for n in range(torch.cuda.device_count())]
    devices = ["cuda", *devices, "cpu"] if devices else ["cpu"]
    parser.add_argument("--device", choices=devices, default=devices[0])
    parser.add_argument("--context", type=int, default=1024, help="the most tokens of a chat")
    parser.add_argument("--max-tokens", type=int, default=256, help="the most tokens of a reply")
    parser.add_argument("--temperature", type=float, default=0.6, help="0 takes the likeliest")
    parser.add_argument("--top-k", type=int, default=40)
    parser.add_argument("--top-p", type=float, default=0.9)
    parser.add_argument("--seed", type=int)
    try:
        run(parser.parse_args())
    except (frit.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    except KeyboardInterrupt:
        sys.exit(130)


if __name__ == "__main__":
    main()
