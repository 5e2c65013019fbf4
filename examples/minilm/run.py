#!/usr/bin/env python3
"""Ranks sentences against a query, with a pretrained MiniLM that Frit compiles.

    python examples/minilm/run.py --target=vulkan "Where can I eat?" "A café" "A garage"

Needs the `frit`, `torch` and `transformers` packages.
"""

import argparse
import sys

from model import DEFAULT_MODEL, DTYPES, Encoder

import frit

QUERY = "How do I make my program run faster?"
SENTENCES = [
    "The cat slept on the windowsill all afternoon.",
    "A compiler can speed up code by fusing its loops.",
    "Let the dough rise for an hour before baking.",
    "Profile the application first, then optimise the slowest part.",
    "She ran the marathon in under three hours.",
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("query", nargs="?", default=QUERY)
    parser.add_argument("sentences", nargs="*", default=SENTENCES)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--target", default="cpu", help="cpu, cuda or vulkan")
    parser.add_argument("--dtype", default="f32", choices=DTYPES)
    arguments = parser.parse_args()

    try:
        encoder = Encoder(arguments.model, arguments.target, arguments.dtype)
        embeddings = encoder([arguments.query, *arguments.sentences])
    except (frit.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")

    cosines = (embeddings[1:] @ embeddings[0]).tolist()
    print(arguments.query)
    for cosine, sentence in sorted(zip(cosines, arguments.sentences, strict=True), reverse=True):
        print(f"{cosine:7.3f}  {sentence}")


if __name__ == "__main__":
    main()
