"""Positions that tracing does not pin down: run-time signs, lengths from data, places in memory."""

import warnings

import pytest
import torch
import torch.nn.functional as F
from torch import nn

import frit.torch
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


# Run-time signs and extents


def test_a_position_may_change_its_sign_between_calls(target):
    def function(x, part, i):
        return (
            x.slice_scatter(part, 0, i, i + 2),
            x.slice_scatter(part, 0, i, i + 3, 2),
            x.select_scatter(part[0], 0, i),
            x[i : i + 2] * x[i],
        )

    compiled = Compiled(function, target, dynamic=True)
    for start in (2, 3, -4, -7, 4):
        check(
            function, torch.randn(7, 3), torch.randn(2, 3), start, target=target, compiled=compiled
        )


def test_a_position_from_a_size_has_the_right_gradient_on_both_sides_of_zero():
    def function(x, part):
        start = len(x) - 8
        return x.slice_scatter(part, 0, start, start + 2), x.select_scatter(part[0], 0, start)

    compiled = Compiled(function, dynamic=True)
    for length in (11, 5, 8):
        check(function, leaf(length), leaf(2), compiled=compiled)


def test_a_run_time_extent_may_become_one_and_then_broadcasts():
    def function(x, rows, values):
        return x.index_put((rows,), values[: len(values) // 2])

    compiled = Compiled(function, dynamic=True)
    for count in (6, 2, 7, 3):
        inputs = torch.randn(9, 4), torch.tensor([5, 0, 2]), torch.randn(count, 4)
        check(function, *inputs, compiled=compiled)


def test_a_source_that_stops_fitting_its_slice_is_refused():
    compiled = Compiled(lambda x, part, i: x.slice_scatter(part, 0, i, i + 2), dynamic=True)
    assert compiled(torch.zeros(5), torch.ones(2), 2).tolist() == [0, 0, 1, 1, 0]
    with pytest.raises(Exception, match=r"slice_scatter.*expected a source of shape"):
        compiled(torch.zeros(5), torch.ones(2), -2)


def test_a_run_time_beta_of_zero_ignores_the_addend():
    compiled = Compiled(lambda c, a, n: torch.addmm(c, a, a, beta=n - 3), dynamic=True)
    a, c = torch.ones(2, 2), torch.full((2, 2), torch.nan)
    assert compiled(c, a, 5).isnan().all()
    assert compiled(c, a, 3).eq(2).all()


# Positions from data


@pytest.mark.parametrize("training", [False, True])
def test_slices_between_positions_in_tensors(target, training):
    def function(x, n):
        y = x * 2
        y[:n] = 1
        return x[:n].sum(0), x.sin()[n:].sum(0), x[1:n:2].sum(0), y

    compiled = Compiled(function, target)
    for n in (3, 9, -2, 0):
        x = torch.randn(7, 2, requires_grad=training)
        check(function, x, torch.tensor(n), target=target, compiled=compiled)


def test_a_row_at_a_position_in_a_tensor():
    def function(x, n):
        i = n.item()
        return x.cos()[i] + 1, x.select_scatter(x[0], 0, i)

    compiled = Compiled(function)
    for n in (3, -2, 0):
        check(function, torch.randn(7, 2), torch.tensor(n), compiled=compiled)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_the_positions_and_counts_of_unique_floats_are_integers():
    def function(x):
        values, positions, counts = x.unique(return_inverse=True, return_counts=True)
        return values, positions + 1, counts * 2, x.unique_consecutive(dim=-1) + 1

    check(function, torch.tensor([[1.5, 1.5, 0], [2, 2, 1.5]]), strict=False)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_a_histogram_has_the_type_that_its_weights_give_it():
    def function(x):
        return x.int().bincount() + 1, x.bincount(x / 2) * 3, x.bincount(x) / 4

    check(function, torch.tensor([1, 3, 3]), strict=False)


# Places in memory


def test_as_strided_of_an_intermediate_is_compiled(target):
    def function(x):
        y = x.t() * 2
        views = (
            y.as_strided((2, 3), (1, 2), 5),
            y.as_strided((3, 4), (2, 1)),
            y.as_strided((3, 2), (0, 1), 7),
            y.t()[1:].as_strided((2, 2), (7, 3), 6),
        )
        y = y.as_strided_scatter(x[:2, :3], (2, 3), (1, 2), 4)
        return [each.sin() for each in views], y.as_strided_scatter(x[:2, :2], (2, 2), (9, 2))

    assert len(check(function, torch.randn(4, 6), target=target).modules) == 1


@pytest.mark.parametrize("training", [False, True])
def test_global_pooling_in_channels_last_does_not_cut_the_graph(training):
    def function(x, w):
        return F.conv2d(nn.AdaptiveAvgPool2d(1)(F.group_norm(F.conv2d(x, w), 2)), w)

    x = torch.randn(2, 8, 4, 4).to(memory_format=torch.channels_last)
    compiled = check(function, x, torch.randn(8, 8, 1, 1, requires_grad=training), tolerance=1e-4)
    assert len(compiled.modules) == 1 + training


def test_as_strided_may_reach_past_its_operand():
    check(lambda x: (x * 2)[3:5].as_strided((4,), (2,), 1) + 1, torch.randn(9))


def write_a_slice(x):
    x[1:3].mul_(2)
    return x.as_strided((2,), (1,), 3) + 0


def write_all(x):
    return x.add_(100).as_strided((3,), (2,), 1) + 0


def write_through_the_view(x):
    x.as_strided((2,), (3,), 1).neg_()
    return x + 0


def read_a_scattered_copy(x):
    return x.slice_scatter(x[:2] * 9, 0, 1, 3).as_strided((5,), (1,), 0) + 0


@pytest.mark.parametrize(
    "function", [write_a_slice, write_all, write_through_the_view, read_a_scattered_copy]
)
@pytest.mark.parametrize("offsets", [(2, 0, 3), (0, 2)])
def test_as_strided_counts_in_the_storage_after_a_write(function, offsets, target):
    compiled = Compiled(function, target, strict=False)
    for offset in offsets:
        found, expected = (torch.arange(8.0 + offset, device=home(target)) for _ in range(2))
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", frit.torch.EagerWarning)
            result = compiled(found[offset:])
        assert_same([result, found], [function(expected[offset:]), expected], 0)
