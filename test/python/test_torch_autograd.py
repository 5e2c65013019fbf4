"""Frit's own functions as nodes of PyTorch's autograd, and derivatives across a compiled graph."""

import pickle

import numpy as np
import pytest
import torch
from torch import func
from torch.autograd import forward_ad

import frit
import frit.torch
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401
from test_torch_ops import RECURRENCES


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def take_tangent(function, x):
    with forward_ad.dual_level():
        return forward_ad.unpack_dual(function(forward_ad.make_dual(x, x.cos()))).tangent


def take_gradients(order, function, x):
    x = x.clone().requires_grad_()
    y = function(x)
    for _ in range(order):
        (y,) = torch.autograd.grad(y.sin().sum(), x, create_graph=True)
    return y


def total(function):
    return lambda x: function(x).sin().sum()


#: Each takes a function of one tensor, and that tensor.
DERIVATIVES = {
    "second": lambda f, x: take_gradients(2, f, x),
    "tangent": take_tangent,
    "gradient_of_tangent": lambda f, x: take_gradients(1, lambda x: take_tangent(f, x), x),
    "jvp": lambda f, x: func.jvp(f, (x,), (x.cos(),)),
    "jvp_of_grad": lambda f, x: func.jvp(func.grad(total(f)), (x,), (x.cos(),)),
    "third": lambda f, x: take_gradients(3, f, x),
    "vjp": torch.no_grad()(lambda f, x: func.vjp(f, x)[1](f(x))),
    "hessian": lambda f, x: func.hessian(total(f))(x),
    "forward_twice": lambda f, x: func.jacfwd(func.jacfwd(total(f)))(x),
    "vmap_of_grad": lambda f, x: func.vmap(func.grad(total(f)), 2)(torch.stack([x, -x], 2)),
}


# frit.jit and modules


def layer(x, w, scale):
    return (x @ w * scale).tanh() * x


def test_gradients_of_a_jitted_function(target):
    jitted = frit.jit(layer, target=target, dynamic={"x": [0]})
    for rows in (2, 5):
        check(layer, leaf(3, rows).t(), leaf(3, 3), 0.5, target=target, compiled=jitted)


@pytest.mark.parametrize("derivative", DERIVATIVES)
def test_other_derivatives_of_a_jitted_function(derivative):
    x, w = torch.randn(2, 2, 2, dtype=torch.float64)
    found, expected = (
        DERIVATIVES[derivative](lambda x, f=f: f(x, w, 0.5), x) for f in (frit.jit(layer), layer)
    )
    assert_same(found, expected, 1e-10)


def test_results_that_are_unused_or_integers():
    jitted, x = frit.jit(lambda x: (x.argmax(0), x.exp(), x * x)), leaf(4)
    position, _, square = jitted(x)
    square.sum().backward()
    assert position == x.argmax() and not position.requires_grad
    assert_same(x.grad, 2 * x)


def test_a_write_to_an_argument_before_the_backward_pass_is_noticed():
    h = leaf(3) * 1
    y = frit.jit(lambda h: h * h)(h)
    y.mul_(2)
    h.add_(1)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_jitted_function_inside_a_compiled_one():
    jitted = frit.jit(layer)
    compiled = Compiled(lambda x, w: jitted(x.sin(), w, 0.5) + x, fullgraph=False, strict=False)
    check(lambda x, w: layer(x.sin(), w, 0.5) + x, leaf(2, 3), leaf(3, 3), compiled=compiled)


def product(donated=False):
    graph = frit.Graph()
    x, w = graph.input("x", "f32", [3], donated=donated), graph.input("w", "f32", [3])
    return graph.compile(x * w)


def test_a_module_takes_keywords_and_arrays_beside_tracked_tensors():
    x, w, out = leaf(3), np.float32([1, 2, 3]), torch.empty(3)
    assert product()(w=w, x=x, out=out) is out
    out.sum().backward()
    assert x.grad.tolist() == [1, 2, 3]
    with torch.no_grad():
        assert not product()(x, w).requires_grad


def test_a_donated_argument_is_written_as_by_an_op_in_place():
    def scale(module, x, w):
        h = x * 2
        assert module(h, w) is h
        return h

    check(lambda x, w: x * 2 * w, leaf(3), leaf(3), compiled=lambda *a: scale(product(True), *a))
    with pytest.raises(frit.ArgumentError, match="it is written, but the tensor requires a grad"):
        product(True)(leaf(3), leaf(3))


def test_a_module_without_its_source_refuses_the_backward_pass():
    x = leaf(3)
    y = pickle.loads(pickle.dumps(product()))(x, x)
    assert_same(y, x * x)
    with pytest.raises(frit.ArgumentError, match="a derivative needs the source"):
        y.sum().backward()


# The recurrences


def close_over(loop, device="cpu"):
    """Frit's recurrence and the loop, as functions of a vector that scales each operand."""
    inputs = [torch.rand(shape, device=device) - 0.5 for shape in RECURRENCES[loop]]
    fused = getattr(frit.torch, loop.__name__)

    def scale(x):
        return [each * x[i] for i, each in enumerate(inputs)]

    def join(y, state):
        return torch.cat([y.flatten(), state.flatten()])

    return lambda x: join(*fused(*scale(x), return_state=True)), lambda x: join(*loop(*scale(x)))


@pytest.mark.parametrize("derivative", ["second", "tangent", "jvp_of_grad"])
@pytest.mark.parametrize("loop", RECURRENCES)
def test_derivatives_of_a_recurrence(loop, derivative):
    x = torch.rand(5) + 1
    assert_same(*(DERIVATIVES[derivative](f, x) for f in close_over(loop)), 1e-4)


def take_second(function, x):
    return func.grad(total(func.grad(total(function))))(x)


@pytest.mark.parametrize("derivative", [take_tangent, DERIVATIVES["jvp"], take_second])
@pytest.mark.parametrize("loop", RECURRENCES)
def test_compiled_derivatives_of_a_recurrence(loop, derivative, target):
    (fused, plain), x = close_over(loop, home(target)), torch.rand(5, device=home(target)) + 1
    assert_same(Compiled(derivative, target)(fused, x), derivative(plain, x), 1e-4)


# Derivatives from outside a compiled graph


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_dual_inputs_keep_their_tangents():
    def function(x):
        return (x @ x).sin()

    compiled, x = Compiled(function, strict=False, fullgraph=False), torch.randn(3, 3)
    assert_same(compiled(x), function(x))
    assert_same(take_tangent(compiled, x), take_tangent(function, x))


def test_double_backward_is_refused_rather_than_zero():
    def function(x):
        return x.cumsum(0).sin().sum()

    x = leaf(3)
    (slope,) = torch.autograd.grad(Compiled(function)(x), x, create_graph=True)
    assert_same(slope, torch.autograd.grad(function(x), x))
    with pytest.raises(RuntimeError, match="double backward"):
        (slope + x).sum().backward()


@pytest.mark.parametrize("route", ["backend", "jit"])
def test_a_lazy_negation_or_zero_may_be_a_cotangent(route):
    function = Compiled(torch.sin) if route == "backend" else frit.jit(lambda x: x.sin())
    x, ones = torch.zeros(2, requires_grad=True), torch.ones(2)
    for _ in range(2):
        assert torch.autograd.grad(function(x), x, ones)[0].tolist() == [1, 1]
        assert torch.autograd.grad(function(x), x, torch._neg_view(ones))[0].tolist() == [-1, -1]
        assert torch.autograd.grad(function(x).sgn().sum(), x)[0].tolist() == [0, 0]
