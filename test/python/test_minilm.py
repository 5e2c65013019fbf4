"""The pretrained MiniLM of examples/minilm gives the embeddings that `transformers` does.

FRIT_MINILM names a folder that holds the model, for a host that cannot reach the hub.
"""

import os
import subprocess
import sys

import pytest
import torch
import torch.nn.functional as F

from harness import ROOT, validate

EXAMPLE = ROOT / "examples/minilm"
sys.path.insert(0, str(EXAMPLE))

from model import DEFAULT_MODEL, Encoder  # noqa: E402

MODEL = os.environ.get("FRIT_MINILM", DEFAULT_MODEL)
BATCHES = [
    [
        "Yes.",
        "A compiler can speed up code by fusing its loops, so that values stay in registers.",
        "Le café coûte 3 €.",
    ],
    ["", "The cat slept on the windowsill."],
]


def reference(bert, ids, mask):
    with torch.no_grad():
        hidden = bert(input_ids=ids.long(), attention_mask=mask.long()).last_hidden_state
    return F.normalize((hidden * mask[..., None]).sum(1) / mask.sum(1, keepdim=True))


@pytest.mark.parametrize(("dtype", "least"), [("f32", 0.9999), ("f16", 0.999), ("bf16", 0.999)])
def test_one_module_embeds_padded_batches_of_any_size(target, dtype, least):
    encoder = Encoder(MODEL, target, dtype)
    for sentences in BATCHES:
        ids, mask = encoder.tokenize(sentences)
        assert not mask.all()
        embeddings = encoder(sentences)
        torch.testing.assert_close(embeddings.norm(dim=1), torch.ones(len(sentences)))
        assert F.cosine_similarity(embeddings, reference(encoder.bert, ids, mask)).min() >= least
    if dtype == "f16":
        validate(encoder.text, target)


def test_the_command_ranks_the_related_sentence_first():
    sentences = ["The train leaves at noon.", "Kittens like to nap in the sun.", "Buy more flour."]
    done = subprocess.run(
        [sys.executable, EXAMPLE / "run.py", f"--model={MODEL}", "A sleeping cat", *sentences],
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines()[1].endswith(sentences[1])
