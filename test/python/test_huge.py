"""A tensor may have more than 2^31 elements. Results are checked at samples."""

import numpy as np
import pytest

from bench.tracing import trace
from harness import devices, load

ROWS, WIDTH = 32771, 65537
SAMPLES = [0, 1, 16383, 32766, 32767, 32768, ROWS - 1]
MARK = (ROWS - 2, WIDTH - 3)


def make_matrix():
    """Only the sampled rows hold data, so that the others take no memory."""
    x = np.zeros((ROWS, WIDTH), np.int8)
    x[SAMPLES] = np.random.default_rng(0).integers(-100, 100, (len(SAMPLES), WIDTH), np.int8)
    x[MARK] = 127
    assert x.size > 2**31
    return x


@pytest.fixture(params=[name for name in ("cpu", "cuda") if name in devices()])
def backend(request):
    return request.param


@pytest.mark.parametrize("shape", [f"{ROWS}x{WIDTH}", "?x?"])
def test_map_and_reductions(backend, shape):
    x, matrix = make_matrix(), f"{shape}xi8"
    y = load(trace(lambda x: x.flip(0) + 1, matrix), backend)(x)
    for row in SAMPLES:
        np.testing.assert_array_equal(y[ROWS - 1 - row], x[row] + 1)
    del y

    sums = load(trace(lambda x: x.sum(1, dtype="i32"), matrix), backend)(x)
    np.testing.assert_array_equal(sums[SAMPLES], x[SAMPLES].sum(1))
    assert sums.sum() == x[SAMPLES].sum() + 127


def test_positions_past_two_to_the_31(backend):
    x = make_matrix().reshape(-1)
    mark = MARK[0] * WIDTH + MARK[1]
    assert mark > 2**31
    assert load(trace(lambda x: x.argmax(), "?xi8"), backend)(x) == mark

    at = np.int64([0, 2**31 - 1, 2**31, mark, x.size - 1])
    gather = load(trace(lambda x, i: x.gather(0, i), "?xi8", "5xi64"), backend)
    np.testing.assert_array_equal(gather(x, at), x[at])

    def write(x, i, new):
        return x.scatter(0, i, new).update(new, 0, 2**31 + 9)

    new = np.int8([1, 2, 3, 4, 5])
    assert load(trace(write, "?xi8 {frit.donated}", "5xi64", "5xi8"), backend)(x, at, new) is x
    np.testing.assert_array_equal(x[at], new)
    np.testing.assert_array_equal(x[2**31 + 9 :][:5], new)
