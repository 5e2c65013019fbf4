"""Spreads trials over processes, so that a crash or a hang is counted like any outcome."""

import gc
import logging
import multiprocessing
import signal
import warnings
from multiprocessing.connection import wait

import torch

from opinfo.judge import Verdict, judge

#: The seconds after which a trial is taken to hang.
PATIENCE = 300


def prepare():
    """Sets PyTorch up, as far as a forked process can inherit that."""
    warnings.simplefilter("ignore")
    logging.disable(logging.ERROR)
    torch.set_num_threads(1)
    torch.backends.cudnn.set_flags(_allow_tf32=False)
    torch.compile(lambda x: x + 1, backend="frit")(torch.ones(2))
    gc.freeze()


def serve(pipe, settings):
    prepare()
    while trial := pipe.recv():
        signal.alarm(PATIENCE)
        verdict = judge(*trial, settings)
        if settings.device == "cuda":
            torch.cuda.synchronize()  # After a fault on the device, this ends the process.
        pipe.send(verdict)


def judge_all(trials, settings):
    """Yields each of the (run, name) pairs with its verdict, in the order that they finish."""
    # CUDA does not survive a fork.
    context = multiprocessing.get_context("spawn" if settings.device == "cuda" else "fork")
    waiting, busy, idle = list(trials), {}, []
    if waiting and settings.device != "cuda":
        prepare()

    def start():
        ours, theirs = context.Pipe()
        process = context.Process(target=serve, args=(theirs, settings), daemon=True)
        process.start()
        theirs.close()
        return ours, process

    while waiting or busy:
        while waiting and len(busy) < settings.jobs:
            pipe, process = idle.pop() if idle else start()
            busy[pipe] = process, waiting.pop(0)
            pipe.send(busy[pipe][1])
        for pipe in wait(busy):
            process, trial = busy.pop(pipe)
            try:
                verdict = pipe.recv()
                idle.append((pipe, process))
            except (EOFError, ConnectionError):
                process.join()
                verdict = Verdict("failed", f"exit status {process.exitcode}")
            yield trial, verdict
    for pipe, process in idle:
        pipe.send(None)
        process.join()
