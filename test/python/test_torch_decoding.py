"""Decoding: its launches, sampling in the model's program, `generate`, and the chat example."""

import functools
import sys
from unittest import mock

import pytest
import torch
import transformers as hf

import frit.torch
from bench import generate, timing
from bench.models.decoder import Decoder as Llama
from frit._module import compile_cached
from harness import ROOT, run_tool
from harness.backend import Compiled, assert_same, fresh_backend, home  # noqa: F401

sys.path.insert(0, str(ROOT / "examples/chat"))

from chat import DEFAULT_MODEL, Decoder, answer
from quantise import Linear4, Linear8


def find_chances(logits, temperature, top_k, top_p):
    """As Transformers has them."""
    warpers = [hf.TemperatureLogitsWarper(temperature)]
    warpers += [hf.TopKLogitsWarper(top_k)] if top_k else []
    warpers += [hf.TopPLogitsWarper(top_p)] if top_p else []
    return functools.reduce(lambda x, warp: warp(None, x), warpers, logits).softmax(-1)


@pytest.mark.parametrize(("top_k", "top_p"), [(None, None), (5, None), (None, 0.8), (12, 0.7)])
def test_tokens_come_with_the_chances_that_transformers_gives(target, top_k, top_p):
    def step(x, w):
        return frit.torch.sample(x @ w, 1.3, top_k, top_p)

    x, w, draws = torch.randn(1, 4), torch.randn(4, 40), 4000
    compiled = Compiled(step, target)
    tokens = compiled(x.repeat(draws, 1).to(home(target)), w.to(home(target))).cpu()
    counts, expected = tokens.bincount(minlength=40), find_chances(x @ w, 1.3, top_k, top_p)[0]
    assert (
        (counts - draws * expected).abs() <= 5 * (draws * expected).sqrt() + (expected > 0)
    ).all()
    assert len(compiled.modules) == 1


def test_the_warpers_of_transformers_compile_too():
    logits = torch.randn(2, 300)
    compiled = Compiled(lambda x: find_chances(x, 0.7, 20, 0.9))
    assert_same(compiled(logits), find_chances(logits, 0.7, 20, 0.9))


def test_each_row_may_have_settings_of_its_own():
    logits = torch.randn(3, 50).bfloat16()
    logits[:, 7], logits[:, 9] = 6, -torch.inf
    compiled = Compiled(frit.torch.sample)
    settings = torch.tensor([0, 100.0, 100.0]), 80, torch.tensor([1, 0, 1.0])
    tokens = torch.stack([compiled(logits, *settings) for _ in range(40)])
    assert (tokens[:, :2] == 7).all() and len(tokens[:, 2].unique()) > 10 and (tokens != 9).all()


@pytest.mark.parametrize("top_k", [None, 4])
def test_a_row_of_temperature_0_takes_the_first_of_equal_logits(top_k):
    logits = torch.tensor([0, 3, 1, 3, 3.0]).repeat(64, 1)
    tokens = Compiled(frit.torch.sample)(logits, torch.tensor([0, 0.01]).repeat(32), top_k)
    assert {*tokens[0::2].tolist()} == {1} and {*tokens[1::2].tolist()} == {1, 3, 4}


@pytest.mark.parametrize(
    "wrong",
    [
        dict(temperature=-1),
        dict(temperature=torch.ones(2, 1)),
        dict(top_k=0),
        dict(top_k=torch.tensor([2, 3])),
        dict(top_p=1.5),
        dict(top_p=torch.ones(3)),
        dict(logits=torch.zeros(2, 0)),
    ],
)
def test_a_bad_setting_is_named(wrong):
    with pytest.raises(frit.ArgumentError, match=next(iter(wrong))):
        frit.torch.sample(**dict(logits=torch.zeros(2, 4)) | wrong)


def test_a_bad_value_in_a_tensor_of_settings_is_named():
    compiled, logits, good = Compiled(frit.torch.sample), torch.zeros(2, 4), torch.ones(2)
    with pytest.raises(frit.CheckError, match="expected a temperature of 0 or more"):
        compiled(logits, torch.tensor([1, -0.1]), None, good)
    with pytest.raises(frit.CheckError, match="expected a top_p from 0 to 1"):
        compiled(logits, good, None, torch.tensor([0.9, 90]))
    assert len(compiled.modules) == 1


@torch.no_grad()
@pytest.mark.parametrize(("kind", "error"), [(Linear8, 0.02), (Linear4, 0.2)])
def test_a_quantised_layer_is_one_kernel(kind, error):
    linear, x = torch.nn.Linear(128, 96), torch.randn(1, 128)
    layer = kind(linear)
    compiled = Compiled(layer)
    assert_same(compiled(x), layer(x))
    assert_same(layer(x), linear(x), error)
    assert len(compiled.modules[0].kernels) == 1


def count_launches(source):
    flags = "--target=cuda:sm_90a", "--emit=plan-memory"
    return run_tool("frit-compile", "-", *flags, source=source).stdout.count("kernel.launch ")


@torch.no_grad()
def test_a_layer_of_decoding_takes_nine_launches():
    """Two norms, four products, the cache's update, and attention in two parts."""
    counts = []
    for layers in (2, 3):
        model = Llama((layers, 1024, 256), 64, 1, 16, torch.bfloat16)
        compiled, inputs = Compiled(model), (torch.tensor([[3]]), torch.tensor([200]))
        assert_same(compiled(*inputs), model(*inputs))
        counts.append(count_launches(compiled.sources[0]))
    assert counts[1] - counts[0] == 9


def test_smollm2_generates_the_tokens_of_eager(monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["generate", "--no-inductor", "--tokens=12"])
    monkeypatch.setattr(generate, "ROUNDS", 1)
    monkeypatch.setattr(timing, "keep_freed_memory", lambda: None)
    with mock.patch("frit.torch._program.compile_cached", wraps=compile_cached) as compile:
        assert generate.main() == 0
    assert compile.call_count == 1 and "| 12 of 12 |" in capsys.readouterr().out


def test_smollm2_gives_the_greedy_tokens_of_eager(capsys):
    tokenizer = hf.AutoTokenizer.from_pretrained(DEFAULT_MODEL)
    model = hf.AutoModelForCausalLM.from_pretrained(DEFAULT_MODEL, dtype=torch.float32)
    decoder = Decoder(model, 128, functools.partial(frit.torch.sample, temperature=0))
    chat = []
    for question in ("Why is the sky blue?", "And grass?"):
        chat.append({"role": "user", "content": question})
        inputs = tokenizer.apply_chat_template(
            chat, add_generation_prompt=True, return_tensors="pt"
        )
        tokens = model.generate(**inputs, max_new_tokens=16, do_sample=False)
        expected = tokenizer.decode(tokens[0, inputs["input_ids"].shape[1] :], True)
        assert answer(decoder, tokenizer, chat, 16) == expected
        chat.append({"role": "assistant", "content": expected})
        printed = capsys.readouterr()
        assert printed.out == expected + "\n" and "a second" in printed.err
        assert "full" not in printed.err
    chat.append({"role": "user", "content": "Tell me a long story."})
    answer(decoder, tokenizer, chat, 128)
    assert "the context is full" in capsys.readouterr().err
