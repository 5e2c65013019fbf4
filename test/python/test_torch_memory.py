"""How much a training step keeps alive: what it saves, when it frees that, and its losses."""

import gc
import re

import pytest
import torch
import torch.nn.functional as F
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils.checkpoint import checkpoint

import frit.torch
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401
from test_torch_training import count_saved_bytes, leaf


@pytest.fixture
def all_are_large(monkeypatch):
    """Gives small tensors the treatment of large ones."""
    monkeypatch.setattr(frit.torch._cotangents, "_LARGE", 1000)
    monkeypatch.setattr(frit.torch._recomputing, "_LARGE", 1000)
    monkeypatch.setattr(frit.torch._stages, "_FEW_BYTES", 0)


# What is saved

ACTIVATIONS = {
    "gelu": F.gelu,
    "gelu_tanh": lambda h: F.gelu(h, approximate="tanh"),
    "by_hand": lambda h: 0.5 * h * (1 + torch.tanh(h + 0.1 * h**3)),
    "silu": F.silu,
}


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize("name", ACTIVATIONS)
def test_an_activation_is_computed_again_in_a_product(name):
    def function(x, up, down):
        return ACTIVATIONS[name](x @ up) @ down

    arguments = leaf(2, 20, 24), leaf(24, 96), leaf(96, 24)
    compiled = check(function, *arguments)
    assert count_saved_bytes(compiled, *arguments)[1] == 2 * 20 * 96 * 4
    assert "map" not in [kernel.schedule for kernel in compiled.modules[1]["main"].kernels]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_mask_of_positions_is_not_saved(dynamic):
    x = leaf(30, 40)
    compiled = check(lambda x: x.tril(2) * 3, x, dynamic=dynamic)
    assert count_saved_bytes(compiled, x)[1] == 0


def test_the_zeros_of_a_gradient_are_not_saved():
    x, index = leaf(30, 40), torch.randint(1200, (5,))
    compiled = check(torch.take, x, index)
    assert count_saved_bytes(compiled, x, index)[1] == 0


def test_a_cross_entropy_saves_its_logits_as_they_are(target):
    def function(logits, labels):
        return F.cross_entropy(logits.float(), labels)

    logits, labels = leaf(16, 500).bfloat16().detach().requires_grad_(), torch.randint(500, (16,))
    labels[3] = -100
    compiled = check(function, logits, labels, target=target)
    if target == "cpu":
        assert count_saved_bytes(compiled, logits, labels)[1] < 16 * 32
    assert "axis.reduce" not in compiled.sources[1]


def shifted_loss(x, weight, bias, labels):
    logits = F.linear(x, weight, bias)[:, :-1].contiguous().float()
    return F.cross_entropy(logits.view(-1, len(weight)), labels[:, 1:].flatten(), ignore_index=7)


def loss_of_each_row(x, weight, _, labels):
    logits = F.linear(x, weight).flatten(0, 1)
    return F.cross_entropy(logits, labels.flatten(), reduction="none", ignore_index=7)


def loss_under_autocast(*arguments):
    with torch.autocast("cpu", torch.bfloat16):
        return shifted_loss(*arguments)


@pytest.fixture
def head(monkeypatch):
    """The arguments of a last layer with 700 classes, which makes three parts."""
    monkeypatch.setattr(frit.torch._logits, "_LARGE", 1000)
    labels = torch.randint(700, (2, 9))
    labels[0, 3], labels[1, 4], labels[1, 5] = 7, 256, 699
    return leaf(2, 9, 8), leaf(700, 8), leaf(700), labels


@pytest.mark.parametrize(
    ("function", "dynamic", "tolerance"),
    [
        (shifted_loss, False, None),
        (loss_of_each_row, True, None),
        (loss_under_autocast, False, 0.02),
    ],
)
def test_large_logits_are_never_whole(head, function, dynamic, tolerance):
    compiled = check(function, *head, dynamic=dynamic, tolerance=tolerance)
    assert count_saved_bytes(compiled, *head)[1] < 18 * 700 * 2
    assert not any("x700x" in source for source in compiled.sources)
    with pytest.raises(IndexError):
        compiled(*head[:3], head[3] + 1)


def loss_in_parts(x, weight, labels):
    return F.cross_entropy(F.linear(x, weight).float(), labels)


def loss_after_a_checkpoint(x, weight, labels):
    logits = checkpoint(lambda: x @ weight.t() * 0.7, use_reentrant=False)
    return F.cross_entropy(logits.float(), labels)


def loss_by_hand(x, weight, labels):
    logits = checkpoint(torch.matmul, x[None], weight.t(), use_reentrant=False)[0].float()
    return (logits.logsumexp(1) - (x.float() * weight[labels]).sum(1)).sum()


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        (loss_in_parts, torch.bfloat16),
        (loss_in_parts, torch.float16),
        (loss_after_a_checkpoint, torch.bfloat16),
        (loss_by_hand, torch.bfloat16),
    ],
)
def test_logits_that_are_computed_again_are_rounded_again(head, function, dtype):
    # All logits are near -256, and the labels are the likeliest classes.
    x, weight = (each.detach().flatten(0, -2).to(dtype) for each in head[:2])
    x[:, 0], weight[:, 0] = 16, -16
    labels = F.linear(x, weight).argmax(1)
    outcomes = [
        torch.autograd.grad(each(x.requires_grad_(), weight, labels), x)[0].float()
        for each in (Compiled(function), function)
    ]
    assert (outcomes[0] - outcomes[1]).norm() < 0.05 * outcomes[1].norm()


