"""How Frit behaves in its host's process: its threads, signals and forks."""

import os
import re
import signal

import pytest

import frit
from harness import ROOT
from harness.processes import run_python

UNSET = dict.fromkeys(
    ["FRIT_NUM_THREADS", "MKL_NUM_THREADS", "OMP_NUM_THREADS", "OMP_PROC_BIND", "OMP_WAIT_POLICY"]
)

WORKERS = """
        import os
        from pathlib import Path
        from bench.tracing import trace

        def list_workers():
            tasks = Path("/proc/self/task").iterdir()
            return [x for x in tasks if (x / "comm").read_text() == "frit-worker\\n"]

        def count_cycles():
            return sum(int((x / "stat").read_text().split()[13]) for x in list_workers())

        cosines = frit.compile(trace(lambda x: x.cos(), "?xf32"))
"""


@pytest.fixture(scope="module")
def cores():
    """How many threads Frit takes if nothing is said."""
    code = (
        "for _ in range(20): cosines(np.ones(1 << 22, 'f'))\n        print(len(list_workers()) + 1)"
    )
    count = int(run_python(f"{WORKERS}        {code}", **UNSET).stdout)
    if count < 2:
        pytest.skip("one core")
    return count


def test_the_version_is_the_projects():
    declared = re.search(r"project\(Frit VERSION (\S+)", (ROOT / "CMakeLists.txt").read_text())
    assert frit.__version__ == declared[1]


@pytest.mark.parametrize(
    ("variables", "threads"),
    [
        (dict(OMP_NUM_THREADS="1"), 1),
        (dict(OMP_NUM_THREADS="2,1"), 2),
        (dict(OMP_NUM_THREADS="1", FRIT_NUM_THREADS="3"), 3),
    ],
)
def test_the_environment_sets_the_threads(cores, variables, threads):
    code = (
        "for _ in range(20): cosines(np.ones(1 << 22, 'f'))\n        print(len(list_workers()) + 1)"
    )
    assert int(run_python(f"{WORKERS}        {code}", **UNSET | variables).stdout) == threads


def test_calls_follow_torchs_threads_as_they_change(cores):
    code = """
        import torch
        x = torch.ones(1 << 22)
        calls = cosines, lambda x: cosines(x.numpy())
        for call in calls:
            for _ in range(5):
                call(x)
        assert not list_workers()

        for call in calls:
            torch.set_num_threads(2)
            before = count_cycles()
            while count_cycles() < before + 3:
                call(x)
            assert len(list_workers()) == 1

            torch.set_num_threads(1)
            call(x)
            while "S" not in (list_workers()[0] / "stat").read_text().split()[2]:
                pass
            before = count_cycles()
            for _ in range(100):
                call(x)
            assert count_cycles() == before
    """
    run_python(WORKERS + code, **UNSET | dict(OMP_NUM_THREADS="1"))


def test_the_backend_runs_on_torchs_threads_but_not_in_a_forked_child(cores):
    code = """
        import torch, frit.torch
        compiled, x = torch.compile(lambda x: x.cos().sum(1), backend="frit"), torch.rand(999, 4096)
        expected = x.cos().sum(1)
        torch.set_num_threads(2)
        before = set(os.listdir("/proc/self/task"))
        x.cos()
        (helper,) = set(os.listdir("/proc/self/task")) - before
        for threads in (1, 2):
            torch.set_num_threads(threads)
            assert compiled(x).allclose(expected)

        # Under the passive policy, OpenMP's thread takes time only by working.
        cycles = lambda: int(Path(f"/proc/self/task/{helper}/stat").read_text().split()[13])
        before = cycles()
        while cycles() < before + 3:
            compiled(x)
        assert not list_workers()

        if not (child := os.fork()):
            is_right = compiled(x).allclose(expected)
            os._exit(0 if is_right and len(list_workers()) == 1 else 1)
        assert os.waitpid(child, 0)[1] == 0
    """
    run_python(WORKERS + code, **UNSET | dict(OMP_NUM_THREADS="1", OMP_WAIT_POLICY="passive"))


