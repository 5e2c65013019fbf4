"""Compiles and checks cases in several processes at once, and then times them one at a time.

The two alternate in waves, so that a worker holds a bounded number of compiled functions. A crash
or a hang ends only its own case: the worker's other cases go back into the queue.
"""

import collections
import gc
import logging
import multiprocessing
import signal
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any

import torch

from bench import timing
from bench.ops.cases import Inputs, Suite
from bench.ops.trial import Outcome, Trial

#: The cases that a worker takes in one wave, on average.
WAVE = 64


@dataclass(frozen=True)
class Plan:
    suite: Suite
    inputs: Inputs
    rounds: int
    #: The seconds after which a case is taken to hang.
    patience: int


def _serve(pipe: Connection, plan: Plan) -> None:
    """A name that comes for the first time is checked, and the second time it is timed."""
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    timing.keep_freed_memory()
    cases, trials = plan.suite(), dict[str, Trial]()
    torch.compile(torch.neg, backend="frit")(torch.ones(2, device=plan.inputs.device))
    gc.freeze()
    while name := pipe.recv():
        signal.alarm(plan.patience)
        if name in trials:
            outcome: Outcome | None = trials.pop(name).time(plan.rounds)
        elif not (outcome := (trial := Trial(cases[name], plan.inputs)).check()):
            trials[name] = trial
        if plan.inputs.device == "cuda":
            torch.cuda.synchronize()  # After a fault on the device, this ends the process.
            if not (outcome and outcome.kind == "timed" and trials):
                torch.cuda.empty_cache()  # The other workers need the memory.
        if not trials:
            torch.compiler.reset()
        signal.alarm(0)
        pipe.send(outcome)


class _Worker:
    def __init__(self, plan: Plan) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork.
        self.pipe, theirs = context.Pipe()
        self.process = context.Process(target=_serve, args=(theirs, plan), daemon=True)
        self.process.start()
        theirs.close()
        #: The cases that it has checked, and is yet to time.
        self.checked: list[str] = []


class Pool:
    def __init__(self, plan: Plan, jobs: int) -> None:
        self._plan, self._jobs = plan, jobs
        self._workers: list[_Worker] = []
        self._waiting = collections.deque[str]()

    def start_all(self) -> None:
        """Otherwise each worker starts when a case first needs it."""
        self._workers = [_Worker(self._plan) for _ in range(self._jobs)]

    def _receive(self, worker: _Worker) -> Outcome | None:
        try:
            outcome: Outcome | None = worker.pipe.recv()
            return outcome
        except (EOFError, ConnectionError):
            worker.process.join()
            self._workers.remove(worker)
            self._waiting.extend(worker.checked)
            worker.checked.clear()
            if worker.process.exitcode == -signal.SIGALRM:
                return Outcome("failed", f"it took over {self._plan.patience} seconds")
            return Outcome("failed", f"exit status {worker.process.exitcode}")

    def _check_wave(self) -> Iterator[tuple[str, Outcome]]:
        """Yields the cases that cannot be timed."""
        busy: dict[Any, tuple[_Worker, str]] = {}
        left = WAVE * self._jobs
        while busy or (self._waiting and left):
            while self._waiting and left and len(busy) < self._jobs:
                if len(self._workers) == len(busy):
                    self._workers.append(_Worker(self._plan))
                worker = next(each for each in self._workers if each.pipe not in busy)
                busy[worker.pipe] = worker, self._waiting.popleft()
                worker.pipe.send(busy[worker.pipe][1])
                left -= 1
            for pipe in wait(busy):
                worker, name = busy.pop(pipe)
                if outcome := self._receive(worker):
                    yield name, outcome
                else:
                    worker.checked.append(name)

    def _time_wave(self) -> Iterator[tuple[str, Outcome]]:
        for worker in [*self._workers]:
            while worker.checked:
                worker.pipe.send(name := worker.checked.pop(0))
                outcome = self._receive(worker)
                assert outcome is not None
                yield name, outcome

    def run(self, names: Sequence[str]) -> Iterator[tuple[str, Outcome]]:
        """Yields each case's outcome, and then ends the workers."""
        self._waiting.extend(names)
        while self._waiting:
            yield from self._check_wave()
            yield from self._time_wave()
        for worker in self._workers:
            worker.pipe.send(None)
        for worker in self._workers:
            worker.process.join()
