"""A CPU's products: tiles that threads share, plans for hints, and the packing of windows."""

import re

import pytest

from bench.tracing import trace
from frit.ops import apply
from harness import check, emit, module, outputs
from test_schedules import level  # noqa: F401


def multiply(a, b):
    return a @ b


def network(taps, **settings):
    """The convolution between two others is free to run channels last."""

    def compute(x, first, w):
        low = [n // 2 for n in taps]
        h = apply("convolution", x, first).relu()
        return apply("convolution", h, w, low=low, high=low, **settings).tanh().sum([2, 3])

    return compute


def windows(channels, taps=(3, 3), dtype="f32", batch="1", **settings):
    shapes = f"{batch}x4x7x6", f"{channels}x4x1x1", f"40x{channels}x{taps[0]}x{taps[1]}"
    return network(taps, **settings), *(f"{shape}x{dtype}" for shape in shapes)


def stem(x, w):
    return apply("convolution", x, w, low=[3, 3], high=[3, 3], strides=[2, 2]).relu().sum([2, 3])


WINDOWS = {
    "whole_vectors": windows(64),
    "ragged_channels": windows(43, batch="?"),
    "strided": windows(32, strides=[2, 2]),
    "five_taps": windows(20, (5, 5), "bf16"),
    "one_line": windows(100, (1, 3), "f64", dilations=[1, 2]),
    "stem": (stem, "2x3x20x18xf32", "24x3x7x7xf32"),
}


def ragged(image, weight, axes=None, prologue=lambda x: x, **settings):
    """A convolution whose taps or channels end inside a vector."""
    rank = weight.count("x") - 2
    if axes:
        settings |= dict.fromkeys(("input_axes", "weight_axes", "result_axes"), axes)
    settings |= dict(low=[2] * rank, high=[2] * rank)
    return lambda x, w: apply("convolution", prologue(x), w, **settings), image, weight


LAST = 0, 3, 1, 2
RAGGED = {
    "few_channels": ragged("?x9x11x5xf32", "12x9x7x5xf32", LAST, strides=[2, 1]),
    "several_vectors": ragged("2x6x7x20xf32", "9x5x3x20xf32", LAST, lambda x: 1 / (x * x + 1)),
    "taps_of_a_volume": ragged("1x3x4x6x19xf32", "8x3x3x5x7xf32", strides=[1, 2, 1]),
    "long_taps": ragged("?x2x9x70xf32", "10x2x3x11xf32", strides=[1, 4]),
    "stem_of_a_video": ragged("1x3x2x6x9xf32", "16x3x3x7x7xf32", result_axes=(0, 4, 1, 2, 3)),
}


# A weight's gradient sums the pixels, here in lines of 7, and every other one in a long line.
RAGGED |= {
    "short_lines": ragged("3x20x5x7xf32", "3x18x7x7xf32", (1, 0, 2, 3)),
    "strided_line": ragged("2x20x159xf32", "2x18x81xf32", (1, 0, 2), dilations=[2]),
}


def test_ragged_runs_agree_with_the_interpreter(level):  # noqa: F811
    check(module(RAGGED), level, "--size=2")


@pytest.mark.parametrize("name", RAGGED)
def test_no_vector_spans_two_runs(name):
    """Such a vector has an address for each lane, and is read element by element."""
    text = emit(trace(*RAGGED[name]), "cpu:x86-64-v3", "schedule")
    assert not re.search(r"kernel\.read constant .* if .* -> f32", text)


def test_a_strip_of_f64_shrinks_to_fit_in_scratch():
    transposed = lambda a, b: a.mT @ b, "40x96xf64", "40x8xf64"
    check(trace(*transposed), "cpu,scratch_bytes=8192")


def test_windows_agree_with_the_interpreter(level):  # noqa: F811
    check(module(WINDOWS), level, "--size=2")


@pytest.mark.parametrize("keys", ["scratch_bytes=16384", "vector_bytes=64,vector_registers=32"])
def test_windows_on_other_processors(keys):
    check(module(WINDOWS), f"cpu,{keys}", "--size=2")


@pytest.mark.parametrize("batch", ["1", "?"])
def test_channels_last_windows_meet_their_weights_where_those_lie(batch):
    text = emit(trace(*windows(64, batch=batch)), "cpu:x86-64-v3", "choose-layouts")
    assert "kernel.innermost = array<i64: 1>" in text
    assert "reads it faster in this layout" not in text


@pytest.mark.parametrize("rows", [0, 1, 37, 530, 1100])
def test_a_plan_for_any_hint_serves_any_rows(rows):
    left = {hint: f"?x70xf32 {{frit.hints = [{hint}]}}" for hint in (1, 16, 49, 2000)}
    programs = {f"for_{hint}": (multiply, a, "70x50xf32") for hint, a in left.items()}
    check(module(programs), "cpu", f"--size={rows}")


@pytest.mark.parametrize("rows", [33, 131, 530, 1100])
def test_threads_that_share_tiles_give_the_bits_of_one(rows):
    text = module(
        {
            "plain": (multiply, "?x700xf32", "700x200xf32"),
            "transposed": (lambda a, b: a.mT @ b.mT, "700x?xf32", "200x700xf32"),
        }
    )
    assert emit(text, "cpu", "schedule").count("span") == 2
    for name in "plain", "transposed":
        flags = f"--size={rows}", f"--function={name}"
        one, *more = (outputs(text, "cpu", *flags, env={"FRIT_NUM_THREADS": n}) for n in "137")
        assert more == [one, one]
    if rows == 131:
        check(text, "cpu", f"--size={rows}")