@pytest.mark.parametrize(("parent", "child"), [("eager", "compiled"), ("compiled", "eager")])
def test_a_fork_leaves_no_call_waiting_for_openmps_threads(parent, child, cores):
    code = f"""
        import os, signal, numpy, torch
        torch.set_num_threads(2)
        x, eager = torch.from_numpy(numpy.zeros(1 << 22, "float32")), torch.cos

        def compiled(x):
            import frit.torch
            return torch.compile(eager, backend="frit")(x)

        {parent}(x)
        if not os.fork():
            signal.alarm(120)
            os._exit(int({child}(x).numpy().min()))
        print(os.waitstatus_to_exitcode(os.wait()[1]), {parent}(x).numpy().min())
    """
    assert run_python(code, **UNSET).stdout.split() == ["1", "1.0"]


def test_workers_do_not_inherit_the_core_that_openmp_binds_the_caller_to(cores):
    code = f"""
        import torch
        torch.set_num_threads(2)
        x = torch.ones(1 << 22).cos()
        assert len(os.sched_getaffinity(0)) == 1
        for _ in range(20):
            cosines(x)
        (worker,) = list_workers()
        assert os.sched_getaffinity(int(worker.name)) == {os.sched_getaffinity(0)}
    """
    run_python(WORKERS + code, **UNSET | dict(OMP_PROC_BIND="true", OMP_PLACES="threads"))


INTERRUPTS = """
        import os, signal, threading
        from bench.tracing import trace

        def interrupt(work, error=KeyboardInterrupt, number=signal.SIGINT):
            threading.Timer(0.3, os.kill, [os.getpid(), number]).start()
            try:
                work()
            except error:
                return
            raise AssertionError("it ran to its end")

        def add_cosines(x, y):
            shape = x.shape[0], y.shape[0]
            return (x.reshape(shape[0], 1).expand(*shape) + y.expand(*shape)).cos().sum(1)

        signal.signal(signal.SIGINT, signal.default_int_handler)
        # With so many rows in the hint, one kernel writes the result as it goes.
        COSINES = trace(add_cosines, "?xf32 {frit.hints = [1048576]}", "?xf32")
        few = np.zeros(3, np.float32), np.zeros(2, np.float32)
"""


def test_ctrl_c_ends_a_call_of_hours_on_the_cpu():
    code = """
        import torch
        f, x, y = frit.compile(COSINES), np.ones(1 << 24, np.float32), np.ones(1 << 20, np.float32)
        out = np.zeros_like(x)
        interrupt(lambda: f(x, y, out=out))
        written = np.count_nonzero(out)
        assert f(*few).tolist() == [2, 2, 2]
        interrupt(lambda: f["main"].time(x, y))

        traced = lambda x, y: (x[:, None] + y).cos().sum(1)
        compiled = torch.compile(traced, backend=backend, dynamic=True)
        assert compiled(*map(torch.from_numpy, few)).tolist() == [2, 2, 2]
        interrupt(lambda: compiled(torch.from_numpy(x), torch.from_numpy(y)))
        assert 0 < written == np.count_nonzero(out)
    """
    assert run_python(f"{INTERRUPTS}        from frit.torch import backend{code}").stderr == ""


def test_ctrl_c_ends_a_loop_on_data():
    code = """
        spin = lambda x: frit.ops.while_loop(lambda x: x.sum() > 0, abs, [x])
        f = frit.compile(trace(spin, "3xf32"))
        interrupt(lambda: f(few[0] + 1))
        assert f(few[0] - 1).tolist() == [-1, -1, -1]
    """
    assert run_python(INTERRUPTS + code).stderr == ""


