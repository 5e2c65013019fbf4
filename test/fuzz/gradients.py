"""Checks the derivatives of random programs, in f64.

For random u and v, jvp(v) must equal finite differences wherever the program is smooth,
⟨vjp(u), v⟩ must equal ⟨u, jvp(v)⟩, and a target must agree with the interpreter.
"""

import argparse
import re
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import load_file, save_file

from .__main__ import BUILD
from .recipe import Recipe
from .table import PRIMITIVES

#: Tensors by "function.name", as frit-run reads and writes them.
Tensors = dict[str, NDArray[Any]]
STEP = 1e-6
BATCH = 16
#: With a second function in the module, frit-run puts each function's name in the keys.
FILLER = "func.func @_(%x: tensor<f64>) -> tensor<f64> { return %x : tensor<f64> }\n"


class ToolError(Exception):
    pass


def call(tool: str, source: str, *flags: object) -> str:
    command = [str(BUILD / "bin" / tool), "-", *map(str, flags)]
    done = subprocess.run(command, input=source, capture_output=True, text=True, timeout=900)
    if done.returncode:
        raise ToolError(f"{tool} {' '.join(command[2:])}: {done.stderr[:2000]}")
    return done.stdout


def run(source: str, given: Tensors, target: str = "interpreter") -> tuple[Tensors, Tensors]:
    """The arguments, seeded where they are not `given`, and the results."""
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{name}.safetensors") for name in ("given", "inputs", "outputs")]
        flags = [f"--target={target}", f"--save-inputs={files[1]}", f"--output={files[2]}"]
        if given:
            save_file({key: np.array(x, order="C") for key, x in given.items()}, files[0])
            flags.append(f"--input={files[0]}")
        call("frit-run", source, *flags)
        return load_file(files[1]), load_file(files[2])


def prefixed(prefix: str, tensors: Tensors) -> Tensors:
    return {key.replace(".", f".{prefix}", 1): x for key, x in tensors.items()}


def dot(name: str, a: Tensors, b: Tensors) -> tuple[float, float]:
    """⟨a, b⟩ over one function's tensors, and the sum of its terms' magnitudes."""
    terms = [x * b[key] for key, x in a.items() if key.startswith(f"{name}.")]
    return sum(float(x.sum()) for x in terms), sum(float(np.abs(x).sum()) for x in terms)


def get_scale(x: NDArray[Any]) -> float:
    return float(np.abs(x[np.isfinite(x)]).max(initial=1.0))


