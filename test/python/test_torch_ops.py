"""The lowerings, where PyTorch's rules are easy to get wrong. `./dev opinfo` goes wider."""

import functools
import itertools
import math

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops.scan import scan
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.checkpoint import checkpoint

import frit.torch
from frit.torch._builder import Builder
from frit.torch._lowerings.pointwise import promote
from frit.torch._value import Value
from harness.backend import Compiled, assert_same, check, count_attention, fresh_backend, home  # noqa: F401
from harness.processes import run_python

TYPES = [torch.bool, torch.uint8, torch.int8, torch.int64, torch.half, torch.bfloat16, torch.float]


def leaf(*shape):
    return torch.randn(shape, requires_grad=True)


# Types


def test_promotion_is_pytorchs():
    tensors = [torch.ones(shape, dtype=dtype) for dtype in TYPES for shape in ((), (2,))]
    builder = Builder()
    for pair in itertools.product([*tensors, True, 2, 2.5], repeat=2):
        values = [
            Value(builder.input("", x.dtype, x.shape), x.shape) if torch.is_tensor(x) else x
            for x in pair
        ]
        assert promote(*values) == torch.result_type(*pair), pair


def test_mixed_types(target):
    def function(*tensors):
        pairs = list(itertools.combinations(tensors, 2))
        return [(a + b, a < b, torch.maximum(a, b)) for a, b in pairs[::2]], [
            (x * 0.3, x + 100, x / 4, x == 1, x.sum()) for x in tensors
        ]

    numbers = torch.tensor([0, 1, -1, 3, 100, -128, 127, 200])
    check(function, *(numbers.to(dtype) for dtype in TYPES), target=target, tolerance=0)


