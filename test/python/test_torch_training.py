"""What the forward pass saves for the backward pass: overwritten buffers and random numbers."""

import copy
import re

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.checkpoint import checkpoint

from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


def count_saved_bytes(function, *arguments):
    """The memory that a call keeps for its backward pass, beyond its arguments."""
    storages = {}

    def note(tensor):
        storages[tensor.untyped_storage().data_ptr()] = tensor.untyped_storage().nbytes()
        return tensor

    with torch.autograd.graph.saved_tensors_hooks(note, lambda tensor: tensor):
        result = function(*arguments)
    given = {each.untyped_storage().data_ptr() for each in arguments}
    return result, sum(size for address, size in storages.items() if address not in given)


# Buffers that the forward pass overwrites


def test_spectral_norm_on_two_batches(target):
    model = nn.Sequential(nn.utils.spectral_norm(nn.Linear(4, 3))).to(home(target))
    twin, batches = copy.deepcopy(model), torch.randn(2, 5, 4, device=home(target))
    for run in (model, Compiled(twin, target)):
        (run(batches[0]).square().sum() - run(batches[1]).sum()).backward()
    assert_same(*([[p.grad for p in m.parameters()], [*m.buffers()]] for m in (twin, model)), 1e-4)


READS = {
    "map": lambda x, state: x * state.tril(),
    "view": lambda x, state: x * state.t()[1:2].clone(),
    "split": lambda x, state: x * (state.split([1, 2])[0] + 1),
    "index": lambda x, state: x.gather(0, state.gt(0).long()),
    "checkpoint": lambda x, state: checkpoint(torch.mul, x, state + 1, use_reentrant=False),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("read", READS)
def test_a_gradient_reads_a_buffer_as_it_was(read, dynamic):
    def step(x, state):
        y = READS[read](x, state)
        state.copy_(x.detach())
        return y

    check(step, leaf(3, 3), torch.randn(3, 3), dynamic=dynamic)


def test_a_gradient_reads_a_buffer_whose_data_is_replaced():
    def step(x, state):
        y = x * state.tril()
        state.data = x.detach() * 2
        return y

    check(step, leaf(3, 3), torch.randn(3, 3))


def test_a_gradient_reads_an_activation_as_it_was():
    def step(h):
        y = (h + 1).sin()
        h.mul_(2)
        return y

    check(lambda x: step(x * 1), leaf(5), compiled=lambda x: Compiled(step)(x * 1))


def test_a_buffer_that_both_passes_write():
    class Counting(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, count):
            ctx.count = count
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            ctx.count.add_(10)
            return grad, None

    def step(x, count):
        y = x * (count + 1)
        count.add_(1)
        return Counting.apply(y, count)

    check(step, leaf(3), torch.randn(3))


def test_only_the_part_of_a_buffer_that_is_read_is_saved():
    def step(x, queue):
        y = (x * queue[0].clone()).sin().cos().exp().sum()
        queue.mul_(0.5)
        return y

    _, saved = count_saved_bytes(Compiled(step), leaf(64), torch.randn(100, 64))
    assert saved <= 2 * 64 * 4


def test_a_later_write_to_a_saved_weight_is_noticed():
    x, weight = leaf(2, 3), leaf(4, 3)
    y = Compiled(lambda x, weight: x @ weight[1:].t())(x, weight)
    with torch.no_grad():
        weight.mul_(2)
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        y.sum().backward()


def test_a_graph_may_be_retained_after_one_was_not():
    x, compiled = leaf(4, 4), Compiled(lambda x: (x @ x).sin().sum())
    expected = torch.autograd.grad(compiled(x), x)
    y = compiled(x)
    for _ in range(2):
        assert_same(torch.autograd.grad(y, x, retain_graph=True), expected, 0)


def test_lengths_share_the_program_that_reads_a_saved_slice():
    def function(x, w):
        return (x @ w)[:, 0] @ w

    compiled = Compiled(function, dynamic=None)
    for length in range(5, 9):
        check(function, torch.randn(4, length, 8), leaf(8, 8), compiled=compiled)
    assert len(compiled.modules) == 4


# Random numbers


@torch.library.custom_op("frit_test::noise", mutates_args=[])
def noise(x: torch.Tensor) -> torch.Tensor:
    return torch.rand_like(x)


noise.register_fake(torch.empty_like)


@torch.compiler.nested_compile_region
def noisy_region(x):
    return torch.rand_like(x)


DRAWS = {
    "randn_like": torch.randn_like,
    "randint_like": lambda x: torch.randint_like(x, 1000),
    "uniform": lambda x: torch.empty_like(x).uniform_(),
    "log_normal": lambda x: torch.empty_like(x).log_normal_().log(),
    "exponential": lambda x: torch.empty_like(x).exponential_(),
    "random_in_eager": lambda x: torch.poisson(x * 50),
    "dirichlet_in_eager": torch._sample_dirichlet,
    "custom_op": noise,
    "region": noisy_region,
}


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
@pytest.mark.parametrize("draw", DRAWS)
def test_equal_draws_are_independent(draw):
    def function(x, w):
        return w * DRAWS[draw](x), w * DRAWS[draw](x)

    w = torch.ones(2000, requires_grad=True)
    pair = Compiled(function, strict=False)(torch.ones(2000), w)
    assert abs(torch.stack(pair).corrcoef()[0, 1]) < 0.1
    assert_same(torch.autograd.grad(pair[0].sum(), w), pair[0], 0)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
@pytest.mark.parametrize("repeat", ["checkpoint", "no_memory"])
@pytest.mark.parametrize("draw", ["log_normal", "random_in_eager", "region"])
def test_a_recomputed_draw_gives_the_same_numbers(draw, repeat):
    def block(w):
        return w * DRAWS[draw](w.detach())

    def function(w):
        return checkpoint(block, w, use_reentrant=False) if repeat == "checkpoint" else block(w)

    w = torch.ones(100, requires_grad=True)
    with torch._functorch.config.patch(activation_memory_budget=float(repeat == "checkpoint")):
        y = Compiled(function, strict=False)(w)
    assert_same(torch.autograd.grad(y.sum(), w), y, 0)


def test_a_checkpoint_saves_a_key_in_place_of_its_mask(target):
    def function(x):
        return checkpoint(lambda x: F.dropout(x) + 2 * F.dropout(x), x, use_reentrant=False)

    compiled = Compiled(function, target)
    x = torch.ones(3000, device=home(target), requires_grad=True)
    y, saved = count_saved_bytes(compiled, x)
    later = compiled(x)
    assert saved == 2 * 8
    assert y.unique().tolist() == [0, 2, 4, 6] and not torch.equal(y, later)
    assert_same([torch.autograd.grad(each.sum(), x) for each in (y, later)], [y, later], 0)


def test_equal_ops_share_a_saved_tensor():
    def function(x, w):
        return (x @ w).sin() @ w + (x @ w).cos() @ w

    def once(x, w):
        return (y := x @ w).sin() @ w + y.cos() @ w

    arguments = leaf(20, 24), leaf(24, 24)
    twice, single = (count_saved_bytes(check(f, *arguments), *arguments) for f in (function, once))
    assert twice[1] == single[1]


def test_ops_that_differ_in_a_zeros_sign_stay_apart():
    check(lambda x: x.copysign(x.new_full((), 0.0)) - x.copysign(x.new_full((), -0.0)), leaf(5))


def test_each_backward_pass_draws_its_own_noise():
    class Noisy(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            return grad * torch.rand(50)

    x = leaf(50)
    y = Compiled(lambda x: Noisy.apply(x))(x).sum()
    first, second = (torch.autograd.grad(y, x, retain_graph=True)[0] for _ in range(2))
    assert first.ne(second).all()


def test_a_buffer_that_eager_does_not_save_may_change_before_the_backward_pass():
    class Contrast(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("queue", torch.arange(12.0).view(3, 4) / 9)

        def forward(self, x, mask):
            return (x @ self.queue.clone()).sin().sum() + (x * mask.float()).sum()

    gradients = []
    for wrap in (lambda model: model, Compiled):
        model, x, mask = Contrast(), torch.ones(2, 3, requires_grad=True), torch.eye(2, 3).bool()
        loss = wrap(model)(x, mask)
        model.queue.fill_(-1)
        mask.fill_(False)
        gradients += torch.autograd.grad(loss, x)
    assert_same(*gradients)


def test_the_gradients_of_packed_heads_are_stored_in_one_matrix(target):
    def function(x, w):
        q, k, v = (x @ w).view(2, 40, 3, 2, 16).permute(2, 0, 3, 1, 4).unbind()
        return F.scaled_dot_product_attention(q, k, v)

    compiled = check(function, leaf(2, 40, 8), leaf(8, 96), target=target, tolerance=1e-4)
    assert not re.search(
        r"formula +tmp\d+\[[^]]*\] = tmp\d+\[[^]]*\]$", compiled.modules[1].report(), re.M
    )


@pytest.mark.parametrize("dynamic", [False, True])
def test_what_lies_between_convolutions_is_saved_channels_last(target, dynamic):
    def function(x, w):
        y = F.conv2d(x, w, padding=1).tanh()
        return F.conv2d(y, w, padding=1).relu() * y.flatten(1).sum(1).view(-1, 1, 1, 1)

    x, w = leaf(3, 16, 5, 7), leaf(16, 16, 3, 3)
    compiled, strides = check(function, x, w, target=target, dynamic=dynamic), []
    with torch.autograd.graph.saved_tensors_hooks(
        lambda t: strides.append(t.stride()) or t, lambda t: t
    ):
        y = compiled(*(each.to(home(target)) for each in (x, w)))
    assert y.is_contiguous() and (560, 1, 112, 16) in strides
