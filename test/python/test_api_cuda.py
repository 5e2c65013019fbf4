"""Calls that do not wait: their faults, their streams, and what their work keeps alive."""

import functools
import gc
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

import frit
from bench.tracing import trace
from harness.processes import run_python

pytestmark = pytest.mark.usefixtures("cuda")

GATHER = trace(lambda x, i: x.gather(0, i), "3xf32", "2xi32")
DOUBLE = trace(lambda x: x + x, "?xf32")
#: It has a constant, and unfused it needs a workspace.
WEIGH = """
func.func @main(%x: tensor<?x2xf32>) -> tensor<?xf32> {
  %w = arith.constant dense<[3.0, 5.0]> : tensor<2xf32>
  %n = arith.constant 0 : index
  %rows = tensor.dim %x, %n : tensor<?x2xf32>
  %e = view.expand %w to [%rows, 2] : tensor<2xf32> -> tensor<?x2xf32>
  %p = pw.map (%a = %x, %b = %e) : (tensor<?x2xf32>, tensor<?x2xf32>) -> tensor<?x2xf32> {
    %c = arith.mulf %a, %b : f32
    pw.yield %c : f32
  }
  %y = axis.reduce sum %p axes [1] : (tensor<?x2xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}"""
LENGTH = 1 << 16


@functools.cache
def load(source):
    return frit.compile(source, "cuda")


def on_device(values, dtype=np.float32):
    return frit.Tensor(np.array(values, dtype), "cuda")


def stall(stream=None):
    """Keeps a stream busy for a while, and gives the event that ends that."""
    with torch.cuda.stream(stream):
        torch.cuda._sleep(5 * 10**8)
        return torch.cuda.current_stream().record_event()


def ones():
    return torch.ones(LENGTH, device="cuda")


def fail(module):
    return module(on_device([1, 2, 3]), on_device([0, 7], np.int32))


def raises_bad_index():
    return pytest.raises(frit.IndexRangeError, match="has an index outside 0 to 2")


class Foreign:
    """The tensor of a library that Frit knows only by DLPack."""

    def __init__(self, tensor):
        self.tensor = tensor

    def __dlpack__(self, **options):
        return self.tensor.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.tensor.__dlpack_device__()


@pytest.mark.parametrize(
    "wait",
    [
        lambda y: y.numpy(),
        lambda y: y.torch(),
        lambda y: torch.from_dlpack(y),
        lambda y: y.__dlpack__(stream=-1),
        lambda y: load(DOUBLE)(y).numpy(),
        lambda y: load(DOUBLE)(y, out=torch.empty(2, device="cuda")),
        lambda y: load(DOUBLE)(y, stream=torch.cuda.Stream().cuda_stream).numpy(),
        lambda y: load(DOUBLE)(np.float32([1])),
        lambda y: load(DOUBLE).synchronize(),
    ],
)
def test_a_fault_comes_at_frits_next_wait_and_only_once(wait):
    load(DOUBLE)(on_device([1]))
    y = fail(load(GATHER))
    with raises_bad_index():
        wait(y)
    assert load(GATHER)(np.float32([1, 2, 3]), np.int32([2, 0])).tolist() == [3, 1]


@pytest.mark.parametrize("shares_kernels", [False, True])
def test_a_fault_outlives_a_module_whose_work_is_still_queued(shares_kernels):
    load.cache_clear()
    if shares_kernels:
        load(GATHER)(np.float32([1, 2, 3]), np.int32([2, 0]))
    module = frit.compile(GATHER, "cuda")
    x, good, bad = on_device([1, 2, 3]), on_device([2, 0], np.int32), on_device([0, 7], np.int32)
    first, second = module(x, good), on_device([0, 0])
    stall()
    module(x, bad, out=second)
    del module
    gc.collect()
    with raises_bad_index():
        second.numpy()
    assert first.numpy().tolist() == [3, 1]


def test_one_wait_clears_the_faults_of_all_modules():
    modules = [frit.compile(GATHER, "cuda") for _ in range(3)]
    x, bad = on_device([1, 2, 3]), on_device([0, 7], np.int32)
    results = [module(x, bad) for module in modules]
    with raises_bad_index():
        modules[1].synchronize()
    for module, result in zip(modules, results, strict=True):
        module.synchronize()
        assert result.numpy()[0] == 1


