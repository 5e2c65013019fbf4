"""Calls that go past AOTAutograd's wrappers behave as those that go through them."""

import contextlib
import sys

import pytest
import torch
import torch.nn.functional as F
from torch._dynamo import compiled_autograd
from torch.utils.checkpoint import checkpoint

import frit
from harness.backend import Compiled, fresh_backend  # noqa: F401


@contextlib.contextmanager
def watching_wrappers():
    """Gives a list that gains an entry for each call of a function in AOTAutograd's wrappers."""
    calls = []

    def watch(frame, event, _):
        if event == "call" and frame.f_code.co_filename.endswith("runtime_wrappers.py"):
            calls.append(frame.f_code.co_name)

    sys.setprofile(watch)
    try:
        yield calls
    finally:
        sys.setprofile(None)


def leaves(*shapes):
    return [torch.randn(shape, requires_grad=True) for shape in shapes]


def step(function, arguments):
    """The outputs and the gradients. Those of the outputs are transposed, expanded or absent."""
    outputs = function(*arguments)
    first, *rest = [y for y in outputs if y.requires_grad]
    seed = torch.arange(first.numel(), dtype=first.dtype).view(first.shape[::-1])
    loss = (first.permute(*reversed(range(first.ndim))) * seed).sum()
    loss = loss + sum(y.sum() for y in rest[:1])
    wanted = [x for x in arguments if x.requires_grad]
    return [*outputs, *torch.autograd.grad(loss, wanted, allow_unused=True)]


def warm(function, arguments):
    compiled = Compiled(function, strict=False)
    step(compiled, arguments)
    return compiled


# Each has whether its later calls are direct.
FUNCTIONS = {
    "several_outputs": (True, lambda x, w: [(x @ w).tanh(), x.exp(), w * 2, *x.max(1)]),
    "view_of_a_result": (True, lambda x, w: [(x.view(2, 3, 6) @ w).relu().view(6, 6)]),
    "transposed_result": (True, lambda x, w: [x.T * w.T]),
    "gradient_that_is_viewed": (True, lambda x, w: [(x.view(36) + 1).view(2, 18), w.sin()]),
    "op_in_eager": (True, lambda x, w: [x.abs().add(1).lgamma() * w]),
    "view_of_an_input": (False, lambda x, w: [x * w, x[1:]]),
    "chunks_of_a_result": (True, lambda x, w: [*(x * w).chunk(2)]),
    "result_and_its_view": (False, lambda x, w: [(y := x * w), y[1:]]),
    "input_without_a_gradient": (False, lambda x, w: [x * w.detach()]),
}


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_later_calls_agree_with_eager(name):
    is_direct, function = FUNCTIONS[name]
    compiled, arguments = warm(function, leaves((6, 6), (6, 6))), leaves((6, 6), (6, 6))
    with watching_wrappers() as calls:
        found = step(compiled, arguments)
    assert (not calls) == is_direct
    expected = step(function, arguments)
    torch.testing.assert_close(found, expected, rtol=1e-4, atol=1e-4)
    for ours, eagers in zip(found, expected, strict=True):
        assert ours is None or ours.requires_grad == eagers.requires_grad


def test_inference_is_direct_and_tells_autograd_of_its_writes():
    compiled, x = Compiled(lambda x: x.add_(1) * 2), torch.zeros(4)
    compiled(x)
    y = (leaves(4)[0] * x).sum()
    with watching_wrappers() as calls:
        assert compiled(x).tolist() == [4] * 4
    assert not calls and torch.is_grad_enabled()
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.backward()


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_host_takes_views_as_eager_does(dynamic):
    def function(x):
        slices = [torch.ops.aten.slice(x + 1, -1, 1 - len(x), None, 2), (x + 2)[:, :, 1:-9]]
        squeezed = [(x + 3).squeeze([]), (x + 4).squeeze([0, 1]), x.sum().view([]).permute([])]
        return *slices, *squeezed, (x + 5).diagonal(1, 0, 2)[0].unsqueeze(0).expand(2, -1)

    x = torch.randn(4, 1, 5)
    found, expected = Compiled(function, dynamic=dynamic)(x), function(x)
    torch.testing.assert_close(found, expected, check_stride=True)


def test_running_statistics_are_updated():
    def function(x, mean, variance):
        return [F.batch_norm(x, mean, variance, training=True)]

    (x,) = leaves((8, 3))
    ours, eagers = ([x, torch.zeros(3), torch.ones(3)] for _ in range(2))
    compiled = warm(function, ours)
    step(function, eagers)
    with watching_wrappers() as calls:
        found = step(compiled, ours)
    assert not calls
    torch.testing.assert_close([found, ours], [step(function, eagers), eagers], rtol=0, atol=1e-4)


def test_saved_tensors_are_checked_kept_and_freed_as_in_eager():
    (x,) = leaves(5)
    compiled = warm(lambda x: [x.sin()], [x])
    loss = compiled(x)[0].sum()
    for keep in (True, False):
        torch.testing.assert_close(torch.autograd.grad(loss, x, retain_graph=keep)[0], x.cos())
    with pytest.raises(RuntimeError, match="a second time"):
        loss.backward()
    loss = compiled(x)[0].sum()
    x.detach().add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


@pytest.mark.parametrize("function", [lambda x: [x.sin()], lambda x: [(x @ x).sin()]])
def test_a_second_derivative_is_refused(function):
    (x,) = leaves((4, 4))
    (gradient,) = torch.autograd.grad(warm(function, [x])(x)[0].sum(), x, create_graph=True)
    torch.testing.assert_close(gradient, torch.autograd.grad(function(x)[0].sum(), x)[0])
    with pytest.raises(RuntimeError, match="double backward"):
        torch.autograd.grad(gradient.sum(), x, allow_unused=True)


def test_checkpoints_and_autocast():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            return [checkpoint(layer, x, w, use_reentrant=False).float()]

    arguments, layer = leaves((4, 4), (4, 4)), lambda x, w: (x @ w).sin()
    expected, plain = step(function, arguments), layer
    layer = Compiled(plain)
    with torch.autocast("cpu", torch.bfloat16):
        layer(*arguments).sum().backward()
    for _ in range(2):
        torch.testing.assert_close(step(function, arguments), expected, rtol=0.05, atol=0.3)


def test_a_subclass_as_a_gradient_is_refused():
    class Odd(torch.Tensor):
        __torch_function__ = torch._C._disabled_torch_function_impl

    (x,) = leaves(5)
    (y,) = warm(lambda x: [x.sin()], [x])(x)
    with pytest.raises(frit.ArgumentError, match="as an output's gradient, found a Odd"):
        y.backward(torch.ones(5).as_subclass(Odd))


def test_compiled_autograd_still_finds_the_graph():
    (x,), compiled = leaves(5), Compiled(lambda x: x.sin().sum())
    for count in (1, 2, 3):
        loss = compiled(x)
        with compiled_autograd._enable(torch.compile(backend="eager", fullgraph=True)):
            loss.backward()
        torch.testing.assert_close(x.grad, count * x.cos())
