"""Has Frit's kernels run on the threads of PyTorch's own ops."""

import ctypes
import functools

import torch

from frit._library import lib


@functools.cache
def lend_threads() -> None:
    """After an op in eager, OpenMP's threads spin for milliseconds on the cores that Frit needs."""
    if torch.backends.openmp.is_available():
        # A look-up in a library searches those that it needs too, and so finds PyTorch's OpenMP.
        lib.fritUseOpenMP(ctypes.CDLL(torch._C.__file__).GOMP_parallel)
