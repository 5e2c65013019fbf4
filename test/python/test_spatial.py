"""Convolution, pooling, batch norm, resizing and random bits keep their descriptions' promises."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.torch import load_file

import frit
from frit import ops
from fuzz.gradients import Checker
from harness import ROOT, check, run, run_tool
from spatial_cases import CASES

EXAMPLES = sorted({case.op.split()[0] for case in CASES} | {"random_bits"})


def write_cases(dtype, dynamic):
    return "".join(case.text(dtype, dynamic) for case in CASES)


def build(function, *tensors, sizes=0):
    """The text of a function of arguments like `tensors`, and of some run-time sizes."""
    graph = frit.Graph()
    nodes = [graph.input(f"x{i}", x.dtype, x.shape) for i, x in enumerate(tensors)]
    results = function(*nodes, *(graph.scalar(f"n{i}", "index") for i in range(sizes)))
    return graph.source(*results)


def evaluate(function, target, *tensors):
    """The results on `target`, where the interpreter agrees on seeded arguments."""
    text = build(function, *tensors)
    check(text, target)
    return run(text, target, *tensors)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("passes", [[], ["--unfuse"]], ids=["fused", "unfused"])
def test_the_interpreter_equals_pytorch(passes, dynamic, tmp_path):
    files = [tmp_path / "inputs.safetensors", tmp_path / "outputs.safetensors"]
    flags = ["--target=interpreter", f"--save-inputs={files[0]}", f"--output={files[1]}"]
    text = run_tool("frit-opt", *passes, source=write_cases("f64", dynamic)).stdout
    run_tool("frit-run", "-", *flags, source=text)
    inputs, outputs = map(load_file, files)
    for case in CASES:
        expected = case.reference(**{name: inputs[f"{case.name}.{name}"] for name in case.operands})
        torch.testing.assert_close(
            [outputs[f"{case.name}.result{i}"] for i in range(len(case.results))],
            list(expected) if isinstance(expected, tuple) else [expected],
            rtol=1e-10,
            atol=1e-11,
            msg=lambda message, name=case.name: f"{name}: {message}",
        )


def test_each_attribute_agrees_with_the_interpreter(target):
    check(write_cases("f16", dynamic=False), target)


def test_each_attribute_agrees_at_run_time_sizes():
    """On a CPU alone: a GPU has several variants of each kernel, which take long to compile."""
    said = run_tool("frit-run", "-", "--check", source=write_cases("f32", dynamic=True)).stdout
    assert said.count(": ok") == len(CASES)


@pytest.mark.parametrize("op", EXAMPLES)
def test_the_example_agrees_with_the_interpreter(op, target):
    check((ROOT / "examples" / f"{op}.mlir").read_text(), target)


def test_gradients_match_finite_differences():
    checker = Checker((), "")
    assert list(checker.check({case.name: case.text("f64", dynamic=True) for case in CASES})) == []
    assert checker.judged["adjoint"] > len(CASES) / 2
    assert checker.judged["differences"] > 5 * len(CASES)


def convolve_and_pool(x, w, stride, padding, dilation, groups):
    windows = dict(strides=[stride], low=[padding], high=[padding])
    return (
        ops.convolution(x, w, **windows, dilations=[dilation], groups=groups),
        ops.max_pool(x, window=[groups + 1], **windows, ceil=True),
        ops.average_pool(x, window=[groups + 1], **windows),
        ops.resize(x, method="nearest", sizes=[stride * 5]),
    )


def test_settings_may_be_known_only_at_run_time(target):
    x, w = torch.randn(2, 6, 11), torch.randn(4, 3, 3)
    text = build(convolve_and_pool, x, w, sizes=4)
    expected = (
        F.conv1d(x, w, None, 3, 1, 2, 2),
        F.max_pool1d(x, 3, 3, 1, ceil_mode=True),
        F.avg_pool1d(x, 3, 3, 1, count_include_pad=False),
        F.interpolate(x, 15, mode="nearest-exact"),
    )
    torch.testing.assert_close(frit.compile(text, target=target)(x, w, 3, 1, 2, 2), expected)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ((0, 1, 1, 2), "'strides' to be from 1"),
        ((1, 0, 6, 2), "room for a window"),
        ((1, 1, 1, 3), "'groups' that fit"),
    ],
)
def test_run_time_settings_that_do_not_fit_are_refused(settings, expected):
    x, w = torch.zeros(2, 6, 11), torch.zeros(4, 3, 3)
    text = build(convolve_and_pool, x, w, sizes=4)
    flags = [f"--input=n{i}={value}" for i, value in enumerate(settings)]
    done = run_tool("frit-run", "-", "--target=interpreter", *flags, source=text, status=1)
    assert expected in done.stderr
    with pytest.raises(frit.ArgumentError, match="needs"):
        frit.compile(text, target="cpu")(x, w, *settings)


def test_integers_keep_their_sign_and_their_width(target):
    def function(x, w, b, u):
        return (
            ops.convolution(x, w, b, low=[1], high=[1]),
            ops.average_pool(x.to("i32"), window=[3], low=[1]),
            ops.max_pool(x, window=[2], low=[2]),
            ops.max_pool(u, window=[2], low=[2]),
        )

    x, w = (torch.randint(-128, 128, (2, 3, n), dtype=torch.int8) for n in (7, 3))
    b, u = torch.tensor([10**6, -7], dtype=torch.int32), x.view(torch.uint8).clone()
    expected = (
        F.conv1d(x.double(), w.double(), b.double(), padding=1).int(),
        F.pad(x.double(), (1, 0), value=math.nan).unfold(2, 3, 1).nanmean(3).int(),
        F.pad(x, (2, 0), value=-128).unfold(2, 2, 1).amax(3),
        F.pad(u, (2, 0)).unfold(2, 2, 1).amax(3),
    )
    torch.testing.assert_close(tuple(evaluate(function, target, x, w, b, u)), expected)


def test_the_padding_is_never_a_maximum_and_nan_always_is(target):
    def function(x):
        return ops.max_pool(x, window=[3], low=[1], high=[1], strides=[2], with_positions=True)

    x = torch.tensor([-math.inf, -math.inf, 1, math.nan, 5, 5])
    maxima, positions = evaluate(function, target, x)
    torch.testing.assert_close(maxima, x[[0, 3, 3]], equal_nan=True)
    assert positions.tolist() == [0, 3, 3]


@pytest.mark.parametrize("sizes", [0, 1], ids=["static", "dynamic"])
def test_random_bits_are_threefry(sizes, target):
    def function(key, count=37):
        return ops.random_bits(key, sizes=[count, 3], stream=2**32 - 1)

    # With this key and stream, position 0 is the published test vector of all zeros.
    key = torch.tensor([0, 1], dtype=torch.int32)
    text = build(function, key, sizes=sizes)
    check(text, target)
    first, second = map(np.asarray, run(text, target, key, *[37] * sizes))
    assert (first[0, 0], second[0, 0]) == (0x6B200159, 0x99BA4EFE)
    assert len(np.unique([first, second])) == 2 * 37 * 3


def test_tied_elements_of_an_adaptive_window_share_its_gradient():
    x = torch.zeros(2, 3, requires_grad=True)
    y = frit.jit(lambda x: ops.adaptive_max_pool(x, sizes=[1, 2]))(x)
    assert torch.autograd.grad(y.sum(), x)[0].tolist() == [[0.25, 0.5, 0.25]] * 2


def test_a_transposed_pool_checks_its_windows_at_launch():
    def spread(x):
        return ops.average_pool(x, window=[2], transposed=True, sizes=[3])

    function = frit.jit(spread, dynamic={"x": [0]})
    assert function(torch.ones(2)).tolist() == [0.5, 1, 0.5]
    with pytest.raises(frit.ArgumentError):
        function(torch.ones(5))
