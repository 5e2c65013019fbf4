"""Writes the first inputs of each fuzzer into a folder of its name, within the one given."""

import io
import itertools
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from fuzz.recipe import Recipe
from harness import ROOT, tool

TARGETS = ["cpu:x86-64-v4", "cuda:sm_90a", "vulkan:minimal"]
ARRAYS = [
    np.arange(6, dtype=">f4").reshape(2, 3),
    np.asfortranarray(np.arange(12, dtype=np.int16).reshape(2, 3, 2)),
    np.array(True),
    np.zeros((0, 2), np.uint64),
]


def draw_programs(count: int) -> Iterator[str]:
    return (Recipe.draw(seed).function.text("f") for seed in range(count))


def pipelines() -> Iterator[bytes]:
    files = sorted([*ROOT.glob("examples/*.mlir"), *ROOT.glob("examples/import/linalg*.mlir")])
    programs = [*(re.sub("//.*", "", file.read_text()) for file in files), *draw_programs(150)]
    for program, target in zip(programs, itertools.cycle(TARGETS)):
        yield f"// mlir {target}\n{program}".encode()


def modules() -> Iterator[bytes]:
    product = (ROOT / "examples/matmul_bias_act.mlir").read_text().replace("f32", "f16")
    for program in [product, *draw_programs(12)]:
        command = [tool("frit-compile"), "-", "--target=cuda:sm_90a", "-o", "-"]
        yield subprocess.check_output(command, input=program.encode())


def npy_files() -> Iterator[bytes]:
    for array, major in itertools.product(ARRAYS, (1, 2, 3)):
        np.lib.format.write_array(stream := io.BytesIO(), array, (major, 0))
        yield stream.getvalue()


def safetensors_files() -> Iterator[bytes]:
    tensors = {name: np.ascontiguousarray(a) for name, a in zip("abcd", ARRAYS, strict=True)}
    yield save(tensors, metadata={"format": "pt"})
    yield from (save({name: tensor}) for name, tensor in tensors.items())


SEEDS = dict(module=modules, npy=npy_files, pipeline=pipelines, safetensors=safetensors_files)

if __name__ == "__main__":
    for name, seeds in SEEDS.items():
        folder = Path(sys.argv[1], name)
        folder.mkdir(parents=True, exist_ok=True)
        for number, seed in enumerate(seeds()):
            (folder / f"seed{number}").write_bytes(seed)
