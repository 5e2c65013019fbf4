"""Sorts, ranks, histograms and draws of categories give what eager gives."""

import pytest
import torch
import torch.nn.functional as F

import frit
from harness.backend import Compiled, check, fresh_backend, home  # noqa: F401


def with_nans():
    """Equal values, a row with two NaNs, and a row of nothing else."""
    x = torch.randint(-3, 4, (4, 10)).float()
    x[1, 3] = x[1, 7] = x[2] = torch.nan
    return x


def test_values_positions_and_gradients(target):
    def function(x):
        return (
            *(x.sort(0, descending=True), x.argsort(), x.msort(), x[0, 0, 0].sort()),
            *(x.topk(3, 1), x.topk(2, largest=False), x.topk(0)),
            *(x.kthvalue(2, 0), x.kthvalue(6, keepdim=True)),
            *(x.median(1), x.median(), x.nanmedian(-1, keepdim=True)),
        )

    check(function, torch.randn(4, 6, 7, requires_grad=True), target=target)


def test_ties_and_nans(target):
    def function(x):
        return (
            *(x.sort(stable=True), x.sort(stable=True, descending=True), (x > 0).sort(stable=True)),
            *(x.topk(4).values, x.kthvalue(9).values, x.median(1), x.nanmedian(1).values),
            *(x.median(), x.nanmedian(), x[:0].median(), x[0].long().median(0)),
        )

    check(function, with_nans(), target=target)


def test_one_trace_serves_all_sizes(target):
    def function(x):
        return x.topk(x.shape[1] // 2), x.median(1)

    compiled = Compiled(function, target, dynamic=True)
    with torch._dynamo.config.patch(error_on_recompile=True):
        for shape in ((3, 8), (5, 701)):
            check(function, torch.randn(shape), target=target, compiled=compiled)


def test_histograms(target):
    def function(x, whole):
        ranges = x.histc(7, -1, 2), whole.histc(49, 0, 49), whole.histc(10)
        return *ranges, torch.ones_like(whole).histc(4), x[:0].histc(3)

    x = torch.randn(5000)
    x[:3] = torch.tensor([torch.nan, 2, torch.inf])
    check(function, x, torch.randint(0, 50, (9, 40)).float(), target=target, tolerance=0)


@pytest.mark.parametrize("by_frequency", [False, True])
def test_the_gradient_of_an_embedding(target, by_frequency):
    def function(table, ids):
        return F.embedding(ids, table, padding_idx=2, scale_grad_by_freq=by_frequency)

    table = torch.randn(9, 4, requires_grad=True)
    check(function, table, torch.randint(9, (20, 30)), target=target)


def test_categories_are_drawn_by_their_weights(target):
    def function(weights):
        rows = weights.expand(20_000, -1)
        return weights.multinomial(20_000, True), rows.multinomial(1), rows.multinomial(3)

    weights = torch.tensor([0, 1, 0, 4, 3, 0], device=home(target)) * 1e-30
    replaced, single, distinct = (x.cpu() for x in Compiled(function, target)(weights))
    for samples in (replaced, single[:, 0], distinct[:, 0]):
        shares = samples.bincount(minlength=6) / len(samples)
        assert shares[[0, 2, 5]].tolist() == [0, 0, 0]
        assert shares[[1, 3, 4]].tolist() == pytest.approx([1 / 8, 4 / 8, 3 / 8], abs=0.015)
    assert (distinct.sort().values == torch.tensor([1, 3, 4])).all()
    after_3 = distinct[distinct[:, 0] == 3, 1]
    assert (after_3 == 4).float().mean() == pytest.approx(3 / 4, abs=0.02)


def test_bad_data_fails_as_in_eager():
    draw, count = Compiled(lambda w: w.multinomial(1)), Compiled(lambda x: x.histc(3))
    for compiled, values, message in (
        (draw, [1, -1.0], "a weight is negative"),
        (draw, [1, torch.nan], "a weight is negative, infinite or NaN"),
        (draw, [0, 0.0], "add up to 0"),
        (count, [1, torch.inf], "range of the data is not finite"),
    ):
        with pytest.raises(frit.CheckError, match=message):
            compiled(torch.tensor(values))


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: x.multinomial(4), "at most 3 samples, found 4"),
        (lambda x: x.topk(4), "k not in range"),
        (lambda x: x.sort(1), "an axis of a tensor of rank 1, found 1"),
        (lambda x: x[:0].median(0), "elements along axis 0"),
        (lambda x: x.histc(3, 0, torch.inf), "is not finite"),
    ],
)
def test_bad_settings_are_refused(function, message):
    with pytest.raises(RuntimeError, match=message):
        Compiled(function)(torch.ones(3))


def test_a_histogram_of_halves_does_not_overflow():
    x = torch.linspace(0, 1000, 2000).half()
    counts = Compiled(lambda x: x.histc(100, 0, 1000))(x)
    assert counts.tolist() == x.double().histc(100, 0, 1000).tolist()