@dataclass
class Checker:
    targets: Sequence[str] = ()
    vjp_options: str = ""
    #: How many elements or functions each check could judge.
    judged: Counter[str] = field(default_factory=Counter)

    def check(self, functions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """Yields the name of each function that is wrong, and how."""
        source = "".join(functions.values()) + FILLER
        generator = np.random.default_rng(0)

        def draw(like: Tensors) -> Tensors:
            floats = {key: x for key, x in like.items() if x.dtype == np.float64}
            return {key: generator.standard_normal(x.shape) for key, x in floats.items()}

        def move(x: Tensors, by: Tensors, step: float) -> Tensors:
            return x | {key: x[key] + step * each for key, each in by.items()}

        # Seeded arguments may be whole numbers, at which programs are not smooth.
        x, y = run(source, {})
        x, u, v = move(x, draw(x), 1e-3), draw(y), draw(x)
        low, high = (run(source, move(x, v, step))[1] for step in (-STEP, STEP))
        modes = {
            call("frit-opt", source, "--jvp"): x | prefixed("tangent_", v),
            call("frit-opt", source, f"--vjp={self.vjp_options}"): x | prefixed("grad_", u),
        }
        forward, reverse = (run(text, given)[1] for text, given in modes.items())

        with np.errstate(all="ignore"):
            for key in u:
                tangent = forward[key.replace(".", ".tangent_", 1)]
                if not self.matches_differences(low[key], forward[key], high[key], tangent):
                    yield key.split(".")[0], f"the tangent of {key} is not its finite difference"
            for name in functions:
                left, size = dot(name, prefixed("grad_", v), reverse)
                right, other_size = dot(name, prefixed("tangent_", u), forward)
                self.judged["adjoint"] += bool(np.isfinite(left - right) and size > 0)
                if abs(left - right) > 1e-9 * (size + other_size + 1):
                    yield name, f"<vjp(u), v> is {left}, and <u, jvp(v)> is {right}"
            for target in self.targets:
                for (text, given), expected in zip(modes.items(), (forward, reverse), strict=True):
                    for key, found in run(text, given, target)[1].items():
                        if found.dtype == np.float64 and not self.agrees(found, expected[key]):
                            yield key.split(".")[0], f"{key} on {target} is not the interpreter's"

    def matches_differences(self, low: Any, middle: Any, high: Any, tangent: Any) -> bool:
        left, right = (middle - low) / STEP, (high - middle) / STEP
        bound = 1e-4 * (np.abs(right) + get_scale(np.asarray(middle)) * 1e-3)
        judged = (np.abs(left - right) < bound) & np.isfinite(tangent)
        # Rounding that jumps many times within a step looks like a slope.
        judged &= np.abs(high - low) < 1
        self.judged["differences"] += int((judged & (tangent != 0)).sum())
        return not (judged & (np.abs(tangent - (left + right) / 2) > bound)).any()

    def agrees(self, found: NDArray[Any], expected: NDArray[Any]) -> bool:
        judged = np.isfinite(expected)
        self.judged["compiled"] += int((judged & (expected != 0)).sum())
        return bool((np.abs(found - expected) <= 1e-7 * get_scale(expected))[judged].all())

    def check_apart(self, functions: Mapping[str, str]) -> Iterator[tuple[str, str]]:
        """As `check`, but finds the functions that make a tool fail."""
        try:
            yield from list(self.check(functions))
        except ToolError as failure:
            items = list(functions.items())
            if len(items) == 1:
                yield items[0][0], str(failure)
                return
            for half in (items[: len(items) // 2], items[len(items) // 2 :]):
                yield from self.check_apart(dict(half))


def is_differentiable(text: str) -> bool:
    """Whether a function has a float argument and a float result, and no bit casts.

    Nor may it read negative integers as unsigned: such floats drown every difference.
    """
    if re.search(r"bitcast|uitofp .* i(32|64)", text):
        return False
    arguments, results = text[: text.index("{\n  ")].rsplit(") -> (", 1)
    return all(re.search(r"f(16|32|64)", s) for s in (arguments, results))


def draw_functions(seeds: range, elements: Sequence[str] = ("f64", "i32")) -> dict[str, str]:
    rules = [*PRIMITIVES, "guarded_read"]
    texts = {f"seed{s}": Recipe.draw(s, rules, elements).function.text(f"seed{s}") for s in seeds}
    return {name: text for name, text in texts.items() if is_differentiable(text)}


def main() -> int:
    parser = argparse.ArgumentParser("fuzz.gradients", description=__doc__, allow_abbrev=False)
    parser.add_argument("--first", type=int, default=0, help="the first program's seed")
    parser.add_argument("--count", type=int, default=1000, help="how many seeds")
    parser.add_argument("--target", action="append", default=[], help="also run compiled code")
    parser.add_argument("--vjp", default="", help="options, such as checkpoint-steps=2")
    parser.add_argument("--out", type=Path, default=BUILD / "fuzz", help="where failures go")
    options = parser.parse_args()
    checker, failed, count = Checker(options.target, options.vjp), set(), 0
    seeds = range(options.first, options.first + options.count)
    for first in range(0, len(seeds), BATCH):
        functions = draw_functions(seeds[first : first + BATCH])
        count += len(functions)
        for name, message in checker.check_apart(functions):
            options.out.mkdir(parents=True, exist_ok=True)
            path = options.out / f"gradient_{name}.mlir"
            path.write_text(functions[name])
            print(f"{path}: {message}", flush=True)
            failed.add(name)
    print(f"{count} programs, {len(failed)} failed; judged {dict(checker.judged)}")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
