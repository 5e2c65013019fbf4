"""Holds one entry's compiled results to eager's."""

import functools
import traceback
import warnings
from typing import NamedTuple

import torch
from torch.utils import _pytree as pytree

import frit.torch
from harness.backend import get_gradients
from opinfo.samples import RUNS, choose_samples, enlarge, get_entries, get_function, spoil, widen

OUTCOMES = {
    "passes": "Every sample compiles whole and agrees with eager",
    "random": "Compiles whole, but is random or uninitialised: only shapes and types are compared",
    "lacking": "Agrees with eager, but PyTorch runs an op that Frit lacks in some sample",
    "untraced": "PyTorch cannot run some sample as one graph, even with the backend `aot_eager`",
    "absent": "The entry has no samples for this run that eager accepts",
    "wrong": "Some result differs from eager's",
    "failed": "An error or a crash in Frit",
}
#: Floats that differ from eager's by more than this are judged against float64.
TOLERANCES = {torch.float32: 1e-4, torch.complex64: 1e-4, torch.float64: 1e-7, torch.cdouble: 1e-7}
#: The most samples in one graph. Much of a compile's cost is the same for one as for several.
BATCH = 8


class Verdict(NamedTuple):
    outcome: str
    why: str = ""
    #: How the calls on spoilt samples differed from eager's.
    notes: tuple[str, ...] = ()


class Wrong(Exception):
    pass


def observe(function, samples):
    """For each sample, its outputs, its arguments afterwards, and its gradients."""
    samples = [each.map(lambda x: x) for each in samples]
    torch.manual_seed(0)
    outputs = function(samples)
    inputs = [each.get_tensors() for each in samples]
    wanted = [x for each in inputs for x in each if x.requires_grad]
    differentiable = any(getattr(y, "requires_grad", False) for y in pytree.tree_leaves(outputs))
    gradients = iter(get_gradients(outputs, wanted) if wanted and differentiable else ())
    return [
        pytree.tree_leaves([y, xs, [next(gradients, None) for x in xs if x.requires_grad]])
        for y, xs in zip(outputs, inputs, strict=True)
    ]


def is_as_accurate(ours, eagers, exact):
    """Each element is eager's, or is within a last place and twice eager's largest error."""
    unit, same = torch.finfo(ours.dtype).eps, ours.isclose(eagers, 0, 0, equal_nan=True)
    same |= ours.isclose(exact.to(ours.dtype), 0, 0, equal_nan=True)
    errors = (eagers.double() - exact).abs().nan_to_num(0, 0, 0)
    allowed = 2 * errors.max() + unit * exact.abs().nan_to_num(0, 0, 0)
    return bool((same | ((ours.double() - exact).abs() <= allowed)).all())


def compare(found, expected, get_exact):
    for position, (a, b) in enumerate(zip(found, expected, strict=True)):
        if a is None or b is None:  # A gradient that one side knows to be zero.
            assert all(each is None or not each.any() for each in (a, b)), "a gradient is missing"
            continue
        tolerance = TOLERANCES.get(getattr(b, "dtype", torch.float64), 0)
        try:
            torch.testing.assert_close(a, b, rtol=tolerance, atol=tolerance, equal_nan=True)
        except AssertionError as failure:
            is_inexact = torch.is_tensor(b) and b.is_floating_point() and describe(a) == describe(b)
            if not (is_inexact and is_as_accurate(a, b, get_exact()[position].double())):
                raise AssertionError(f"value {position}: {failure}") from None


def describe(x):
    return (x.shape, x.dtype) if torch.is_tensor(x) else x


#: The ops that may give the position of any of several equal values, and where they take the axis.
FREE_TIES = {"topk": 2, "kthvalue": 2, "median": 1, "nanmedian": 1}


def follow_positions(op, axis_argument):
    """`op`, with the elements that its positions name in the place of those."""

    def function(*arguments, **named):
        results, x = op(*arguments, **named), arguments[0]
        if torch.is_tensor(results) or x.ndim == 0:
            return results
        axis = named.get("dim", (*arguments[axis_argument:], -1)[0])
        values, positions = results
        positions = positions if positions.ndim == x.ndim else positions.unsqueeze(axis)
        return values, x.detach().gather(axis, positions)

    return function