DOOMED = f"""
        import os, torch, frit.torch
        gather = frit.compile({GATHER!r}, "cuda")
        x = torch.tensor([1.0, 2, 3], device="cuda")
        i = torch.tensor([2, 0], dtype=torch.int32, device="cuda")

        def check(call, wait=torch.cuda.synchronize):
            for _ in range(20):
                assert call().tolist() == [3, 1]
            i[1] = 7
            torch.cuda._sleep(5 * 10**8)
            stalled = torch.cuda.current_stream().record_event()
            call()
            assert not stalled.query()
            try:
                wait()
            except (RuntimeError, IndexError) as error:
                print(type(error).__name__, error, flush=True)
            os._exit(0)

        def capture(call):
            call()
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                y = call()
            return lambda: graph.replay() or y
"""
DOOMED_CALLS = {
    "function": "lambda: gather(x, i)",
    "out": "lambda y=torch.empty(2, device='cuda'): gather(x, i, out=y)",
    "backend": "lambda f=torch.compile(torch.index_select, backend=frit.torch.backend): f(x, 0, i)",
    "graph": "capture(lambda: gather(x, i))",
}


@pytest.mark.parametrize("call", DOOMED_CALLS.values(), ids=DOOMED_CALLS)
def test_a_fault_in_torchs_tensors_fails_torchs_next_wait(call):
    done = run_python(f"{DOOMED}        check({call})")
    assert "device-side assert triggered" in done.stdout
    assert "has an index outside 0 to 2" in done.stderr


def add_rows_to_product(x, i, w):
    return x @ w + x.gather(0, i.reshape(4096, 1).expand(4096, 1024))


def test_so_does_a_fault_in_a_kernel_that_uses_the_matrix_units():
    source = trace(add_rows_to_product, "4096x1024xbf16", "4096xi32", "1024x1024xbf16")
    code = f"""
        f = frit.compile({source!r}, "cuda")
        rows, w = torch.zeros(2, 4096, 1024, dtype=torch.bfloat16, device="cuda")
        rows[:3, 0] = x
        many = lambda: torch.where(i < 3, i, 5000).repeat(2048)
        check(lambda: f(rows, many(), w[:1024])[:2, 0], f.synchronize)
    """
    done = run_python(DOOMED + code)
    assert done.stdout.startswith("IndexRangeError main: view.gather at")
    assert "has an index outside 0 to 4095" in done.stderr


def test_synchronize_names_the_fault_that_ended_the_context():
    done = run_python(f"{DOOMED}        check(lambda: gather(x, i), gather.synchronize)")
    assert done.stdout.startswith("IndexRangeError main: view.gather at")


def test_a_borrowed_tensor_lives_until_its_kernel_has_run():
    double, side = load(DOUBLE), torch.cuda.Stream()
    out = frit.Tensor(np.zeros(LENGTH, np.float32), "cuda")
    double(out)
    with torch.cuda.stream(side):
        x = ones()
        storage = weakref.ref(x.untyped_storage())
        stalled = stall(torch.cuda.default_stream())
        double(Foreign(x), out=out)
        del x
        others = [torch.full((LENGTH,), 100.0, device="cuda") for _ in range(4)]
    assert not stalled.query()
    assert storage() is not None
    assert set(out.numpy().tolist()) == {2}
    assert storage() is None and len(others) == 4


class Standard(Foreign):
    """A tensor of the array API, whose library works on PyTorch's current stream."""

    def __array_namespace__(self):
        return self

    def from_dlpack(self, tensor):
        return Standard(torch.from_dlpack(tensor))


def test_a_library_that_takes_the_results_over_gets_them_in_order_and_without_a_wait():
    gather, x = load(GATHER), torch.tensor([1.0, 2, 3], device="cuda")
    i = torch.tensor([2, 0], dtype=torch.int32, device="cuda")
    gather(Standard(x.add_(0)), i)
    torch.cuda.synchronize()
    gather.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        stalled = stall()
        y = gather(Standard(x.add_(10)), Standard(i))
        assert not stalled.query()
        assert y.tensor.tolist() == [13, 11]


def test_what_is_borrowed_does_not_pile_up():
    double, out = load(DOUBLE), ones()
    double.synchronize()
    before = torch.cuda.memory_allocated()
    for _ in range(50):
        double(Foreign(ones()), out=out)
        torch.cuda.synchronize()
    assert torch.cuda.memory_allocated() - before <= out.nbytes


def test_threads_on_one_stream_each_get_their_own_fault():
    def count_faults(index):
        faults = 0
        for _ in range(100):
            try:
                load(GATHER)(np.float32([1, 2, 3]), np.int32([0, index]))
            except frit.IndexRangeError:
                faults += 1
        return faults

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(count_faults, [1, 7, 2, 9])) == [0, 100, 0, 100]


