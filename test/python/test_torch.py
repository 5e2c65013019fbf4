"""The backend's contract: layouts, aliasing, mutation, run-time sizes, eager parts and options."""

import warnings
from concurrent.futures import ThreadPoolExecutor, wait

import pytest
import torch
import torch.nn.functional as F

import frit
import frit.torch
from harness.backend import (  # noqa: F401
    Compiled,
    assert_same,
    check,
    duplicate,
    fresh_backend,
    home,
)

# Layouts


def test_inputs_may_be_transposed_repeated_or_offset(target):
    memory = torch.randn(200)
    transposed, repeated = memory[:48].view(8, 6).t(), memory[50:58].expand(6, 8)
    gapped = memory[3:123].view(6, 20)[:, 1:17:2]
    check(
        lambda a, b, c: (a * b + c, (a @ c.t()).sum(0)), transposed, repeated, gapped, target=target
    )


def test_an_offset_that_no_guard_covers(target):
    def function(x):
        return x * 2, x[1:], x.as_strided((3,), (2,), 9) + 1

    compiled, memory = Compiled(function, target), torch.randn(80)
    for offset in (0, 1, 4, 7):
        check(function, memory[offset : offset + 64], target=target, compiled=compiled)


def test_repeated_calls_from_several_threads(target):
    def function(total, x, n):
        return total.add_(x.t()), x.flip(0) * n

    def work(seed):
        for step in range(12):
            memory = torch.arange(60.0) + seed
            x = memory[step % 2 :][:54].view(6, 9)
            inputs = torch.ones(9, 6), x, 2 + step // 8
            check(function, *inputs, target=target, compiled=compiled, tolerance=0)

    compiled = Compiled(function, target, dynamic=True)
    work(0)
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(work, range(3)))


def test_threads_that_arrive_during_a_compile_share_it(target):
    x, sources, arrived = torch.randn(8, 64, device=home(target)), [], []

    def on_compile(source, module):
        sources.append(source)
        if len(sources) == 1:
            arrived.extend(pool.submit(compiled, x) for _ in range(3))
            wait(arrived, timeout=0.5)

    options = dict(on_compile=on_compile)
    if target.startswith("vulkan"):
        options["target"] = "vulkan"
    compiled = torch.compile(lambda x: (x * 2).softmax(-1), backend="frit", options=options)
    with ThreadPoolExecutor(3) as pool:
        results = [compiled(x), *(each.result() for each in arrived)]
    assert len(sources) == 1
    for result in [*results, compiled(x)]:
        torch.testing.assert_close(result, (x * 2).softmax(-1))


def test_a_custom_op_that_lies_about_its_shape_is_caught():
    @torch.library.custom_op("frit_test::shrink", mutates_args=[])
    def shrink(x: torch.Tensor) -> torch.Tensor:
        return x[: int(x[0])].clone()

    shrink.register_fake(torch.empty_like)
    compiled = Compiled(lambda x: shrink(x) + 1, strict=False)
    with pytest.warns(frit.torch.EagerWarning):
        for _ in range(3):
            assert compiled(torch.full([4], 4.0)).tolist() == [5] * 4
    with pytest.raises(frit.ArgumentError, match=r"expected shape \[4\], found \[2\]"):
        compiled(torch.full([4], 2.0))


def test_elements_at_odd_addresses():
    x = torch.frombuffer(bytearray(65), dtype=torch.float32, offset=1).copy_(torch.arange(16.0))
    assert x.data_ptr() % 4
    assert Compiled(lambda x: x.mul_(2) + 1)(x).tolist() == list(range(1, 33, 2))
    assert x.tolist() == list(range(0, 32, 2))


@pytest.mark.parametrize("dynamic", [False, True])
def test_outputs_have_eagers_strides(target, dynamic):
    def function(x, image):
        return (
            x.t() + 1,
            x.t().contiguous(),
            x.exp()[:, 1::2],
            x.sum(0).expand(3, -1),
            image.relu(),
            image.permute(1, 0, 3, 2) * 2,
            torch.empty_strided(x.shape, (3 * x.shape[1], 2), device=x.device).copy_(x),
        )

    image = torch.randn(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)
    inputs = [duplicate(each, home(target)) for each in (torch.randn(6, 7), image)]
    found, expected = Compiled(function, target, dynamic=dynamic)(*inputs), function(*inputs)
    assert_same(found, expected)
    assert [each.stride() for each in found] == [each.stride() for each in expected]


