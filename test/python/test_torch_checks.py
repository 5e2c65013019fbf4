"""Where an op raises on its data in eager, it raises compiled, and still makes one program."""

import pytest
import torch
import torch.nn.functional as F

import frit
from harness.backend import Compiled, check, fresh_backend, home  # noqa: F401


def ramp(like, *shape):
    return torch.arange(torch.Size(shape).numel(), device=like.device).view(shape)


def table(like, *shape):
    return ramp(like, *shape).sin()


def put_rows(name, *settings):
    return lambda i: getattr(table(i, 4, 3), name)(0, i, table(i, 2, 3) + 1, *settings)


#: For each function: an argument that eager takes, and those that it refuses.
DIVISIONS = {
    "floor": (lambda d: ramp(d, 2) // d, [3, -2], [[1, 0]]),
    "trunc": (lambda d: torch.div(7, d, rounding_mode="trunc"), [3, -2], [[0, 1]]),
    "remainder": (lambda d: F.pad(ramp(d, 2).byte() % d.byte(), (3, 3)), [3, 2], [[1, 0]]),
    "fmod": (lambda d: ramp(d, 5, 2).fmod(d).sum(), [3, -2], [[1, 0]]),
    "discarded": (lambda d: torch.where(d != 0, 6 // d, 0), [3, -2], [[1, 0]]),
}
VALUES = {
    "bernoulli": (torch.bernoulli, [0.0, 1.0], [[0, 1.5], [-0.1, 1], [torch.nan, 0]]),
    "bernoulli_": (lambda p: torch.zeros_like(p).bernoulli_(p), [0.0, 1.0], [[0, 1.5]]),
    "bce_input": (lambda p: F.binary_cross_entropy(p, p * 0), [0.2, 1.0], [[0.2, 1.1]]),
    "bce_target": (lambda p: F.binary_cross_entropy(p.sigmoid(), p), [0.2, 1.0], [[-1.0, 1]]),
    "bce_gradient": (
        torch.func.grad(lambda p: F.binary_cross_entropy(p, torch.zeros_like(p))),
        [0.2, 0.7],
        [[0.2, 1.1]],
    ),
}
INDICES = {
    "one_hot": (lambda i: F.one_hot(i, 4), [3, 0], [[4, 0], [1, -1]]),
    "cross_entropy": (lambda i: F.cross_entropy(table(i, 2, 4), i), [3, -100], [[4, 0], [1, -1]]),
    "cross_entropy_gradient": (
        lambda i: torch.func.grad(F.cross_entropy)(table(i, 2, 4), i),
        [3, -100],
        [[4, 0], [1, -1]],
    ),
    "multilabel_margin": (
        lambda i: F.multilabel_margin_loss(table(i, 3), i),
        [2, -1, 0],
        [[2, -1, 3], [-2, 0, 0]],
    ),
    "embedding": (lambda i: F.embedding(i, table(i, 4, 3)), [3, 0], [[4, 0], [1, -1]]),
    "masked_read": (lambda i: table(i, 4)[i].where(i < 4, 0), [3, -4], [[4, 0], [1, -5]]),
    "take": (lambda i: table(i, 2, 2).take(i), [3, -4], [[4, 0], [1, -5]]),
    "put": (lambda i: table(i, 2, 2).put(i, i.float()), [3, -4], [[4, 0], [1, -5]]),
    "index_put": (lambda i: table(i, 4).index_put((i,), i.float()), [3, -4], [[4, 0], [1, -5]]),
    "index_fill": (lambda i: table(i, 4, 3).index_fill(0, i, 9), [3, -4], [[4, 0], [1, -5]]),
    "index_add": (put_rows("index_add"), [3, 3], [[4, 0], [1, -1]]),
    "index_copy": (put_rows("index_copy"), [3, 0], [[4, 0], [1, -1]]),
    "index_reduce": (put_rows("index_reduce", "amax"), [3, 0], [[4, 0], [1, -1]]),
    "max_unpool": (
        lambda i: F.max_unpool1d(table(i, 2, 1), i[:, None], 2),
        [1, 0],
        [[2, 0], [1, -1]],
    ),
    "masked_scatter": (
        lambda i: table(i, 3).masked_scatter(i > 0, table(i, 2)),
        [1, 0, 1],
        [[1, 1, 1]],
    ),
}
CASES = DIVISIONS | VALUES | INDICES


@pytest.mark.parametrize("name", CASES)
def test_what_eager_refuses_is_refused(name, target):
    function, good, refused = CASES[name]
    compiled = check(function, torch.tensor(good), target=target)
    assert len(compiled.modules) == 1
    # On CUDA a failure ends the context, as it does in eager.
    for bad in map(torch.tensor, refused if home(target) == "cpu" else []):
        with pytest.raises((IndexError, RuntimeError)):
            function(bad)
        with pytest.raises(frit.IndexRangeError if name in INDICES else frit.CheckError):
            compiled(bad)
    check(function, torch.tensor(good), target=target, compiled=compiled)


@pytest.mark.parametrize(
    "update",
    [
        lambda x, rows: x.add_(rows),
        lambda x, rows: x.mul_(rows.sum(0).exp() + rows.amax()),
        lambda x, rows: x[1:].copy_(rows[:1]),
        lambda x, rows: x.index_copy_(0, ramp(x, 2).flip(0), rows),
    ],
)
def test_a_call_that_fails_changes_no_input(update, target):
    def function(x, weights, i):
        update(x, F.embedding(i, weights))

    x, weights = torch.ones(2, 3), torch.randn(4, 3)
    compiled = check(function, x, weights, torch.tensor([3, 0]), target=target)
    if home(target) == "cpu":
        with pytest.raises(frit.IndexRangeError):
            compiled(x, weights, torch.tensor([4, 0]))
        assert x.eq(1).all()


def test_a_divisor_may_be_a_number_that_becomes_zero():
    compiled = Compiled(lambda x, n: x // (n - 2), dynamic=True)
    assert compiled(torch.tensor([7, -7]), 4).tolist() == [3, -4]
    with pytest.raises(frit.CheckError, match=r"aten\.div.*ZeroDivisionError"):
        compiled(torch.tensor([7, -7]), 2)


def test_a_constant_divisor_needs_no_check():
    assert "pw.check" not in check(lambda x: x // 3 + x % -2, torch.arange(5)).sources[0]


def test_a_label_is_checked_in_training():
    compiled = Compiled(lambda x, i: F.cross_entropy(x, i) + (x * F.one_hot(i - 1, 4)).sum())
    x = torch.randn(2, 4, requires_grad=True)
    compiled(x, torch.tensor([1, 3])).backward()
    for bad in ([1, 4], [0, 3]):
        with pytest.raises(frit.IndexRangeError):
            compiled(x, torch.tensor(bad))


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
@pytest.mark.parametrize("training", [False, True])
def test_a_factorisation_that_fails_raises(training):
    def function(x):
        return torch.linalg.cholesky(x * 2) + 1

    compiled = check(function, torch.eye(2, requires_grad=training), strict=False)
    with pytest.raises(torch.linalg.LinAlgError):
        compiled(torch.zeros(2, 2, requires_grad=training))