def test_another_stream_does_not_race_with_torchs_allocator():
    double, side = load(DOUBLE), torch.cuda.Stream()
    double(ones(), stream=side.cuda_stream)
    stalled = stall(side)
    y = double(ones(), stream=side.cuda_stream)
    double(ones(), stream=side.cuda_stream)
    double(ones(), out=ones(), stream=side.cuda_stream)
    others = [torch.full((LENGTH,), 3.5, device="cuda") for _ in range(8)]
    assert not stalled.query()
    torch.cuda.synchronize()
    assert set(y.tolist()) == {2}
    assert set(torch.cat(others).tolist()) == {3.5}


def test_another_stream_follows_the_one_that_makes_its_arguments():
    double, side, x = load(DOUBLE), torch.cuda.Stream(), ones()
    double(x.add_(0), stream=side.cuda_stream)
    stalled = stall()
    y = double(x.add_(1), stream=side.cuda_stream)
    assert not stalled.query()
    side.synchronize()
    assert set(y.tolist()) == {4}


def test_frits_tensors_keep_their_order_across_streams():
    double, streams = load(DOUBLE), [torch.cuda.Stream() for _ in range(3)]
    first, second, third = (each.cuda_stream for each in streams)
    x, y, z, w = (on_device([value]) for value in (1, 0, 0, 50))
    double(w, out=z)
    stall(streams[0])
    double(x, out=y, stream=first)
    double(y, out=z, stream=second)
    double(w, out=y, stream=third)
    assert (y.numpy()[0], z.numpy()[0]) == (100, 4)


def test_a_tensor_may_be_dropped_while_its_work_is_queued():
    double, y = load(DOUBLE), frit.Tensor(np.zeros(LENGTH, np.float32), "cuda")
    side, x = torch.cuda.Stream(), frit.Tensor(np.ones(LENGTH, np.float32), "cuda")
    double(x)
    stall(side)
    double(x, out=y, stream=side.cuda_stream)
    del x
    other = frit.Tensor(np.full(LENGTH, 100, np.float32), "cuda")
    assert (set(y.numpy().tolist()), other.numpy()[0]) == ({2}, 100)


@pytest.mark.parametrize("is_computed", [False, True])
def test_weights_in_frits_tensors_are_captured_and_kept(is_computed):
    add, x = load(trace(lambda x, w: x + w, "2xf32", "2xf32")), torch.zeros(2, device="cuda")
    weights = load(DOUBLE)(on_device([1, 2])) if is_computed else on_device([2, 4])
    alive, graph = weakref.ref(weights), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y, z = add(x, weights), add(weights, x)
    del weights
    other = on_device([100, 100])
    x.fill_(10)
    stall()
    graph.replay()
    assert z.numpy().tolist() == y.tolist() == [12, 14]
    assert other.numpy()[0] == 100

    del graph
    # The driver tells of the graph's end on a thread of its own.
    for _ in range(1000):
        add.synchronize()
        if not alive():
            break
        time.sleep(0.01)
    assert not alive()


def test_a_graph_outlives_its_module():
    x, graph = torch.ones(LENGTH, 2, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = frit.compile(WEIGH, "cuda", pipeline_options="fuse=false")(x)
    gc.collect()
    others = [frit.compile(WEIGH.replace("5.0", "9.0"), "cuda") for _ in range(3)]
    assert [other(x)[0] for other in others] == [12] * 3
    x.fill_(2)
    graph.replay()
    assert set(y.tolist()) == {16}


def test_a_graph_outlives_a_reset_of_torchs_compiler():
    from frit.torch import backend

    x, graph = ones(), torch.cuda.CUDAGraph()
    compiled = torch.compile(lambda x: (x + 1).cumsum(0), backend=backend)
    compiled(x)
    with torch.cuda.graph(graph):
        y = compiled(x)
    del compiled
    torch.compiler.reset()
    gc.collect()
    load(DOUBLE)(x.fill_(2))
    graph.replay()
    assert y[-1] == 3 * LENGTH


def test_captures_leave_nothing_behind():
    x, y = torch.ones(1 << 24, 2, device="cuda"), torch.empty(1 << 24, device="cuda")
    data, free = bytes(frit.compile(WEIGH, "cuda", pipeline_options="fuse=false")), []
    for _ in range(30):
        module, graph = frit.Module(data), torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            module(x, out=y.zero_())
        graph.replay()
        assert y[-1] == 8
        free.append(torch.cuda.mem_get_info()[0])
    size = module["main"].workspace_bytes(x)
    assert size >= x.nbytes
    assert free[0] - free[-1] < 15 * size
