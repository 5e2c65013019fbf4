"""What a call writes and what it leaves alone, and the memory that it keeps."""

import functools
import re

import numpy as np
import pytest
import torch

import frit
from bench.tracing import trace
from harness.build import SANITIZED
from harness.processes import run_python

ANY_VIEW = "4x4xf32 {frit.layout = strided<[?, ?]>, frit.align = 4}"


@functools.cache
def double_and_square(target, strides):
    """Takes any view of a 4 by 4 matrix. Its two results have those strides."""
    result = f"tensor<4x4xf32> {{frit.layout = strided<{list(strides)}>, frit.align = 4}}"
    return frit.compile(
        f"""func.func @f(%x: tensor<4x4xf32> {{frit.layout = strided<[?, ?]>, frit.align = 4}})
                -> ({result}, {result}) {{
              %d, %s = pw.map (%a = %x) : (tensor<4x4xf32>) -> (tensor<4x4xf32>, tensor<4x4xf32>) {{
                %0 = arith.addf %a, %a : f32
                %1 = arith.mulf %a, %a : f32
                pw.yield %0, %1 : f32, f32
              }}
              return %d, %s : tensor<4x4xf32>, tensor<4x4xf32>
            }}""",
        target,
    )


def canvas():
    return np.arange(16 * 16, dtype=np.float32).reshape(16, 16)


def refused(message):
    return pytest.raises(frit.ArgumentError, match=re.escape(message))


#: Cuts an argument and two results out of one canvas.
DISJOINT = {
    "columns": lambda a: (a[:4, 8:12], a[:4, :4], a[:4, 4:8]),
    "odd columns": lambda a: (a[:4, 10:14], a[:4, 1:5], a[1:5, 5:9]),
    "alternating": lambda a: (a[:4, 2:14:3], a[:4, :12:3], a[:4, 1:13:3]),
    "rows": lambda a: (a[2:14:3, :4], a[:12:3, :4], a[1:13:3, :4]),
    "transposed": lambda a: (a[:4, 8:12], a[:4, :4].T, a[:4, 4:8].T),
}


@pytest.mark.parametrize("cut", DISJOINT.values(), ids=DISJOINT)
def test_views_that_interleave_are_each_written_and_the_gaps_are_not(target, cut):
    expected = canvas()
    x, doubled, squared = cut(expected)
    doubled[...], squared[...] = x + x, x * x
    f = double_and_square(target, tuple(stride // 4 for stride in doubled.strides))
    found = canvas()
    x, *out = cut(found)
    f(x, out=out)
    np.testing.assert_array_equal(found, expected)


def test_what_another_result_wrote_in_a_gap_stays(target):
    f = frit.compile(
        trace(lambda a, b: (a + a, b * b), *[ANY_VIEW[:-1] + ", frit.donated}"] * 2), target
    )
    device = "cuda" if target.startswith("cuda") else "cpu"
    for whole in canvas(), torch.from_numpy(canvas()).to(device):
        results = f(whole[:4, :4], whole[:4, 4:8])
        left, right = canvas()[:4, :4], canvas()[:4, 4:8]
        assert [each.tolist() for each in results] == [(2 * left).tolist(), (right**2).tolist()]
        assert whole[:, 8:].tolist() == canvas()[:, 8:].tolist()


def test_views_that_share_an_element_are_refused_on_every_target(target):
    f, a = double_and_square(target, (16, 1)), canvas()
    with refused("f: result 'result0': it is written, and overlaps result 'result1'"):
        f(a[8:12, :4], out=(a[:4, :4], a[3:7, 3:7]))
    with refused("f: result 'result1': it is written, and overlaps argument 'arg0'"):
        f(a[:4, 7:11], out=(a[:4, :4], a[:4, 4:8]))
    with refused("f: result 'result0': it is written, and overlaps argument 'arg0'"):
        f(a[:4, :4].T, out=(a[:4, :4], None))

    add = frit.compile(trace(lambda x, y: x + y, "4xf32 {frit.donated}", "4xf32"), target)
    with refused("main: argument 'arg0': it is written, and overlaps argument 'arg1'"):
        add(a[0, :4], a[0, 1:5])
    np.testing.assert_array_equal(a, canvas())


def test_arguments_that_are_only_read_may_overlap(target):
    x = np.float32([1, 4, 9, 16, 25])
    subtract = frit.compile(trace(lambda a, b: a - b, "4xf32", "4xf32"), target)
    assert subtract(x[1:], x[:-1], out=np.empty(4, np.float32)).tolist() == [3, 5, 7, 9]


class Producer:
    """Lends its array through DLPack, or a copy of it."""

    def __init__(self, array):
        self.array = array

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class CopiesUnlessForbidden(Producer):
    def __dlpack__(self, *, max_version=None, copy=None):
        return self.array.__dlpack__(max_version=max_version, copy=copy is not False)


class AlwaysCopies(Producer):
    def __dlpack__(self, *, max_version=None, copy=None):
        return self.array.__dlpack__(max_version=max_version, copy=True)


class CopiesSilently(Producer):
    def __dlpack__(self):
        return self.array.copy().__dlpack__()


class LendsInTheOldWay(Producer):
    def __dlpack__(self):
        return self.array.__dlpack__()


@pytest.mark.parametrize("producer", [CopiesUnlessForbidden, LendsInTheOldWay])
def test_a_producer_is_asked_for_the_tensor_itself(target, producer):
    double = frit.compile(trace(lambda x: x + x, "2xf32"), target)
    y = np.zeros(2, np.float32)
    double(np.float32([1, 2]), out=producer(y))
    assert y.tolist() == [2, 4]


@pytest.mark.parametrize("producer", [AlwaysCopies, CopiesSilently])
def test_a_producers_copy_is_read_but_never_written(target, producer):
    x = np.float32([1, 2])
    double = frit.compile(trace(lambda x: x + x, "2xf32"), target)
    assert double(producer(x)).numpy().tolist() == [2, 4]
    with refused("result 'result0': it is written, but its library gives only a copy"):
        double(x, out=producer(np.zeros(2, np.float32)))
    in_place = frit.compile(trace(lambda x: x + x, "2xf32 {frit.donated}"), target)
    with refused("argument 'arg0': it is written, but its library gives only a copy"):
        in_place(producer(x))


@pytest.mark.skipif(SANITIZED, reason="the sanitizer keeps memory that is freed")
def test_programs_share_one_workspace_which_ends_with_them():
    done = run_python("""
        from pathlib import Path
        from bench.tracing import trace

        def get_resident():
            return int(Path("/proc/self/statm").read_text().split()[1]) * 4096

        source = trace(lambda x: (x + x).sum(0), "?xf32")
        modules = [frit.compile(source, pipeline_options="fuse=false") for _ in range(6)]
        x = np.ones(1 << 24, np.float32)
        before, size = get_resident(), modules[0]["main"].workspace_bytes(x)
        assert size >= x.nbytes
        assert [module(x) for module in modules] == [1 << 25] * 6
        print(round((get_resident() - before) / size))
        modules.clear()
        print(round((get_resident() - before) / size))
    """)
    assert done.stdout.split() == ["1", "0"]
