"""Compiles, inspects and runs programs, through the tools or the Python package."""

import json
import re
import tempfile
from pathlib import Path

from harness.build import run_tool
from harness.validators import validate

BITS = {"i1": 1, "i8": 8, "i16": 16, "i32": 32, "i64": 64}
BITS |= {"f16": 16, "bf16": 16, "f32": 32, "f64": 64}


def _flags(options):
    return [f"--pipeline-options={options}"] if options else []


def module(programs):
    """One module from a dict of name: (body, argument, ...), as `trace` takes them."""
    from bench.tracing import trace

    return "".join(
        trace(*program, name=re.sub(r"\W+", "_", name)) for name, program in programs.items()
    )


def check(text, target, *flags, options=""):
    """Every function of `text` agrees with the interpreter. `flags` go to frit-run.

    A process costs more than a small function, so give this many at once.
    """
    arguments = ["-", f"--target={target}", "--check", *flags, *_flags(options)]
    said = run_tool("frit-run", *arguments, source=text).stdout
    if not any(flag.startswith("--function") for flag in flags):
        assert said.count(": ok") == len(re.findall(r"func\.func @", text)) > 0
    validate(text, target, *_flags(options))


def emit(text, target, what, options=""):
    """The text that `frit-compile --emit` gives."""
    arguments = ["-", f"--target={target}", f"--emit={what}", *_flags(options)]
    return run_tool("frit-compile", *arguments, source=text).stdout


def load(text, target, options=""):
    """The callable that the Python package compiles."""
    import frit

    compiled = frit.compile(text, target=target, pipeline_options=options)
    validate(text, target, *_flags(options))
    return compiled


def run(text, target, *arguments):
    """The results of the module's one function on host arrays, always as a tuple."""
    results = load(text, target)(*arguments)
    return results if isinstance(results, tuple) else (results,)


def kernels(text, target, options=""):
    """How many kernels each function has. This needs no device."""
    import frit

    functions = frit.compile(text, target=target, pipeline_options=options).functions
    return {name: len(function.kernels) for name, function in functions.items()}


def outputs(text, target, *flags, env=None):
    """The bytes of each result on seeded inputs, by name."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "results.safetensors")
        arguments = ["-", f"--target={target}", f"--output={path}", *flags]
        run_tool("frit-run", *arguments, source=text, env=env)
        file = path.read_bytes()
    validate(text, target)
    start = 8 + int.from_bytes(file[:8], "little")
    entries = json.loads(file[8:start])
    entries.pop("__metadata__", None)
    return {name: file[start:][slice(*entry["data_offsets"])] for name, entry in entries.items()}