def test_logits_stay_whole_if_their_operand_is_overwritten(head):
    def function(x, weight, labels):
        x = x.flatten(0, 1) * 2
        logits = F.linear(x, weight)
        x.zero_()
        return F.cross_entropy(logits, labels.flatten())

    check(function, head[0].detach(), head[1].detach(), head[3])


# When it is freed


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize("dynamic", [False, True])
def test_saved_tensors_are_freed_as_the_backward_pass_goes(dynamic, monkeypatch):
    def function(x, *weights):
        for weight in weights:
            x = (x @ weight).sin()
        return x

    saved, alive = [], []
    run = frit.torch._program.Program.__call__

    def watch(program, *values):
        alive.append(sum(not each.expired() for each in saved))
        results = run(program, *values)
        if not saved:
            saved.extend(StorageWeakRef(each.untyped_storage()) for each in results[1:])
        return results

    monkeypatch.setattr(frit.torch._program.Program, "__call__", watch)
    arguments = [leaf(32, 32), *((leaf(32, 32) / 8).detach().requires_grad_() for _ in range(8))]
    compiled = Compiled(function, dynamic=dynamic)
    # The first step takes AOTAutograd's wrappers, and the second does not.
    for _ in range(2):
        saved.clear(), alive.clear()
        gradients = torch.autograd.grad(compiled(*arguments).sum(), arguments)
        assert alive[1:] == sorted(alive[1:], reverse=True) and alive[1] >= 7 > 2 * alive[-1]
    assert_same(gradients, torch.autograd.grad(function(*arguments).sum(), arguments))
    y = compiled(*arguments).sum()
    for _ in range(2):
        assert_same(torch.autograd.grad(y, arguments, retain_graph=True), gradients, 0)


@pytest.mark.parametrize("dynamic", [False, True])
def test_no_call_leaves_its_arguments_alive(dynamic):
    compiled = Compiled(lambda x: x.sin().sum(), dynamic=dynamic)
    for _ in range(2):
        x = leaf(30) * 2
        memory = StorageWeakRef(x.untyped_storage())
        compiled(x).backward()
        del x
        gc.collect()
        assert memory.expired()


def language_model(table, ids, padding=None):
    logits = F.embedding(ids, table, padding).tanh() @ table.t()
    return F.cross_entropy(logits, ids.roll(1)), logits


@pytest.mark.parametrize("padding", [None, 3])
def test_a_tied_embedding_adds_into_the_gradient_of_an_earlier_stage(padding, monkeypatch):
    def cut_before_the_scatter(graph):
        return set(graph.find_nodes(op="call_function", target=torch.ops.aten.index_put.default))

    monkeypatch.setattr(frit.torch._backend, "find_stages", cut_before_the_scatter)
    compiled = check(language_model, leaf(300, 16), torch.randint(8, (40,)), padding)
    assert [each.reuses is not None for each in compiled.modules[-1]["main"].results] == [True]


# Outputs that the loss does not use


@pytest.mark.usefixtures("all_are_large")
@pytest.mark.parametrize("dynamic", [False, True])
def test_an_unused_output_gets_no_tensor_of_zeros(dynamic):
    table, ids = leaf(300, 16), torch.randint(300, (40,))
    compiled = Compiled(language_model, dynamic=dynamic)
    losses = [lambda y: y[0], lambda y: y[0], lambda y: y[1].sum(), lambda y: y[0] + y[1].mean()]
    for number, loss in enumerate(losses):
        with torch.profiler.profile(record_shapes=True) as profile:
            found = torch.autograd.grad(loss(compiled(table, ids)), table)
        filled = [x.input_shapes[0] for x in profile.events() if x.name == "aten::zero_"]
        assert [40, 300] not in filled
        assert_same(found, torch.autograd.grad(loss(language_model(table, ids)), table))
        if number == 0:
            assert re.search(r"strided<\[[0?], [0?]\]>", compiled.sources[1])


@pytest.mark.usefixtures("all_are_large")
def test_compiled_autograd_still_gets_its_zeros():
    table, ids = leaf(300, 16), torch.randint(300, (40,))
    loss, _ = Compiled(language_model)(table, ids)
    with torch._dynamo.compiled_autograd._enable(torch.compile(backend="frit")):
        loss.backward()
    assert_same([table.grad], torch.autograd.grad(language_model(table, ids)[0], table))


@pytest.mark.parametrize(("pool", "each"), [(F.max_pool2d, 2), (F.avg_pool2d, 0)])
def test_a_pool_saves_short_positions_and_not_its_input(pool, each, target):
    x = leaf(2, 3, 20, 24)
    compiled = check(lambda x: pool(x + 1, 3, 2, 1), x, target=target)
    assert count_saved_bytes(compiled, x.to(home(target)))[1] == 2 * 3 * 10 * 12 * each
