#!/usr/bin/env python3
"""Writes MiniLM as minilm.frit and minilm.safetensors, which need only Frit's runtime.

    python examples/minilm/export.py --target=cuda:sm_80 --target=cpu:x86-64-v3 FOLDER

examples/embed/minilm.c runs them.
"""

import argparse
import sys
from pathlib import Path

from model import DEFAULT_MODEL, build
from safetensors.torch import save_file
from transformers import AutoModel

import frit


def export(model: str, targets: list[str], folder: Path) -> None:
    text, weights = build(AutoModel.from_pretrained(model).eval())
    folder.mkdir(parents=True, exist_ok=True)
    frit.compile(text, ";".join(targets)).save(folder / "minilm.frit")
    save_file(weights, folder / "minilm.safetensors")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--model", default=DEFAULT_MODEL, help="a name on the hub, or a folder")
    parser.add_argument("--target", action="append", help="repeat it for several; default: cpu")
    arguments = parser.parse_args()
    try:
        export(arguments.model, arguments.target or ["cpu"], arguments.folder)
    except (frit.Error, OSError, ValueError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
