"""Runs PyTorch's own op tests, `op_db`, through the backend in strict mode.

Each entry runs in a process of its own, so a crash is counted like any outcome.
"""

import argparse
import gc
import json
import multiprocessing
import os
import sys
import textwrap
import warnings
from multiprocessing.connection import wait
from pathlib import Path

import torch
from torch.testing._internal import common_methods_invocations as suite
from torch.utils import _pytree as pytree

import frit.torch
from harness.backend import duplicate, get_gradients

OUTCOMES = {
    "passes": "Every sample compiles whole and agrees with eager",
    "random": "Compiles whole, but is random or uninitialised: only shapes and types are compared",
    "lacking": "Strict mode refuses some sample, by the name of an op that Frit lacks",
    "untraced": "PyTorch cannot capture some sample as one graph, for any backend",
    "absent": "The entry has no samples of this type on this device",
    "wrong": "Some result differs from eager's",
    "failed": "An error or a crash in Frit",
}
TOLERANCES = {torch.float32: 1e-4, torch.float64: 1e-7, torch.float16: 1e-2, torch.bfloat16: 4e-2}


class Wrong(Exception):
    pass


def get_name(entry):
    return ".".join(filter(None, [entry.name, entry.variant_test_name]))


def choose_samples(entry, settings):
    dtype = getattr(torch, settings.dtype)
    if not entry.supports_dtype(dtype, "cpu"):
        return []
    differentiate = settings.gradients and entry.supports_autograd
    samples = list(entry.sample_inputs("cpu", dtype, requires_grad=differentiate))
    count = min(len(samples), settings.samples or len(samples))
    chosen = (samples[i * (len(samples) - 1) // max(count - 1, 1)] for i in range(count))
    return [((each.input, *each.args), each.kwargs) for each in chosen]


def evaluate(function, samples):
    """For each sample, its outputs, its gradients, and its arguments afterwards."""

    def copy(x):
        return duplicate(x, x.device) if x.layout == torch.strided else x

    torch.manual_seed(0)
    leaves, structure = pytree.tree_flatten(samples, lambda x: isinstance(x, torch.Size))
    samples = structure.unflatten(copy(x) if torch.is_tensor(x) else x for x in leaves)
    outputs = function(samples)
    inputs = [[x for x in pytree.tree_leaves(each) if torch.is_tensor(x)] for each in samples]
    wanted = [x for each in inputs for x in each if x.requires_grad]
    differentiable = any(getattr(y, "requires_grad", False) for y in pytree.tree_leaves(outputs))
    gradients = iter(get_gradients(outputs, wanted) if wanted and differentiable else ())
    return [
        pytree.tree_leaves([y, xs, [next(gradients, None) for x in xs if x.requires_grad]])
        for y, xs in zip(outputs, inputs, strict=True)
    ]


def compare(found, expected, values=True):
    for a, b in zip(found, expected, strict=True):
        if a is None or b is None:  # A gradient that one side knows to be zero.
            assert all(each is None or not each.any() for each in (a, b)), "a gradient is missing"
        elif not values and torch.is_tensor(b):
            assert (a.shape, a.dtype) == (b.shape, b.dtype), "the shape or the type differs"
        else:
            tolerance = TOLERANCES.get(getattr(b, "dtype", torch.float64), 0)
            torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)


def check(entry, samples, settings):
    """Returns whether any sample's values could be compared."""
    op = entry.get_op()

    def function(samples):
        # The copies make programs compute the views, which as outputs they would leave to PyTorch.
        outputs = [op(*arguments, **named) for arguments, named in samples]
        return pytree.tree_map_only(torch.Tensor, torch.clone, outputs)

    torch.compiler.reset()
    options = dict(strict=True, target=settings.target)
    compiled = torch.compile(
        function, backend="frit", fullgraph=True, dynamic=settings.dynamic, options=options
    )
    found, expected = (evaluate(run, samples) for run in (compiled, function))
    compared = False
    for sample, ours, theirs in zip(samples, found, expected, strict=True):
        is_fixed = "empty" not in entry.name and not is_random(op, sample)
        compared |= is_fixed and any(torch.is_tensor(y) and y.numel() for y in theirs)
        try:
            compare(ours, theirs, values=is_fixed)
        except AssertionError as failure:
            shown = pytree.tree_map_only(torch.Tensor, lambda x: list(x.shape), sample)
            raise Wrong(f"{shown}: {failure}") from None
    return compared


def is_random(op, sample):
    evaluate(lambda given: [op(*given[0][0], **given[0][1])], [sample])
    return not torch.equal(torch.get_rng_state(), torch.manual_seed(0).get_state())


def classify(failure):
    cause = getattr(failure, "inner_exception", failure)
    text = f"{type(cause).__name__}: {cause}"
    if isinstance(cause, Wrong):
        return "wrong", text
    if isinstance(cause, frit.torch.UnsupportedError):
        return "lacking", str(cause).partition(", and the backend")[0]
    # Whose fault it is shows in the last of Frit's frames: the backend's own only starts tracing.
    frames, trace = [], cause.__traceback__
    while trace:
        frames, trace = [*frames, trace.tb_frame.f_code], trace.tb_next
    ours = [code.co_name for code in frames if "/frit/" in code.co_filename]
    is_tracing = isinstance(failure, torch._dynamo.exc.TorchDynamoException)
    return "untraced" if is_tracing and ours[-1:] in ([], ["backend"]) else "failed", text


def judge(entry, settings, pipe):
    # After a fork PyTorch makes a new pool, and aborts if autograd's threads race to do that.
    torch.set_num_threads(1)
    samples = choose_samples(entry, settings)
    try:
        batches = [samples[first : first + 8] for first in range(0, len(samples), 8)]
        compared = [check(entry, batch, settings) for batch in batches]
        pipe.send(("passes" if any(compared) else "random" if samples else "absent", ""))
    except Exception as failure:
        if settings.names and settings.verbose:
            raise
        outcome, why = classify(failure)
        pipe.send((outcome, " ".join(why.split())[:300]))


def judge_all(entries, settings):
    context, waiting, running = multiprocessing.get_context("fork"), list(entries), {}
    while waiting or running:
        while waiting and len(running) < settings.jobs:
            entry, (reader, writer) = waiting.pop(0), context.Pipe(duplex=False)
            process = context.Process(target=judge, args=(entry, settings, writer))
            process.start()
            writer.close()
            running[reader] = entry, process
        for reader in wait(running):
            entry, process = running.pop(reader)
            process.join()
            died = ("failed", f"exit status {process.exitcode}")
            yield get_name(entry), *(died if process.exitcode else reader.recv())


def write_page(path, names, settings):
    def listing(items):
        text = ", ".join(f"`{each}`" for each in sorted(items))
        return textwrap.fill(text, 110, break_on_hyphens=False) + "\n"

    total = sum(map(len, names.values()))
    samples = f"up to {settings.samples} samples of each" if settings.samples else "all samples"
    lowered = {str(getattr(op, "overloadpacket", op)) for op in frit.torch._lowerings.LOWERINGS}
    lines = [
        "# Supported PyTorch ops\n",
        f"Generated by `./dev opinfo --samples={settings.samples} --page={path}`, from the {total}"
        f" entries of `op_db` in PyTorch {torch.__version__.partition('+')[0]}:\n{samples},"
        f" in {settings.dtype}, on the target `{settings.target}`, in strict mode.\n",
        "| Outcome | Entries | Meaning |\n|---|---|---|",
        *(f"| {each} | {len(names[each])} | {meaning} |" for each, meaning in OUTCOMES.items()),
        "",
    ]
    for outcome in OUTCOMES:
        if names[outcome]:
            lines += [f"## {outcome.capitalize()}\n", listing(names[outcome])]
    lines += ["## Lowered directly\n", "PyTorch's decompositions reduce the rest to these.\n"]
    Path(path).write_text("\n".join([*lines, listing(lowered)]))


def main():
    parser = argparse.ArgumentParser(prog="./dev opinfo", description=__doc__)
    parser.add_argument("names", nargs="*", help="entries to run; by default all")
    parser.add_argument("--samples", type=int, default=8, help="of each entry, or 0 for all")
    parser.add_argument("--dtype", default="float32")
    parser.add_argument("--target", default="cpu", choices=["cpu", "vulkan"])
    parser.add_argument("--gradients", action="store_true", help="compare gradients too")
    parser.add_argument("--dynamic", action="store_true", help="compile with dynamic=True")
    parser.add_argument("--jobs", type=int, default=multiprocessing.cpu_count())
    parser.add_argument("--page", help="write the lists to this Markdown file")
    parser.add_argument(
        "--results",
        type=Path,
        help="keep the outcomes in this JSON file; entries that it has run again only if named",
    )
    parser.add_argument("--verbose", action="store_true", help="show named entries' tracebacks")
    settings = parser.parse_args()
    results = {}
    if settings.results and settings.results.exists():
        results = json.loads(settings.results.read_text())
    wanted = settings.names or set(map(get_name, suite.op_db)) - set(results)
    entries = [each for each in suite.op_db if get_name(each) in wanted]
    if unknown := set(settings.names) - set(map(get_name, entries)):
        parser.error(f"op_db has no entries {sorted(unknown)}")

    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    os.environ["FRIT_CACHE_BYTES"] = "0"
    # Dynamo cannot trace the suite's way to seed an op, and `evaluate` has its own.
    suite.wrapper_set_seed = lambda op, *arguments, **named: op(*arguments, **named)
    # What PyTorch sets up on its first compile, each process then inherits.
    torch.compile(lambda x: x + 1, backend="frit")(torch.ones(2))
    gc.freeze()

    for name, outcome, why in judge_all(entries, settings):
        print(f"{outcome:9}{name}  {why}".rstrip(), flush=True)
        results[name] = outcome, why
        if settings.results:
            settings.results.write_text(json.dumps(results, indent=1))
    names = {each: [name for name in results if results[name][0] == each] for each in OUTCOMES}
    print(", ".join(f"{len(names[each])} {each}" for each in OUTCOMES))
    if settings.page:
        write_page(settings.page, names, settings)
    return bool(names["wrong"] or names["failed"])


if __name__ == "__main__":
    sys.exit(main())
