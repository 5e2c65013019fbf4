"""Stencils, phases and the gradients of windows are right, and do the work of their forward ops."""

import itertools
import math
import tempfile

import pytest
import torch
from safetensors.torch import load_file

from frit import ops
from fuzz.gradients import Checker
from harness import check, emit, module, run, run_tool

LAST = dict.fromkeys(("input_axes", "result_axes"), (0, 3, 1, 2))


def depthwise(taps, groups=6, **settings):
    margins = dict(low=[taps // 2] * 2, high=[taps // 2] * 2)
    return lambda x, w: ops.convolution(x, w, groups=groups, **margins, **settings).tanh()


POOL = dict(window=[3, 3], strides=[2, 2], low=[1, 1], high=[1, 1])
STENCILS = {
    "first": (depthwise(3), "2x6x21x52xf32", "6x1x3x3xf32"),
    "wide": (depthwise(7), "1x6x26x37xbf16", "6x1x7x7xbf16"),
    "last": (depthwise(7, 20, **LAST), "1x13x26x20xf32", "20x1x7x7xf32"),
    "strided": (depthwise(3, strides=[2, 2]), "1x6x39x101xf32", "6x1x3x3xf32"),
    "dilated": (depthwise(3, dilations=[2, 3], flip=[0]), "1x6x21x52xf16", "6x1x3x3xf16"),
    "any_size": (depthwise(3), "?x6x?x?xf32", "6x1x3x3xf32"),
    "maxima": (lambda x: ops.max_pool(x, **POOL, with_positions=True), "3x37x101xf32"),
    "bytes": (lambda x: ops.max_pool(x, **POOL), "3x37x101xi8"),
    "means": (lambda x: ops.average_pool(x, **POOL, axes=[0, 1]), "19x37x24xf32"),
}


def test_stencils_agree_with_the_interpreter(target):
    check(module(STENCILS), target)


def test_windows_take_the_stencil_schedule():
    assert emit(module(STENCILS), "cpu", "schedule").count('schedule = "stencil"') == len(STENCILS)


def transposed(spacing, low, stride=1, dilation=1):
    settings = dict(input_dilations=[spacing], strides=[stride], dilations=[dilation], flip=[0])
    return lambda x, w: ops.convolution(x, w, **settings, low=[low], high=[7])


# A deep input with one output channel takes the other form: a product, and then a fold.
PHASES = {
    f"case{k}": (transposed(*steps), f"1x{depth}x9xf64", f"1x{depth}x{taps}xf64")
    for k, (taps, depth, *steps) in enumerate(
        itertools.product((1, 4, 7), (2, 16), (2, 3, 6), (-1, 5), (1, 2), (1, 2, 3))
    )
}


def assert_same_meaning(*texts, tolerance):
    results = []
    for text in texts:
        with tempfile.TemporaryDirectory() as folder:
            path = f"{folder}/results.safetensors"
            run_tool("frit-run", "-", "--target=interpreter", f"--output={path}", source=text)
            results.append(load_file(path))
    assert len(results[0]) == texts[0].count("func.func")
    torch.testing.assert_close(*results, rtol=0, atol=tolerance)


def test_phases_mean_what_their_convolution_does():
    text = module(PHASES)
    assert_same_meaning(text, run_tool("frit-opt", "--unfuse", source=text).stdout, tolerance=1e-12)


def test_phases_agree_with_the_interpreter(target):
    some = dict(list(PHASES.items())[::11])
    check(module(some).replace("f64", "f32"), target)


def test_phases_may_be_known_only_at_run_time():
    def function(x, w, spacing, dilation):
        return transposed(spacing, 5)(x, w), transposed(spacing, 5, 2, dilation)(x, w)

    text = module(dict(main=(function, "?x3x?xf32", "2x3x?xf32", "index", "index")))
    for size, spacing in ((2, 7), (5, 1), (5, 3)):
        flags = [f"--input=arg2={spacing}", "--input=arg3=2", f"--size={size}"]
        check(text, "cpu", *flags)


@pytest.mark.parametrize("depth", [1, 16], ids=["phases", "fold"])
def test_an_infinity_reaches_only_the_results_that_it_is_a_term_of(depth, target):
    def function(x, w):
        return ops.convolution(x, w, input_dilations=[2], flip=[0], low=[1], high=[1])

    text = module(dict(main=(function, f"1x{depth}x4xf32", f"1x{depth}x3xf32")))
    for operand, expected in ((0, [1, 2, 3]), (1, [0, 2, 4, 6])):
        arguments = [torch.ones(1, depth, 4), torch.ones(1, depth, 3)]
        arguments[operand][0, 0, 1] = math.inf
        (y,) = run(text, target, *arguments)
        assert y.flatten().isinf().nonzero().flatten().tolist() == expected
        assert not y.isnan().any()


def slide(size, stride, dilation):
    def function(x):
        x = x.pad(low=[1, -1], high=[0, 2], fill=0.0).window(axis=0, size=2)
        return x.window(axis=1, size=size, stride=stride, dilation=dilation).sin()

    return function


def resizing(size, **settings):
    return lambda x: ops.resize(x, sizes=[size], **settings)


METHODS = [
    *(dict(method="nearest", rounding=each) for each in ("half_down", "floor", "ceil")),
    dict(method="linear"),
    dict(method="cubic"),
    dict(method="linear", antialias=True, exclude_outside=True),
    dict(method="cubic", antialias=True),
]
COORDINATES = ("half_pixel", "half_pixel_symmetric", "align_corners", "asymmetric")
GRADIENTS = {
    **{
        f"window{k}": (slide(*steps), "3x29xf64")
        for k, steps in enumerate(itertools.product((1, 3, 7), (1, 2, 4), (1, 2, 3)))
    },
    **{
        f"resize{k}": (resizing(size, coordinates=mode, scales=scales, **method), "2x7xf64")
        for k, (method, mode, (size, scales)) in enumerate(
            itertools.product(METHODS, COORDINATES, [(21, []), (3, []), (16, [1.5]), (9, [4.0])])
        )
    },
}


@pytest.mark.parametrize("dynamic", [False, True])
def test_gradients_of_windows_and_resizes_match_finite_differences(dynamic):
    functions = {name: module({name: program}) for name, program in GRADIENTS.items()}
    if dynamic:
        some = list(GRADIENTS.items())[::3]
        functions = {name: module({name: (f, "3x?xf64")}) for name, (f, _) in some}
    checker = Checker((), "")
    assert list(checker.check(functions)) == []
    assert checker.judged["adjoint"] > len(functions) / 2


def test_those_gradients_need_no_scatter():
    programs = {
        "window": (slide(7, 2, 1), "3x?xf32"),
        "resize": (resizing(21, method="cubic"), "3x?xf32"),
        "adaptive": (lambda x: ops.adaptive_average_pool(x, sizes=[5]), "3x?xf32"),
        "maxima": STENCILS["maxima"],
    }
    derived = run_tool("frit-opt", "--vjp", "--unfuse", source=module(programs)).stdout
    assert derived.count("func.func") >= len(programs)
    assert "axis.scatter" not in derived


def test_interleaved_runs_agree_with_the_interpreter(target):
    def spread(x, y):
        return x.reshape([5, 37, 1]).expand([5, 37, 3]).reshape([5, 111]) + y

    def crop(x, y):
        return ops.stack([x, y], 2).reshape([5, 74]).narrow(axis=1, start=1, size=73)

    programs = {
        "twice": (resizing(74, method="nearest"), "5x37xbf16"),
        "thrice": (spread, "5x37xf32", "5x111xf32"),
        "cropped": (crop, "5x37xf32", "5x37xf32"),
        "any_size": (lambda x, y: ops.stack([x, y.exp()], 2), "?x?xf32", "?x?xf32"),
    }
    check(module(programs), target)


def test_operands_are_padded_for_the_matrix_units():
    def convolve(x, w):
        return ops.convolution(x, w, low=[1, 2], high=[1, 0], strides=[2, 1], flip=[1])

    def weight_gradient(x, g):
        axes = dict.fromkeys(("input_axes", "weight_axes", "result_axes"), (1, 0, 2, 3))
        return ops.convolution(x, g, low=[1, 1], high=[1, 1], **axes)

    programs = {
        "three": (convolve, "2x3x19x21xf16", "24x3x3x3xf16"),
        "any_size": (convolve, "?x5x?x21xf16", "24x5x3x3xf16"),
        "computed": (lambda x, w: convolve(x.tanh(), w), "2x16x19x21xf16", "8x16x3x3xf16"),
        "weights": (weight_gradient, "4x6x16x16xf16", "4x8x16x16xf16"),
        "odd": (lambda a, b: a @ b, "259x261xf16", "261x263xf16"),
        "depthwise": STENCILS["last"],
    }
    for target in ("cuda:sm_80", "cuda:sm_90a"):
        flags = [f"--set-target=spec={target}", "--unfuse", "--pad-operands=threshold=1"]
        padded = run_tool("frit-opt", *flags, source=module(programs)).stdout
        assert all("kernel.stored" in each for each in padded.split("func.func")[1:])
        check(padded, target, "--simulate")
        assert_same_meaning(module(programs), padded, tolerance=2e-2)


def test_the_gradient_of_a_depthwise_weight_is_split(target):
    def function(x, g):
        axes = dict(input_axes=(3, 0, 1, 2), weight_axes=(3, 0, 1, 2), result_axes=(1, 0, 2, 3))
        return ops.convolution(x, g, low=[1, 1], high=[1, 1], batch_groups=8, **axes)

    text = module(dict(main=(function, "6x44x40x8xf32", "6x44x40x8xf32")))
    assert "axis.reduce sum" in emit(text, target, "split-reductions")
    check(text, target)