class Trial:
    """One entry in one run."""

    def __init__(self, run, name, settings):
        self.run, self.name, self.settings = RUNS[run], name, settings
        self.entry = get_entries(self.run.modules)[name]
        self.op = op = get_function(self.entry, self.run)
        if op and name in FREE_TIES:
            op = follow_positions(op, FREE_TIES[name])
        self.compared, self.notes = False, []

        def function(samples):
            # The copies make programs compute the views, which as outputs they leave to PyTorch.
            outputs = [op(*arguments, **named) for arguments, named in samples]
            return pytree.tree_map_only(torch.Tensor, torch.clone, outputs)

        self.function = function

    def find_refusal(self, sample):
        """What eager raises for the sample, if anything."""
        try:
            observe(self.function, [sample])
        except Exception as refusal:
            return refusal
        return None

    def is_accepted(self, sample):
        # What the CPU refuses, such as a divisor of 0, is undefined on CUDA or ends its context.
        if self.settings.device == "cuda":
            refusal = self.find_refusal(sample.map(torch.Tensor.cpu))
            if refusal and not isinstance(refusal, NotImplementedError):
                return False
        return self.find_refusal(sample) is None

    def is_random(self, sample):
        generators = [torch, torch.cuda] if self.settings.device == "cuda" else [torch]
        observe(self.function, [sample])
        after = [each.get_rng_state() for each in generators]
        torch.manual_seed(0)
        before = [each.get_rng_state() for each in generators]
        return "empty" in self.name or not all(map(torch.equal, before, after))

    def check_call(self, compiled, samples):
        @functools.cache
        def observe_exactly():
            widened = [wide if self.is_accepted(wide := widen(x)) else x for x in samples]
            return observe(self.function, widened)

        found, expected = (observe(each, samples) for each in (compiled, self.function))
        for i, (sample, ours, theirs) in enumerate(zip(samples, found, expected, strict=True)):
            try:
                if self.is_random(sample):
                    pairs = [each for each in zip(ours, theirs, strict=True) if each[1] is not None]
                    assert all(describe(a) == describe(b) for a, b in pairs), "shapes or types"
                else:
                    compare(ours, theirs, lambda i=i: observe_exactly()[i])
                    self.compared |= any(torch.is_tensor(y) and y.numel() for y in theirs)
            except AssertionError as failure:
                raise Wrong(f"{sample}: {failure}") from None

    def check_spoilt(self, compiled, samples):
        for i in {0, len(samples) // 2, len(samples) - 1}:
            for how, spoilt in spoil(samples[i]):
                changed = [*samples[:i], spoilt, *samples[i + 1 :]]
                is_accepted = self.is_accepted(spoilt)
                try:
                    self.check_call(compiled, changed) if is_accepted else observe(
                        compiled, changed
                    )
                except Exception as failure:
                    if is_accepted:
                        self.notes.append(shorten(f"{how}: {type(failure).__name__}: {failure}"))
                else:
                    if not is_accepted:
                        self.notes.append(shorten(f"{how}: only eager raises: {spoilt}"))

    def enlarge(self, samples):
        """The samples for the second call of a dynamic run."""
        if not self.run.dynamic:
            return samples
        return [big if self.is_accepted(big := enlarge(x)) else x for x in samples]

    def check_batch(self, samples):
        torch.compiler.reset()
        options = dict(target=self.settings.target)
        compiled = torch.compile(
            self.function, backend="frit", fullgraph=True, dynamic=self.run.dynamic, options=options
        )
        self.check_call(compiled, samples)
        if self.run.dynamic:
            self.check_call(compiled, self.enlarge(samples))
        if self.settings.spoil:
            self.check_spoilt(compiled, samples)

    def draw_samples(self):
        count = self.run.samples if self.settings.samples is None else self.settings.samples
        samples = (
            choose_samples(self.entry, self.run, self.settings.device, count) if self.op else []
        )
        return list(filter(self.is_accepted, samples))

    def fails_without_frit(self):
        """Whether the graph that PyTorch traces raises even when PyTorch runs it."""
        torch.compiler.reset()
        traced = torch.compile(
            self.function, backend="aot_eager", fullgraph=True, dynamic=self.run.dynamic
        )
        samples = self.draw_samples()
        try:
            observe(traced, samples)
            observe(traced, self.enlarge(samples))
        except Exception:
            return True
        return False

    def judge(self):
        samples = self.draw_samples()
        frit.torch._fallbacks.warned.clear()
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", frit.torch.EagerWarning)
            for first in range(0, len(samples), BATCH):
                self.check_batch(samples[first : first + BATCH])
        lacking = [str(each.message) for each in caught if each.category is frit.torch.EagerWarning]
        outcome = "lacking" if lacking else "passes" if self.compared else "random"
        return Verdict(
            outcome if samples else "absent", shorten("".join(lacking[:1])), tuple(self.notes)
        )


def shorten(text):
    return " ".join(text.split())[:500]


def judge(run, name, settings):
    trial = Trial(run, name, settings)
    try:
        return trial.judge()
    except Wrong as failure:
        return Verdict("wrong", shorten(str(failure)))
    except Exception as failure:
        if settings.verbose:
            traceback.print_exc()
        cause = getattr(failure, "inner_exception", failure)
        why = shorten(f"{type(cause).__name__}: {cause}")
    return Verdict("untraced" if trial.fails_without_frit() else "failed", why)