def test_a_call_outlasts_a_handler_that_does_not_raise():
    code = """
        f, handled = frit.compile(COSINES), []

        def handle(*_):
            handled.append(f(*few).tolist())
            if len(handled) == 5:
                raise TimeoutError
            signal.setitimer(signal.ITIMER_REAL, 0.01)

        signal.signal(signal.SIGALRM, handle)
        x, y = np.zeros(1 << 24, np.float32), np.zeros(1 << 20, np.float32)
        out = np.zeros_like(x)
        interrupt(lambda: f(x, y, out=out), TimeoutError, signal.SIGALRM)
        assert handled == [[2, 2, 2]] * 5
        assert set(out.tolist()) == {0, 1 << 20}
    """
    assert run_python(INTERRUPTS + code).stderr == ""


def test_ctrl_c_does_not_wait_for_vulkans_kernels(vulkan):
    code = """
        f = frit.compile(COSINES, "vulkan")
        if "llvmpipe" not in frit.Tensor(few[0], "vulkan").device.name:
            raise SystemExit(7)  # A kernel of hours would trip a GPU's watchdog.
        x, y = np.ones(1 << 24, np.float32), np.ones(1 << 15, np.float32)
        interrupt(lambda: [f(x[:1 << 12], y) for _ in range(1 << 20)])
        assert np.allclose(f(*few), 2)
        interrupt(lambda: f(x, y))
        raise SystemExit(7)
    """
    assert run_python(INTERRUPTS + code, status=7).stderr == ""


@pytest.mark.parametrize("is_caught", [True, False])
def test_ctrl_c_ends_a_compile_and_the_process_goes_on(is_caught):
    code = f"""
        source = "".join(COSINES.replace("@main", f"@f{{i}}") for i in range(2000))
        interrupt(lambda: frit.compile(source), {"KeyboardInterrupt" if is_caught else "()"})
        assert "frit-compile" in [each.name for each in threading.enumerate()]
        print(frit.compile(COSINES)(*few).tolist())
        raise SystemExit(7)
    """
    done = run_python(INTERRUPTS + code, status=7 if is_caught else -signal.SIGINT)
    assert done.stdout == ("[2.0, 2.0, 2.0]\n" if is_caught else "")


FORKS = """
        import os, signal, sys, warnings
        from bench.tracing import trace
        warnings.simplefilter("ignore", DeprecationWarning)

        def in_child(*works):
            sys.stdout.flush()
            if os.fork() == 0:
                signal.alarm(100)
                for work in works:
                    try:
                        print(work())
                    except frit.DeviceError as error:
                        print("refused" if "was forked" in str(error) else error)
                sys.exit(0)
            assert os.wait()[1] == 0

        DOUBLE, x = trace(lambda x: x + x, "2xf32"), np.float32([1, 2])
"""


def test_a_forked_child_refuses_a_gpu_that_its_parent_used(target):
    code = f"""
        device = {re.match(r"[a-z]+", target)[0]!r}
        double, tensor = frit.compile(DOUBLE, {target!r}), frit.Tensor(x, device)
        double(x)
        in_child(
            lambda: double(x),
            lambda: double(tensor).numpy(),
            lambda: frit.compile(DOUBLE, {target!r})(x),
            lambda: frit.Tensor(x + x, device).numpy(),
            lambda: frit.compile(DOUBLE)(x),
            lambda: [globals().pop(name) for name in ("double", "tensor")].clear(),
        )
        print(double(tensor).numpy())
    """
    right = "[2. 4.]"
    in_child = [right if target.startswith("cpu") else "refused"] * 4
    assert run_python(FORKS + code).stdout.splitlines() == [*in_child, right, "None", right]


def test_a_forked_child_may_be_the_first_to_use_vulkan(vulkan):
    code = """
        in_child(lambda: frit.compile(DOUBLE, "vulkan")(x))
        double = frit.compile(DOUBLE, "vulkan")
        in_child(lambda: double(x))
        print(frit.Tensor(x, "vulkan").device.name)
    """
    first, after_listing, name = run_python(FORKS + code).stdout.splitlines()
    assert first == "[2. 4.]"
    assert after_listing == ("[2. 4.]" if "llvmpipe" in name else "refused")