def test_outputs_alias_as_in_eager(target):
    def function(x):
        y = x + 1
        return x, x.t()[1], y, y[2:], None, y.clone(), x.clone(), 7

    x = torch.zeros(4, 3, device=home(target))
    same, column, y, rows, none, y_copy, x_copy, number = Compiled(function, target)(x)
    assert same is x and none is None and number == 7
    column.fill_(5)
    rows.fill_(9)
    assert x[:, 1].tolist() == [5] * 4 and y[:, 0].tolist() == [1, 1, 9, 9]
    assert y_copy.eq(1).all() and x_copy.eq(0).all()


def test_a_gradient_may_be_none():
    x, y = torch.randn(3, requires_grad=True), torch.randn(3, requires_grad=True)
    check(lambda x, y, n: x * y.detach() * n, x, y, torch.arange(3))


def test_an_output_of_training_can_be_changed_in_place():
    x = torch.randn(2, 6, requires_grad=True)
    Compiled(lambda x: (x * 2).view(3, 4).t())(x).mul_(3).sum().backward()
    assert x.grad.eq(6).all()


# Mutation


def test_mutation_is_done_in_place(target):
    def step(weight, grad):
        weight.sub_(grad, alpha=0.1)

    compiled = check(step, torch.randn(5, 8).t(), torch.randn(8, 5), target=target)
    assert [result.reuses for result in compiled.modules[0]["main"].results] == [0]


def test_only_its_new_value_overwrites_an_input(target):
    def function(x):
        y = x * 2
        x.copy_(x.flip(0))
        return y

    check(function, torch.randn(40), target=target)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_mutated_inputs_that_share_memory():
    def function(a, b):
        a.add_(b)
        return a * b

    for pick in (lambda x: (x[:, 0], x[:, 1]), lambda x: (x[1:], x[:-1].clone()), lambda x: (x, x)):
        found, expected = torch.arange(8.0).view(4, 2), torch.arange(8.0).view(4, 2)
        compiled = Compiled(function, strict=False)
        assert_same([compiled(*pick(found)), found], [function(*pick(expected)), expected])


HALVES = {
    "columns": lambda x: (x[:, :3], x[:, 3:]),
    "every_other_column": lambda x: (x[:, ::2], x[:, 1::2]),
    "every_other_row": lambda x: (x[::2], x[1::2]),
}


@pytest.mark.parametrize("halve", HALVES)
def test_halves_of_one_tensor_after_separate_tensors(halve, target):
    def update(a, b):
        a.add_(b)
        b.mul_(2)

    compiled = Compiled(update, target)
    first, second, found = torch.randn(3, 4, 6, device=home(target))
    compiled(HALVES[halve](first.clone())[0], HALVES[halve](second.clone())[1])
    expected = found.clone()
    compiled(*HALVES[halve](found))
    update(*HALVES[halve](expected))
    assert_same(found, expected, 0)


def test_an_optimizer_updates_parameters():
    @torch.no_grad()
    def step(parameter):
        parameter.mul_(0.5)

    parameter = torch.nn.Parameter(torch.ones(4))
    version = parameter._version
    Compiled(step)(parameter)
    assert parameter.tolist() == [0.5] * 4 and parameter._version > version


def test_decoding_copies_neither_the_cache_nor_its_heads(target):
    def decode(cache, new, position, query):
        cache[:, :, position] = new
        keys = cache[:, :, None].expand(1, 2, 3, 512, 8).reshape(1, 6, 512, 8)
        return query @ keys.mT

    inputs = torch.randn(1, 2, 512, 8), torch.randn(1, 2, 1, 8), torch.tensor([-3])
    (module,) = check(decode, *inputs, torch.randn(1, 6, 1, 8), target=target).modules
    assert {result.reuses for result in module["main"].results} == {None, 0}
    assert len(module.kernels) == 2, module.report()


# Run-time sizes


