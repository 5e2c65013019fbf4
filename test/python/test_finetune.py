"""LoRA on the first layer of the pretrained distilgpt2 follows eager's loss.

FRIT_DISTILGPT2 names a folder that holds the model, for a host that cannot reach the hub.
"""

import os

from bench import finetune
from harness.backend import fresh_backend  # noqa: F401

MODEL = os.environ.get("FRIT_DISTILGPT2", "distilbert/distilgpt2")


def load_texts(tokenizer):
    """The benchmark's own are the manual's, whose lengths change with each edit."""
    text = "A compiler can speed up code by fusing its loops, which keeps values on chip. " * 4
    tokens = tokenizer(text)["input_ids"]
    return [{"input_ids": tokens[i : 2 * i + 8]} for i in range(6 * finetune.BATCH)]


def test_batches_of_any_length_share_a_few_programs(monkeypatch):
    monkeypatch.setattr(finetune, "load_texts", load_texts)
    found, expected = (finetune.train(MODEL, 6, compiled, n_layer=1) for compiled in (True, False))
    assert len(found.losses) == 6 and finetune.measure_drift(found, expected) < 1e-3
    # One trace is for the first length, and one for all others.
    assert len(found.lengths) >= 4 and 0 < found.programs <= 12
