"""Ops with side effects keep their place among the compiled programs."""

import pytest
import torch

import frit.torch._program
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401

#: What has happened so far, and the tensors that `look` reads.
happened, watched = [], []


@torch.library.custom_op("frit_test::look", mutates_args=[])
def look() -> None:
    """Like an event's reader, it sees tensors that are not its operands."""
    happened.append([each.tolist() for each in watched])


look.register_fake(lambda: None)


@pytest.fixture(autouse=True)
def log_programs(monkeypatch):
    call = frit.torch._program.Program.__call__

    def __call__(self, *values):
        happened.append("program")
        return call(self, *values)

    monkeypatch.setattr(frit.torch._program.Program, "__call__", __call__)
    happened.clear()
    watched.clear()


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("training", [False, True])
def test_an_op_without_results_sees_earlier_writes_only(training, dynamic, target):
    def function(x, count, scale):
        y = (x @ x).flatten() * scale
        count.add_(1)
        look()
        count.add_(10)
        look()
        return y.sin().view(x.shape) * x.shape[0] * scale

    x = torch.randn(3, 3, device=home(target), requires_grad=training)
    watched.append(torch.zeros(2, device=home(target)))
    y = Compiled(function, target, dynamic=dynamic)(x, watched[0], 0.5)
    effects = [each for each in happened if each != "program"]
    assert effects == [[[1, 1]], [[11, 11]]] and happened[0] == happened[-1] == "program"
    expected = function(x, watched[0], 0.5)
    assert_same(y, expected)
    if training:
        happened.clear()
        assert_same(torch.autograd.grad(y.sum(), x), torch.autograd.grad(expected.sum(), x))
        assert set(happened) == {"program"}


def test_modes_and_views_reach_across_an_effect():
    def function(x, w):
        h = x * 2
        row = h[0]
        with torch.autocast("cpu", torch.bfloat16):
            with torch.no_grad():
                frozen = x @ w
                look()
                frozen = frozen @ w
            y = frozen @ w
        row.add_(1)
        return y, frozen, h @ w

    check(function, *(torch.randn(4, 4, requires_grad=True) for _ in range(2)), tolerance=2e-2)


@pytest.mark.filterwarnings("ignore::frit.torch.EagerWarning")
def test_a_size_from_data_reaches_across_an_effect():
    def function(x):
        kept = x[x > 0]
        look()
        return kept * kept.shape[0]

    check(function, torch.randn(20), strict=False)


def test_the_block_of_a_stream_is_a_program_of_its_own():
    stream = torch.Stream(device="cpu")

    def function(x):
        y = x * 2
        with stream:
            z = y @ y
        return z + y

    assert len(check(function, torch.randn(3, 3)).modules) == 3


def test_an_event_is_recorded_and_awaited_in_its_place():
    class Stream(torch.Stream):
        def record_event(self, event):
            happened.append("record")

        def wait_event(self, event):
            happened.append("wait")

    stream, event = Stream(device="cpu"), torch.Event(device="cpu")

    def function(x):
        y = x @ x
        event.record(stream)
        z = y + 1
        event.wait(stream)
        return z * 2

    assert Compiled(function)(torch.ones(1, 1)).item() == 4
    assert happened == ["program", "record", "program", "wait", "program"]


def test_an_effect_inside_a_transform_leaves_it_whole():
    def row(x):
        look()
        return x.sin()

    check(lambda x: torch.vmap(row)(x * 2) + 1, torch.randn(3, 2))


def test_a_print_stays_between_its_neighbours(capfd, monkeypatch):
    def function(x):
        y = x @ x
        torch.ops.aten._print("between")
        return y + 1

    def __call__(self, *values, call=frit.torch._program.Program.__call__):
        print("program", flush=True)
        return call(self, *values)

    monkeypatch.setattr(frit.torch._program.Program, "__call__", __call__)
    compiled, x = Compiled(function), torch.ones(2, 2)
    compiled(x)
    capfd.readouterr()
    assert compiled(x).tolist() == [[3, 3], [3, 3]]
    assert capfd.readouterr().out.split() == ["program", "between", "program"]


@pytest.mark.parametrize("training", [False, True])
def test_a_failed_assert_prevents_later_writes(training):
    def function(x, count):
        y = x * 2
        torch._assert_async((x > 0).all(), "x must be positive")
        count.add_(1)
        return y

    compiled, count = Compiled(function), torch.zeros(1)
    compiled(torch.ones(2, requires_grad=training), count)
    with pytest.raises(RuntimeError, match="x must be positive"):
        compiled(torch.zeros(2, requires_grad=training), count)
    assert count.item() == 1


# CUDA


def keep_busy():
    """Delays the current stream by some tens of milliseconds."""
    torch.cuda._sleep(10**8)


@pytest.mark.parametrize("kind", [torch.cuda.Event, torch.Event], ids=["cuda_event", "event"])
def test_cuda_an_event_follows_the_work_before_it(cuda, kind):
    event, reader = kind(), torch.cuda.Stream()

    def function(x):
        y = x @ x
        event.record()
        return y

    compiled, x = Compiled(function, cuda), torch.ones(4096, 4096, device="cuda")
    for value in (1, 2, 3):
        y = compiled(x.fill_(value))
        with torch.cuda.stream(reader):
            event.wait()
            assert y[-1, -1].item() == 4096 * value**2
        del y


@pytest.mark.parametrize("training", [False, True])
def test_cuda_work_goes_on_the_stream_of_its_block(cuda, training, monkeypatch):
    side, streams = torch.cuda.Stream(), []

    def function(x):
        y = x * 2
        side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side):
            z = y @ y
            done = side.record_event()
        torch.cuda.current_stream().wait_event(done)
        return z + y

    def __call__(self, *values, call=frit.torch._program.Program.__call__):
        streams.append(torch.cuda.current_stream() == side)
        return call(self, *values)

    monkeypatch.setattr(frit.torch._program.Program, "__call__", __call__)
    compiled = Compiled(function, cuda, fullgraph=False)
    for delay in (lambda: None, keep_busy):
        x = torch.randn(64, 64, device="cuda", requires_grad=training)
        with torch.cuda.stream(side):
            delay()
        streams.clear()
        y = compiled(x)
        assert streams == [False, True, False]
        assert_same(y, function(x), 1e-4)
        if training:
            assert_same(*(torch.autograd.grad(each.sum(), x) for each in (y, function(x))), 1e-4)