def test_signs_and_booleans(target):
    def function(u, s, m, x):
        return (
            (u >> 1, s >> 1, u // 3, s // 3, u % 7, s % -7, ~u, -u, u.abs(), s.sign(), u**2),
            (u.argmax(), u.float(), u.to(torch.int16), s.to(torch.uint8), u.clamp(10, 210)),
            (m + m.flip(0), m * m.flip(0), ~m, m > m.flip(0), m.amax(), m.all(), u.any()),
            (x.bool(), x.nan_to_num().int(), x.sign(), x.signbit(), x.round(), x // 0.1, x % -2),
        )

    u = torch.tensor([0, 1, 127, 128, 200, 255], dtype=torch.uint8)
    x = torch.tensor([-0.0, 0.5, 1.0, -2.5, 7.9, math.nan])
    inputs = u, u.to(torch.int8), u % 2 == 0, x
    check(function, *inputs, target=target, tolerance=1e-6 if target == "vulkan" else 0)


def test_autocast():
    def function(x, w):
        with torch.autocast("cpu", torch.bfloat16):
            y = F.gelu(F.linear(x, w))[None, None]
            return F.scaled_dot_product_attention(y, y, y).float().softmax(-1)

    check(function, leaf(5, 8), leaf(4, 8), tolerance=5e-2)


# Movement


def test_views_and_their_gradients(target):
    def function(x):
        y = x.clone()
        y[1, 1::2] = x[0, :2] * 3
        y.diagonal(-1, 2, 0).mul_(2)
        views = (
            x[-1, -3:, 1:99:2],
            x.unfold(2, 3, 2),
            x.diagonal(1, 1, 2),
            x.repeat(2, 1, 1, 2),
            x.roll(2, 1),
            F.pad(x, (2, -1, 1, 0), value=4),
            F.pad(x, (2, 1), "reflect"),
            torch.stack(x.split([2, 2, 1], 1)[:2], -1),
        )
        return y, [each.sin() for each in views]

    check(function, leaf(3, 5, 7), target=target)


def test_views_and_windows_of_run_time_sizes():
    def function(x, w):
        n = x.shape[2]
        views = (
            x[:, -1, -3::2],
            x.diagonal(1, 1, 2),
            x[..., n // 2 :].unfold(2, 3, 2),
            x.repeat(1, 2, 1),
        )
        return [each.sin() for each in views], F.conv1d(x, w, stride=2, padding=1)

    compiled = Compiled(function, dynamic=True)
    # One trace serves all. Each shape of a convolution's weight has a variant.
    calls = {(2, 7, 16, 4): 1, (3, 7, 21, 4): 1, (3, 8, 21, 6): 2}
    with torch._dynamo.config.patch(error_on_recompile=True):
        for (batch, channels, length, taps), variants in calls.items():
            x, w = torch.randn(batch, channels, length), torch.randn(5, channels, taps)
            check(function, x, w, compiled=compiled)
            assert len(compiled.modules) == variants


def test_interpolation_to_a_run_time_size():
    def function(x, like):
        return [F.interpolate(x, like.shape, mode=mode) for mode in ("nearest", "linear")]

    compiled = Compiled(function, dynamic=True)
    for length, size in ((5, 13), (9, 4)):
        check(function, leaf(2, 3, length), torch.empty(size), compiled=compiled)
    assert len(compiled.modules) == 2
    assert compiled.sources[0].count("fused.resize") == 2


def test_indexing_and_its_gradients(target):
    def function(x, i, j):
        return (
            (x[i], x[:, j], x[i, :, j], x[:, i, j], x[..., i[1]], x.index_select(2, j.abs())),
            x.gather(1, i.abs()[:, :, None].expand(2, 1, 3)),
            x.index_put((i, j), x[:2, :3] * 2, accumulate=True),
            x.index_copy(1, torch.arange(2, device=x.device) * 3, x[:, :2].cos()),
            x.scatter_add(2, j.abs().expand(2, 2, 3), x[:2, :2, :3].sin()),
            x.scatter_reduce(
                2, j.abs().expand(4, 5, 3), x[..., :3].sin(), "amax", include_self=False
            ),
            x.masked_fill(x > 0, 2),
        )

    check(
        function, leaf(4, 5, 6), torch.tensor([[3], [-1]]), torch.tensor([0, -2, 0]), target=target
    )


def test_an_index_or_an_axis_of_one_element():
    def function(x, i):
        return x.take(i), torch.bucketize(x[0, 0], x[:, 0].cumsum(0)), torch.cdist(x[:1], x, 3.0)

    check(function, torch.rand(5, 1), torch.tensor(-2))


@pytest.mark.parametrize("count", [0, 1, 2, 7, 8, 9])
def test_bucketize_probes_as_eager_does(count):
    def function(x, sorted_, shuffled):
        return [
            torch.bucketize(x, boundaries, right=right, out_int32=right)
            for boundaries, right in ((sorted_, False), (sorted_, True), (shuffled, False))
        ]

    x = torch.tensor([[-math.inf, -1, 0, 0.5, 1, 2], [3, 3.5, 4, 9, math.inf, math.nan]])
    shuffled = torch.tensor([3, math.nan, 0, 1, 1, -1, 4, 2, 9])[:count]
    check(function, x, torch.arange(count) // 2, shuffled)


@pytest.mark.parametrize(
    ("shape", "strides", "has_scatter"),
    [((3, 4), (9, 2), False), ((2, 1, 3), (2, 1, 7), False), ((3, 2), (2, 3), True)],
)
def test_a_strided_part_with_gaps_is_written_by_views(shape, strides, has_scatter):
    def function(x, part):
        return (x + 1).as_strided_scatter(part, shape, strides, 2)

    compiled = check(function, torch.randn(5, 6), torch.randn(shape))
    assert ("axis.scatter" in compiled.sources[0]) == has_scatter


def test_the_gradient_of_a_fill_counts_a_repeated_index_once(target):
    def function(x, index, fill):
        return x.index_fill(1, index, fill), x.sin().index_fill_(0, index, fill)

    check(function, leaf(4, 5), torch.tensor([3, 0, 3]), leaf(), target=target)


def test_the_labels_of_a_margin_loss_end_at_minus_one(target):
    labels = torch.tensor([[2, -1, 0, 1], [3, 1, -1, -1], [-1, 2, 2, 2]])
    loss = functools.partial(F.multilabel_margin_loss, reduction="none")
    check(loss, leaf(3, 4), labels, target=target)


def test_norms_and_losses_of_single_elements():
    def function(x, label):
        return (
            torch.linalg.vector_norm(x[:, :1], dim=-1),
            torch._weight_norm(x[0], x[1]),
            F.multi_margin_loss(x[0], label, reduction="none"),
        )

    check(function, torch.randn(3, 4), torch.tensor(2))


def test_cumulative_ops(target):
    def function(x):
        return x.cumsum(0), x.cumsum(-1), x.cummax(1), x.logcumsumexp(1), x.detach().cumprod(1)

    check(function, leaf(3, 9), target=target)


# Convolution and pooling


def test_convolutions_and_their_gradients(target):
    def function(x, w, b):
        return (
            F.conv2d(x, w, b, stride=(2, 1), padding=(1, 3), dilation=(1, 2), groups=2),
            F.conv_transpose2d(x, w[:4], b[:4], 2, padding=1, output_padding=1, groups=2),
            F.conv1d(x[..., 0], w[:4, :1, :, 0], stride=3, groups=4),
        )

    check(function, leaf(2, 4, 7, 8), leaf(6, 2, 3, 2), leaf(6), target=target)


def test_pooling_and_its_gradients(target):
    def function(x):
        return (
            F.max_pool2d(x, 3, 2, 1, ceil_mode=True, return_indices=True),
            F.max_pool2d(torch.full_like(x, -math.inf), 3, 2, 1, 2, return_indices=True),
            F.avg_pool2d(x, (3, 2), 2, 1, ceil_mode=True),
            F.avg_pool2d(x, 3, 1, 1, count_include_pad=False),
            F.adaptive_avg_pool2d(x, (3, 11)),
            F.adaptive_max_pool2d(x, (4, 3), return_indices=True),
        )

    check(function, leaf(2, 3, 7, 8), target=target)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_gradients_of_windows_and_margins_need_no_scatter(dynamic):
    def function(x):
        return (
            F.pad(x, (2, 3, -1, 4), "reflect"),
            F.pad(x, (-2, 9, 1, 0), "replicate"),
            F.fold(F.unfold(x, (3, 2), padding=1, stride=(2, 1)), (7, 8), (3, 2), 1, 1, (2, 1)),
            x.unfold(-1, 4, 3) * 2,
            F.max_pool2d(x, 3, 2, 1),
            F.interpolate(x, scale_factor=2.0),
            F.interpolate(x, (5, 19), mode="bilinear"),
        )

    compiled = check(function, leaf(2, 3, 7, 8), dynamic=dynamic)
    assert not any("axis.scatter" in source for source in compiled.sources)


# Fused ops


def test_batch_norm_is_a_fused_op_unless_a_backward_pass_recomputes_it():
    def function(x, gamma, mean, variance):
        x = F.batch_norm(x, mean.clone(), variance.clone(), gamma)
        return F.silu(F.batch_norm(x, mean, variance, gamma, training=True, momentum=0.3))

    arguments = torch.randn(3), torch.randn(3), torch.rand(3) + 0.5
    (source,) = check(function, torch.randn(4, 3, 5), *arguments).sources
    assert source.count("fused.batch_norm") == 2
    assert "fused.batch_norm" not in check(function, leaf(4, 3, 5), *arguments).sources[0]


def test_norms_and_softmax_are_fused_ops(target):
    def function(x, gamma, beta):
        return F.layer_norm(x, (4, 5), gamma, beta, 1e-3).softmax(1), x.log_softmax(0)

    source = check(function, leaf(3, 4, 5), leaf(4, 5), leaf(4, 5), target=target).sources[0]
    assert "fused.layer_norm" in source and "fused.softmax" in source


ATTENTION = {
    "plain": dict,
    "causal_from_the_first_key": lambda: dict(is_causal=True, scale=0.2),
    "mask_with_an_empty_row": lambda: dict(attn_mask=torch.ones(5, 7).tril(-1).bool()),
    "learnt_bias": lambda: dict(attn_mask=leaf(4, 1, 7)),
}


@pytest.mark.parametrize("variant", ATTENTION)
def test_attention_and_its_gradients(target, variant):
    settings = ATTENTION[variant]()
    mask = settings.pop("attn_mask", None)

    def function(q, k, v, mask):
        return F.scaled_dot_product_attention(q, k, v, mask, enable_gqa=True, **settings)

    inputs = leaf(2, 4, 5, 8), leaf(2, 2, 7, 8), leaf(2, 2, 7, 8), mask
    assert count_attention(check(function, *inputs, target=target).sources[0]) == 1


def test_attention_is_caught_inside_other_ops_whatever_kernel_is_asked_for():
    layer = torch.nn.MultiheadAttention(8, 2)

    def function(x):
        with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
            return layer(x, x, x, need_weights=False)[0]

    assert count_attention(check(function, leaf(5, 2, 8)).sources[0]) == 1


def test_one_of_pytorchs_attention_kernels_stays_with_its_gradient():
    def function(q):
        return torch.ops.aten._scaled_dot_product_flash_attention_for_cpu(q * 2, q, q)[0]

    with pytest.warns(frit.torch.EagerWarning, match="flash_attention_for_cpu"):
        check(function, leaf(1, 2, 5, 8), strict=False)


@pytest.mark.parametrize("norm_first", [False, True])
@torch.no_grad()
def test_the_fast_paths_of_pytorchs_layers(norm_first):
    activation = "gelu" if norm_first else "relu"
    layer = torch.nn.TransformerEncoderLayer(
        8, 2, 12, activation=activation, batch_first=True, norm_first=norm_first
    ).eval()
    for parameter in layer.parameters():
        parameter.normal_(0, 0.5)

    def function(x, padding, causal):
        settings = dict(key_padding_mask=padding, average_attn_weights=norm_first)
        return (
            layer(x, causal if norm_first else None, padding),
            layer.self_attn(x, x, x, **settings),
            layer.self_attn(x, x, x, attn_mask=causal, need_weights=False)[0],
        )

    masks = torch.arange(5) > torch.tensor([[4], [2]]), torch.ones(5, 5).triu(1).bool()
    assert "fused.attention" in check(function, torch.randn(2, 5, 8), *masks).sources[0]


def test_an_optimizer_on_lists(target):
    def train(compile_step):
        torch.manual_seed(0)
        model = torch.nn.Linear(4, 3).to(home(target))
        optimizer = torch.optim.AdamW(model.parameters(), 0.1, amsgrad=True, foreach=True)
        step = compile_step(optimizer.step)
        for x in torch.randn(3, 2, 4, device=home(target)):
            model.zero_grad()
            model(x).square().sum().backward()
            step()
        return list(model.parameters())

    found = train(lambda step: Compiled(step, target, fullgraph=False))
    assert_same(found, train(lambda step: step), 1e-4)


def test_a_rate_in_a_tensor_follows_its_schedule_in_one_program():
    """It has a process of its own: what earlier tests leave can keep Dynamo out of `step`."""
    run_python("""
        import torch, frit.torch

        def train(compile_step):
            weight = torch.nn.Parameter(torch.ones(5))
            optimizer = torch.optim.SGD([weight], torch.tensor(0.1), foreach=True)
            schedule = torch.optim.lr_scheduler.ExponentialLR(optimizer, 0.5)
            step = compile_step(optimizer.step)
            for _ in range(4):
                weight.grad = torch.arange(5.0)
                step()
                schedule.step()
            return weight

        modules = []
        options = dict(strict=True, on_compile=lambda text, module: modules.append(module))
        found = train(lambda step: torch.compile(step, backend="frit", options=options))
        torch.testing.assert_close(found, train(lambda step: step))
        assert len(modules) == 1
    """)


# Random numbers


def test_dropout_follows_the_seed(target):
    compiled = Compiled(lambda x: (F.dropout(x, 0.25), F.dropout(x, 0.25)), target)
    x = torch.ones(200, 200, device=home(target), requires_grad=True)
    torch.manual_seed(1)
    (first, second), (later, _) = compiled(x), compiled(x)
    torch.manual_seed(1)
    assert_same(compiled(x), (first, second), 0)

    assert first.unique().tolist() == pytest.approx([0, 4 / 3])
    assert first.ne(0).float().mean().item() == pytest.approx(0.75, abs=0.01)
    for other in (second, later, first.t(), first.roll(1)):
        assert (first * other).ne(0).float().mean().item() == pytest.approx(0.75**2, abs=0.015)
    assert_same(torch.autograd.grad(first.sum(), x), first, 0)


def test_the_generators_give_their_known_answers(target, monkeypatch):
    """These are Random123's first words for a zero key and counter, of Philox and of Threefry."""
    word = 0xFF1DAE59 if target.startswith("cuda") else 0x6B200159
    zero = functools.partial(torch.zeros, 2, dtype=torch.int32)
    monkeypatch.setattr("frit.torch._partition.draw_key", lambda device: zero(device=device))
    found = Compiled(lambda: torch.rand(1, device=home(target)), target)()
    assert found.item() == (word >> 8) / 2**24

    rate, x = (word ^ 2**31) / 2**32, torch.ones(1, device=home(target))
    assert Compiled(lambda x: F.dropout(x, rate), target)(x).item() > 0
    assert Compiled(lambda x: F.dropout(x, rate + 2**-32), target)(x).item() == 0


def test_neighbours_that_share_a_counter_on_cuda_are_independent(monkeypatch):
    """The CPU runs the lowerings of CUDA here."""
    monkeypatch.setattr("frit.torch._partition.Builder", lambda *_: Builder(is_cuda=True))
    draws = Compiled(lambda x: (torch.rand_like(x), torch.randn_like(x), F.dropout(x)))
    uniform, normal, kept = (x.view(-1, 2) for x in draws(torch.ones(200, 400)))
    pairs = torch.cat([(uniform - 0.5) * 12**0.5, normal, kept - 1], 1).T
    assert_same(pairs @ pairs.T / 40000, torch.eye(6), 0.03)
    assert_same(normal.square().T.cov(), 2 * torch.eye(2), 0.06)


def test_geometric_integers():
    trials = Compiled(lambda x: x.geometric_(0.25))(torch.zeros(40000, dtype=torch.int64))
    assert [trials.min(), trials.float().mean()] == pytest.approx([1, 4], abs=0.1)


def test_distributions():
    def function(x):
        uniform, waits = x.clone().uniform_(2, 4), x.clone().exponential_(2)
        return torch.randn_like(x), torch.randint(-2, 3, x.shape), uniform, waits

    normal, integers, uniform, waits = Compiled(function)(torch.empty(40000))
    moments = [normal.mean(), normal.var(), normal.pow(4).mean() / 3]
    assert moments == pytest.approx([0, 1, 1], abs=0.05)
    assert (integers + 2).bincount().tolist() == pytest.approx([8000] * 5, abs=400)
    assert [waits.mean(), waits.median()] == pytest.approx([0.5, math.log(2) / 2], abs=0.02)
    assert [uniform.min(), uniform.mean(), uniform.max()] == pytest.approx([2, 3, 4], abs=0.02)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_a_checkpoint_drops_the_same_elements_again():
    x = torch.ones(300, requires_grad=True)
    y = Compiled(lambda x: checkpoint(F.dropout, x, use_reentrant=False), strict=False)(x)
    assert_same(torch.autograd.grad(y.sum(), x), y, 0)


def test_a_scan_does_not_repeat_its_random_numbers():
    def function(x):
        return scan(lambda h, x: (h + 1, torch.rand_like(x)), torch.zeros(1), x)[1]

    with pytest.warns(frit.torch.EagerWarning, match="its body holds aten.rand_like"):
        assert Compiled(function, strict=False)(torch.zeros(3, 2)).unique().numel() == 6


def test_attention_with_dropout():
    q, v = torch.zeros(1, 1, 400, 4), torch.ones(1, 1, 400, 4)
    y = Compiled(functools.partial(F.scaled_dot_product_attention, dropout_p=0.5))(q, q, v)
    assert [y.mean(), y.std()] == pytest.approx([1, 0.05], abs=0.01)


# Scans


@pytest.mark.parametrize("training", [False, True])
def test_pytorchs_scan(target, training):
    def function(h, x, w):
        def step(h, x):
            h = (h @ w + x).tanh()
            return h, h.sum(-1)

        return scan(step, h, x, reverse=True)

    inputs = [torch.randn(shape, requires_grad=training) for shape in ((2, 4), (6, 2, 4), (4, 4))]
    assert "axis.scan" in check(function, *inputs, target=target).sources[0]


def test_long_running_products_and_log_sums_do_not_drift(target):
    factors, terms = torch.full([50000], 1.0000001), torch.zeros(50000)
    check(
        lambda x, y: (x.cumprod(0), y.logcumsumexp(0)),
        factors,
        terms,
        target=target,
        tolerance=1e-6,
    )


def test_long_log_sums_at_their_edges():
    x = torch.randn(6, 20000)
    x[0], x[1] = torch.arange(20000) * 1e-4, -30 * x[1].abs()
    x[2, :300], x[3, 300:302], x[4, 300], x[5, -1] = -math.inf, math.inf, math.nan, 20
    found, expected = Compiled(lambda x: x.logcumsumexp(1))(x), x.double().logcumsumexp(1)
    torch.testing.assert_close(found, expected.float(), rtol=3e-7, atol=3e-7, equal_nan=True)


def test_the_indices_of_triangles():
    """The last two shapes have the longest rows for f32, and longer ones."""
    cases = [(0, 3, 0), (3, 0, 1), (5, 7, -9), (5, 7, 9), (9, 4, -2), (4, 9, 2), (700, 900, 0)]
    cases += [(3, 2**20 - 1, 2**20 - 5), (2, 2**20 + 9, 2**20)]

    def function():
        lower = [torch.tril_indices(*case) for case in cases]
        return lower, [torch.triu_indices(*case, dtype=torch.int32) for case in cases[:7]]

    check(function)


def selective_scan(x, delta, a, b, c):
    h, ys = x.new_zeros(len(x), *a.shape), []
    for t in range(x.shape[1]):
        step = delta[:, t, :, None]
        h = (step * a).exp() * h + step * b[:, t, None] * x[:, t, :, None]
        ys.append((h * c[:, t, None]).sum(-1))
    return torch.stack(ys, 1), h


def gated_delta_net(q, k, v, g, beta):
    m, ys = q.new_zeros(len(q), *k.shape[2:], v.shape[-1]), []
    for t in range(q.shape[1]):
        m = m * g[:, t, :, None, None].exp()
        error = (v[:, t, :, None] - k[:, t, :, None] @ m) * beta[:, t, :, None, None]
        m = m + k[:, t, :, :, None] * error
        ys.append((q[:, t, :, None] @ m)[:, :, 0] * q.shape[-1] ** -0.5)
    return torch.stack(ys, 1), m


RECURRENCES = {
    selective_scan: [(2, 7, 5), (2, 7, 5), (5, 3), (2, 7, 3), (2, 7, 3)],
    gated_delta_net: [(2, 7, 3, 4), (2, 7, 3, 4), (2, 7, 3, 5), (2, 7, 3), (2, 7, 3)],
}


def in_halves(function, *inputs):
    first, second = (
        [x[:, t] if x.ndim > 2 else x for x in inputs] for t in (slice(3), slice(3, 7))
    )
    early, state = function(*first, return_state=True)
    late, state = function(*second, state=state)
    return torch.cat([early, late], 1), state


@pytest.mark.parametrize("loop", RECURRENCES)
def test_recurrences(loop, target):
    inputs = [torch.rand(shape, device=home(target)) - 0.5 for shape in RECURRENCES[loop]]
    function, expected = getattr(frit.torch, loop.__name__), loop(*inputs)
    assert_same(function(*inputs), expected[0])
    assert_same(in_halves(function, *inputs), expected)
    compiled = Compiled(in_halves, target)
    assert_same(compiled(function, *inputs), expected)
    assert compiled.sources[0].count(f"fused.{loop.__name__}") == 2


@pytest.mark.parametrize("loop", RECURRENCES)
def test_gradients_of_recurrences(loop, target):
    inputs = [(torch.rand(shape) - 0.5).requires_grad_() for shape in RECURRENCES[loop]]
    function = functools.partial(in_halves, getattr(frit.torch, loop.__name__))
    compiled = Compiled(function, target)
    check(loop, *inputs, target=target, compiled=compiled)
    assert "axis.scan reverse" in compiled.sources[1]


def test_gradients_of_a_recurrence_outside_compile():
    shapes = [(2, 70, 5), (2, 70, 5), (5, 3), (2, 70, 3), (2, 70, 3)]
    inputs = [(torch.rand(shape) - 0.5).requires_grad_() for shape in shapes]
    function = functools.partial(frit.torch.selective_scan, return_state=True)
    check(selective_scan, *inputs, compiled=function)


def test_a_recurrence_checks_its_operands():
    x, a, b = torch.ones(2, 7, 5), torch.ones(5, 3), torch.ones(2, 7, 3)
    with pytest.raises(frit.ArgumentError, match=r"'c' of shape \[2, 7, 3\], found \[2, 7, 5\]"):
        frit.torch.selective_scan(x, x, a, b, x)
