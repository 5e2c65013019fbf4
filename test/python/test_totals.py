"""Sums across rows join the kernel that reduces or scans each of those rows."""

import numpy as np
import pytest

import frit
from bench.tracing import trace
from frit.ops import scan
from harness import check, emit, module, run

ALWAYS = "split-threshold=2"


def centred_columns(x, y):
    """Two totals, of which only one needs the rows' reductions; and an output for each element."""
    last, others = x.ndim - 1, range(x.ndim - 1)
    centred = x - x.max(last, keep=True)
    return centred * y, (centred * y).sum(*others), y.sum(*others)


def norm_gradient(name, rows, columns, dtype="bf16"):
    def norm(x, gamma, beta):
        return x.apply(name, gamma, beta)

    vector = f"{columns}x{dtype}"
    return frit.vjp(trace(norm, f"{rows}x{vector}", vector, vector))


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_totals_of_many_shapes(target, dtype):
    shapes = ["64x2", "333x37", "5x40x96", "70x768", "40x2056"]
    programs = {f"s{shape}": (centred_columns, *[f"{shape}x{dtype}"] * 2) for shape in shapes}
    check(module(programs), target, options=ALWAYS)


@pytest.mark.parametrize("rows", [0, 1, 1000])
def test_a_run_time_number_of_rows(target, rows):
    check(trace(centred_columns, "?x24xf32", "?x24xf32"), target, f"--size={rows}")


def test_a_long_total_is_added_up_in_rounds(target):
    text = trace(centred_columns, "?x64xf32", "?x64xf32")
    ones = np.ones((50_000, 64), np.float32)
    total = run(text, f"{target},processors=1", ones, ones / 10)[2]
    np.testing.assert_allclose(total, 5000, rtol=1e-5)


@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
def test_the_gradient_of_a_norm(target, name):
    check(norm_gradient(name, 300, 200, "f32"), target, options=ALWAYS)


@pytest.mark.parametrize("spec", ["cuda:sm_90a", "vulkan:desktop"])
@pytest.mark.parametrize("name", ["layer_norm", "rms_norm"])
@pytest.mark.parametrize("rows", [16384, "?"])
def test_the_gradient_of_a_norm_reads_its_rows_once(spec, name, rows):
    text = emit(norm_gradient(name, rows, 1024), spec, "rangeify")
    assert text.count("kernel.store total") == 2
    assert sum("kernel.reduce" in kernel for kernel in text.split("kernel.func")) == 1


# Sums across the rows of a scan.


def summed_both_ways(x, w, h, reverse=False):
    """Each step sums its state along the rows, and two maps of it across them."""

    def step(x, w, h):
        h = h * 0.5 + x.reshape(*x.shape, 1) * w.reshape(w.shape[0], 1, w.shape[1])
        return h.sum(2), h.sum(1), (h * h).sum(1), h

    return scan(step, [x, w], [h], 1, reverse)


def scans(steps, channels, dtype):
    operands = [f"2x{steps}x{channels}", f"2x{steps}x16", f"2x{channels}x16"]
    operands = [f"{shape}x{dtype}" for shape in operands]
    return module(
        {
            "forwards": (summed_both_ways, *operands),
            "backwards": (lambda *given: summed_both_ways(*given, reverse=True), *operands),
        }
    )


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
@pytest.mark.parametrize(("steps", "channels"), [(1, 3), (11, 37), (9, 64), ("?", "?")])
def test_totals_of_each_step(target, steps, channels, dtype):
    check(scans(steps, channels, dtype), target, "--size=24")


@pytest.mark.parametrize("schedule", ["rows", "columns"])
@pytest.mark.parametrize("size", [0, 19])
def test_totals_of_each_step_under_each_schedule(target, schedule, size):
    check(scans("?", "?", "f32"), target, f"--size={size}", options=f"schedule={schedule}")


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_80", "vulkan:desktop"])
def test_totals_of_each_step_need_no_host_loop(spec):
    assert "scf.for" not in emit(scans(64, 256, "f32"), spec, "rangeify")
