"""Lets Ctrl-C end a compile or a long call.

Python runs signal handlers only on its main thread, and only between bytecodes.
So the runtime calls back into Python while a call lasts, and the compiler runs
on another thread, for which the main one waits.
"""

import atexit
import ctypes
import os
import struct
import threading
from collections.abc import Callable, Generator
from typing import Generic, TypeVar

from frit._library import INTERRUPTED, check

Result = TypeVar("Result")

#: A FritRunOptions: report, threads, interrupted, context.
RUN_OPTIONS = struct.Struct("4Q")
_Hook = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)
#: A new thread may get less stack than the 8 MiB that are usual for the main one.
_STACK_BYTES = 16 << 20
#: A signal that another thread receives does not wake the main one.
_POLL_SECONDS = 0.03


def _watch(raised: list[BaseException]) -> Generator[int, None, None]:
    """Yields whether a signal's handler has raised.

    ctypes would drop an exception from a callback. A function can be interrupted
    before its `try` begins, but a generator resumes inside it.
    """
    while True:
        try:
            while True:
                yield len(raised)
        except GeneratorExit:
            return
        except BaseException as failure:
            raised.append(failure)


class _HostOptions(dict[int, bytes]):
    """One thread's FritRunOptions for a CPU or Vulkan, by the number of threads to use."""

    def __init__(self) -> None:
        self.raised: list[BaseException] = []
        self._hook = None
        if threading.current_thread() is threading.main_thread():
            watcher = _watch(self.raised)
            next(watcher)
            self._hook = _Hook(watcher.send)

    def __missing__(self, threads: int) -> bytes:
        hook = ctypes.cast(self._hook, ctypes.c_void_p).value if self._hook else 0
        self[threads] = options = RUN_OPTIONS.pack(0, threads, hook, 0)
        return options


class _Caller(threading.local):
    def __init__(self) -> None:
        self.options = _HostOptions()


CALLER = _Caller()
# The thread that forks is the child's main thread.
os.register_at_fork(after_in_child=lambda: setattr(CALLER, "options", _HostOptions()))


def check_call(status: int) -> None:
    """Like `check`, for a call that may have been interrupted."""
    if status == INTERRUPTED:
        raise CALLER.options.raised.pop()
    check(status)


_helpers: set[threading.Thread] = set()
os.register_at_fork(after_in_child=_helpers.clear)
#: The size of new stacks is a setting of the whole process.
_starting = threading.RLock()
os.register_at_fork(after_in_child=_starting._at_fork_reinit)  # type: ignore[attr-defined]


def _start(helper: threading.Thread) -> None:
    """Does nothing if the system has no room for a thread, or Python is shutting down."""
    _helpers.add(helper)
    with _starting:
        usual = threading.stack_size(_STACK_BYTES)
        try:
            helper.start()
        except RuntimeError:
            _helpers.discard(helper)
        finally:
            threading.stack_size(usual)


class Job(Generic[Result]):
    """Work that starts at once, on a thread of its own."""

    def __init__(self, work: Callable[[], Result]) -> None:
        self._work = work
        self._results: list[Result] = []
        self._failures: list[BaseException] = []
        self._helper = threading.Thread(target=self._serve, name="frit-compile", daemon=True)
        _start(self._helper)

    def _serve(self) -> None:
        try:
            self._results.append(self._work())
        except BaseException as failure:
            self._failures.append(failure)
        _helpers.discard(self._helper)

    def finish(self) -> Result:
        """Waits for it, once. If a signal's handler raises meanwhile, it runs on unobserved."""
        while self._helper.is_alive():
            self._helper.join(_POLL_SECONDS)
        if self._failures:
            raise self._failures.pop()
        # Without a result, its thread never started, or was lost in a fork.
        return self._results.pop() if self._results else self._work()


def run_interruptibly(work: Callable[[], Result]) -> Result:
    return Job(work).finish() if threading.current_thread() is threading.main_thread() else work()


@atexit.register
def _spare_running_helpers() -> None:
    """Keeps C's `exit` from destroying the static objects of a compiler that is still at work."""
    if _helpers:
        libc = ctypes.CDLL(None)
        # The last handler runs first, and one of `on_exit` is given the status.
        libc.on_exit(libc._exit, None)
        libc.__cxa_atexit(libc.fflush, None, None)
