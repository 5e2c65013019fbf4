"""A module gives the same bits on every run, with any number of threads."""

from bench import programs as workloads
from frit.ops import contract
from harness import check, emit, module, outputs
from test_scatter import scatter_rows

PROGRAMS = module(
    {
        "full_sum": (lambda x: (x * x).sum(), "1000003xf32"),
        "column_sum": (lambda x: x.sum(0), "20011x37xf32"),
        "long_rows": (workloads.softmax, "3x131072xf32"),
        "run_time_rows": (lambda x: x.sum(1), "?x?xf32 {seed.shape = [5, 100003]}"),
        "matmul": (lambda a, b: a @ b, "151x531xf32", "531x131xf32"),
        "matrix_vector": (lambda a, b: a @ b, "1x20000xf32", "20000x16xf32"),
        "few_bins": (lambda x, y, i: x.scatter(0, i, y, "sum"), "9xf32", "70000xf32", "70000xi32"),
        "segments": (scatter_rows("sum"), "900x40xf32", "5000x40xf32", "5000x1xi32"),
    }
)


def differing(a, b):
    assert len(a) == 8 and all(any(data) for data in a.values())
    return [name for name in a if a[name] != b[name]]


def test_every_run(target):
    assert differing(outputs(PROGRAMS, target), outputs(PROGRAMS, target)) == []


def test_any_number_of_threads():
    one, *others = (outputs(PROGRAMS, "cpu", env={"FRIT_NUM_THREADS": n}) for n in "1237")
    for other in others:
        assert differing(one, other) == []


def test_threads_share_large_tiles_at_any_strip():
    text = module(
        {
            "whole": (lambda a, b: a @ b, "512x256xf32", "256x64xf32"),
            "ragged_with_slabs": (lambda a, b, c: a @ b + c, "601x300xf32", "300x67xf32", "67xf32"),
            "batched": (lambda a, b: a @ b, "3x263x200xbf16", "3x200x70xbf16"),
            "across_rows": (
                lambda a, b: contract(a, b, lhs_over=0, rhs_over=0),
                "150x700xf32",
                "150x90xf32",
            ),
            "run_time_columns": (
                lambda a, b: a @ b,
                "300x130xf32",
                "130x?xf32 {seed.shape = [130, 41]}",
            ),
        }
    )
    target = "cpu,processors=1"
    assert emit(text, target, "schedule").count("kernel.block_count") == 5
    check(text, target)
    one, *others = (outputs(text, target, env={"FRIT_NUM_THREADS": n}) for n in ("1", "3", "64"))
    assert others == [one, one]