def test_sizes_that_cancel_give_a_static_extent():
    def function(x):
        padded = torch.nn.functional.pad(x, (0, 0, 0, 16 - x.shape[0]))
        return padded.t().clone(), padded.cumsum(0)

    compiled = Compiled(function, dynamic=None)
    for rows in (3, 5, 7):
        check(function, torch.randn(rows, 4), compiled=compiled)
    assert [each["main"].results[1].shape for each in compiled.modules] == [(16, 4)] * 2


def test_one_compile_serves_all_sizes(target):
    def function(x, w, scale):
        rows = x.shape[0]
        y = F.layer_norm(x @ w, w.shape[1:]).softmax(-1) * scale / rows
        return torch.cat([y[: rows // 2], y[-2:] + torch.arange(w.shape[1], device=x.device)])

    compiled = Compiled(function, target, dynamic=True)
    for rows, inner, columns, scale in ((6, 5, 7, 0.5), (9, 33, 4, 0.25), (130, 3, 19, 3.0)):
        x, w = torch.randn(rows, inner), torch.randn(inner, columns)
        check(function, x, w, scale, target=target, compiled=compiled)
    # PyTorch keeps the float on the CPU, where a program of its own narrows it.
    assert len([m for m in compiled.modules if f" for {target}" in repr(m)]) == 1


def test_one_compile_serves_all_sizes_in_training():
    def function(x, w):
        q = (x.flatten(0, 1) @ w).view(*x.shape[:2], 2, -1).transpose(1, 2)
        return F.scaled_dot_product_attention(q, q, q, is_causal=True)[:, :, 1:].mean(1)

    compiled = Compiled(function, dynamic=True)
    for batch, length in ((3, 5), (4, 9), (7, 21)):
        x, w = torch.randn(batch, length, 6).requires_grad_(), torch.randn(6, 8).requires_grad_()
        check(function, x, w, compiled=compiled, tolerance=1e-4)
    assert len(compiled.modules) == 2


def test_sizes_and_numbers_from_data():
    def function(x):
        kept = x[x > 0] * 2
        return kept.sum() / kept.shape[0], kept + x.max().item()

    compiled = Compiled(function, strict=False)
    with pytest.warns(frit.torch.EagerWarning, match="aten.index.Tensor.*depends on data"):
        for _ in range(3):
            check(function, torch.randn(30), compiled=compiled)


def test_an_index_out_of_range_is_an_error():
    with pytest.raises(IndexError, match=r"aten\.embedding.* outside 0 to 4"):
        Compiled(F.embedding)(torch.tensor([1, 5]), torch.randn(5, 3))


# Ops that Frit lacks


@torch.library.custom_op("frit_test::roll_", mutates_args=["x"])
def roll_(x: torch.Tensor) -> None:
    x.copy_(x.roll(1))


def with_modes(x):
    values, order = (x * 2).mode(keepdim=True)
    return (values + x.exp()).mode().values * order


def test_eager_runs_what_frit_lacks_with_one_warning(target):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", frit.torch.EagerWarning)
        compiled = check(with_modes, torch.randn(3, 9), target=target, strict=False)
    said = [str(each.message) for each in caught if each.category is frit.torch.EagerWarning]
    assert said == ["Frit cannot compile aten.mode.default; PyTorch runs it"]
    assert len(compiled.modules) == 3


def test_a_custom_op_is_named():
    def function(x):
        y = x.sin()
        roll_(y)
        return y + x

    with pytest.warns(frit.torch.EagerWarning, match=r"frit_test\.roll_"):
        check(function, torch.randn(5), strict=False)


def test_complex_numbers_run_in_eager():
    with pytest.warns(frit.torch.EagerWarning):
        check(lambda x: (torch.fft.fft(x + 1) * 2j).imag.abs(), torch.randn(8), strict=False)


def test_an_eager_op_may_return_a_list_in_a_tuple():
    def unscale(a, b, found, inverse):
        torch._amp_foreach_non_finite_check_and_unscale_([a, b], found, inverse)
        return found * 2 + b

    inputs = torch.tensor([1, torch.inf]), torch.randn(3), torch.zeros(1), torch.tensor([0.5])
    with pytest.warns(frit.torch.EagerWarning, match="unscale"):
        check(unscale, *inputs, strict=False)


def test_strict_mode_names_the_op_and_its_place():
    with pytest.raises(
        Exception, match=r"(?s)aten\.mode\.default.*strict.*in with_modes"
    ) as caught:
        Compiled(with_modes)(torch.randn(4))
    assert isinstance(caught.value.inner_exception, frit.torch.UnsupportedError)


# Options and installation


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (dict(options={"stric": True}), "expected options among .* found 'stric'"),
        (dict(options={"strict": "no"}), "expected True or False for 'strict'"),
        (dict(options={"target": "metal"}), "expected a device like .* found 'metal'"),
        (dict(mode="fastest"), "expected a mode among .* found 'fastest'"),
    ],
)
def test_bad_options(settings, message):
    with pytest.raises(Exception, match=message):
        torch.compile(lambda x: x + 1, backend="frit", **settings)(torch.ones(2))


@pytest.mark.parametrize("mode", torch._inductor.list_mode_options())
def test_every_mode_is_taken(mode):
    assert torch.compile(lambda x: x * 2, backend="frit", mode=mode)(torch.ones(1)).item() == 2


# CUDA


def test_cuda_calls_go_on_the_callers_stream_and_never_wait(cuda):
    def function(x, scale):
        return F.dropout(x.softmax(-1) * scale, 0.5)

    compiled, x = Compiled(function, cuda, dynamic=True), torch.randn(64, 99, device="cuda")
    compiled(x, 3.0)
    # Capture fails on a wait, and misses whatever goes on another stream.
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = compiled(x, 3.0)
    masks = []
    for _ in range(2):
        x.normal_()
        graph.replay()
        masks.append(y != 0)
        assert_same(y, x.softmax(-1) * 6 * masks[-1])
    assert masks[0].any() and not torch.equal(*masks)


def test_a_graph_may_use_the_cpu_and_cuda(cuda):
    def function(x, y):
        return ((x + 1).cuda() * y * x.sum()).cpu() - x

    inputs = torch.randn(5), torch.randn(5, device="cuda")
    assert_same(Compiled(function)(*inputs), function(*inputs))


def test_cuda_reads_numbers_and_indices_from_cpu_tensors(cuda):
    def function(x, table):
        return x * table[1] + (table * 2)[2] + table.sum().cuda(), x[table.gt(0).long()]

    compiled, x = Compiled(function), torch.randn(5, device="cuda")
    for table in torch.randn(2, 3):
        assert_same(compiled(x, table), function(x, table))


def test_cuda_intermediates_live_in_pytorchs_memory(cuda):
    compiled, x = Compiled(lambda x: (x @ x @ x).sum(0)), torch.randn(512, 512, device="cuda")
    compiled(x)
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    compiled(x)
    needed = compiled.modules[0]["main"].workspace_bytes(x)
    assert 0 < needed <= torch.cuda.max_memory_allocated() - before


def test_cuda_calls_that_repeat_stay_right(cuda):
    def function(x, w):
        return (x @ w).softmax(-1) @ w @ w

    def repeat(x, w):
        """Often enough for each of a few sizes to get a graph, which must read new values."""
        with torch.cuda.stream(torch.cuda.Stream()):
            for step in range(60):
                rows = x[: 512 - 128 * (step % 3)].normal_()
                assert_same(compiled(rows, w), function(rows, w), 5e-2)

    compiled = Compiled(function, cuda, dynamic=True)
    xs = torch.randn(4, 512, 256, device="cuda", dtype=torch.bfloat16)
    w = torch.randn(256, 256, device="cuda", dtype=torch.bfloat16) / 16
    xs = [x.clone() for x in xs]
    torch.cuda.synchronize()
    repeat(xs[0], w)
    with ThreadPoolExecutor(len(xs)) as pool:
        waits = [pool.submit(repeat, x, w) for x in xs]
        while not all(each.done() for each in waits):
            torch.cuda.synchronize()
        for each in waits:
            each.result()

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(20):
            y = compiled(xs[0], w)
    xs[0].normal_()
    graph.replay()
    assert_same(y, function(xs[0], w), 5e-2)
