"""One module serves every run-time size, and arguments may lie in memory in any way."""

import pytest
import torch

from bench import programs as workloads
from bench.tracing import trace
from frit.ops import concat
from harness import check, load, module


def randn(*shape):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape)))


def test_one_softmax_serves_every_size(target):
    softmax = load(trace(workloads.softmax, "?x?xf32"), target)
    shapes = [
        (1, 1),
        (70, 3),
        (7, 37),
        (9, 768),
        (3, 5003),
        (2, 131072),
        (70000, 2),
        (0, 5),
        (5, 0),
    ]
    for shape in shapes:
        x = randn(*shape) * 3
        y = softmax(x)
        torch.testing.assert_close(y, x.double().softmax(1).float(), rtol=2e-5, atol=0)


def test_one_matmul_serves_every_size(target):
    matmul = load(trace(lambda a, b: a @ b, "?x?xf32", "?x?xf32"), target)
    for m, k, n in [(1, 1, 1), (1, 300, 70), (19, 37, 23), (151, 270, 131), (5, 0, 7), (0, 3, 2)]:
        a, b = randn(m, k).round(), randn(k, n).round()
        assert torch.equal(matmul(a, b), a @ b)


def test_one_set_of_sums_serves_every_size(target):
    sums = load(trace(lambda x: (x.sum(0), x.sum(1), x.sum()), "?x?xf32"), target)
    for shape in [(1, 1), (131, 37), (70001, 3), (3, 70001), (0, 4), (4, 0)]:
        x = randn(*shape).round()
        for got, expected in zip(sums(x), (x.sum(0), x.sum(1), x.sum()), strict=True):
            assert torch.equal(got, expected)


@pytest.mark.parametrize("size", [0, 1, 7, 64])
def test_views_with_run_time_sizes(target, size):
    x = "?x?xf32"
    programs = {
        "transpose": (lambda x: x.mT + 1, x),
        "flatten": (lambda x: x.mT.reshape(x.shape[0] * x.shape[1]).flip(0), x),
        "split": (lambda x: x.reshape(x.shape[0], 3, 4).permute(1, 0, 2), "?x12xf32"),
        "regroup": (lambda x: x.reshape(12, x.shape[0]).mT, "?x12xf32"),
        "broadcast": (lambda x, b: x + b, x, "?xf32"),
        "pad": (lambda x, n: x.pad([1, n], [n, 2], 3), x, "index"),
        "second_half": (lambda x: x.narrow(1, half := x.shape[1] // 2, half), x),
        "concat": (lambda x, y: concat([x, y, x], 1), x, "?x3xf32"),
        "triangle": (lambda x, n: x.graph.iota([n, n], 0) < x.graph.iota([n, n], 1), x, "index"),
        "embedding": (lambda t, i: t.gather(0, i.expand(i.shape[0], 16)), "9x16xf32", "?x1xi64"),
        "batched_matmul": (lambda a, b: a @ b.mT, "?x?x16xf16", "?x?x16xf16"),
    }
    check(module(programs), target, f"--size={size}")


def test_sizes_that_must_agree_are_checked(target):
    import frit

    add = load(trace(lambda a, b: a + b, "?xf32", "?xf32"), target)
    with pytest.raises(frit.ArgumentError, match=r"(?s)(5.*6|6.*5)"):
        add(randn(5), randn(6))
    assert torch.equal(add(randn(5), randn(5)), 2 * randn(5))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_layouts_of_arguments(target, dtype):
    def laid(strides):
        align = 4 if dtype == "f32" else 2
        return f"40x48x{dtype} {{frit.layout = strided<[{strides}]>, frit.align = {align}}}"

    dense = f"40x48x{dtype}"
    layouts = {"misaligned": "48, 1", "transposed": "1, 40", "gapped": "51, 1", "stepped": "99, 2"}
    programs = {}
    for name, strides in layouts.items():
        programs[f"map_{name}"] = (lambda x, y: x * y + x, laid(strides), dense)
        programs[f"sums_{name}"] = (lambda x: (x.sum(0), x.sum(1)), laid(strides))
        programs[f"matmul_{name}"] = (lambda x, y: (x @ y.mT, y.mT @ x), laid(strides), dense)
    programs["reshape_gapped"] = (lambda x: x.reshape(60, 32), laid("51, 1"))
    check(module(programs), target)


def test_one_map_takes_a_transposed_misaligned_input(target):
    argument = "?x?xf32 {frit.layout = strided<[?, ?]>, frit.align = 4}"
    scale = load(trace(lambda x: x * 2 + 1, argument), target)
    store = randn(70, 50)
    views = [store, store.T, store[1:, 3:].T, store[::3, 1::2], store[2:3].expand(9, 50)]
    for x in views:
        assert torch.equal(scale(x), x * 2 + 1)


def test_a_partial_sum_of_sizes_may_be_a_size_too(target):
    def counts(x, a, b):
        partial = a + b + a
        return x.graph.iota([partial], 0), x.graph.iota([partial + b + a + 1], 0)

    short, long = load(trace(counts, "1xf32", "index", "index"), target)(randn(1), 2, 3)
    assert (short.tolist(), long.tolist()) == ([*range(7)], [*range(13)])
