"""Compiles, inspects and runs programs, through the tools or the Python package."""

import re

from bench.builder import trace
from harness.build import run_tool
from harness.validators import validate


def _flags(options):
    return [f"--pipeline-options={options}"] if options else []


def module(programs):
    """One module from a dict of name: (body, argument, ...), as `trace` takes them."""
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
