"""Has Frit's kernels run on the threads of PyTorch's own ops."""

import ctypes
import functools
import os
from pathlib import Path

import torch

from frit._library import lib

#: The flag in /proc/self/stat of a process that was forked, and has started no program since.
_PF_FORKNOEXEC = 0x40
_OMP_PAUSE_SOFT = 1


def _is_forked() -> bool:
    """OpenMP would wait there for threads that only the parent has, even if that had no Frit."""
    flags = Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[6]
    return bool(int(flags) & _PF_FORKNOEXEC)


@functools.cache
def lend_threads() -> None:
    """After an op in eager, OpenMP's threads spin for milliseconds on the cores that Frit needs."""
    if not torch.backends.openmp.is_available() or _is_forked():
        return
    # A look-up in a library searches those that it needs too, and so finds PyTorch's OpenMP.
    openmp = ctypes.CDLL(torch._C.__file__)
    lib.fritUseOpenMP(openmp.GOMP_parallel)
    # Frit may be what starts those threads. They end before a fork, so a child can run eager's ops.
    os.register_at_fork(before=lambda: openmp.omp_pause_resource_all(_OMP_PAUSE_SOFT))
