"""A module gives the same bits on every run, with any number of threads."""

from bench import programs as workloads
from harness import module, outputs

PROGRAMS = module(
    {
        "full_sum": (lambda x: (x * x).sum(), "1000003xf32"),
        "column_sum": (lambda x: x.sum(0), "20011x37xf32"),
        "long_rows": (workloads.softmax, "3x131072xf32"),
        "run_time_rows": (lambda x: x.sum(1), "?x?xf32 {seed.shape = [5, 100003]}"),
        "matmul": (lambda a, b: a @ b, "151x531xf32", "531x131xf32"),
        "matrix_vector": (lambda a, b: a @ b, "1x20000xf32", "20000x16xf32"),
    }
)


def differing(a, b):
    assert len(a) == 6 and all(any(data) for data in a.values())
    return [name for name in a if a[name] != b[name]]


def test_every_run(target):
    assert differing(outputs(PROGRAMS, target), outputs(PROGRAMS, target)) == []


def test_any_number_of_threads():
    one, *others = (outputs(PROGRAMS, "cpu", env={"FRIT_NUM_THREADS": n}) for n in "1237")
    for other in others:
        assert differing(one, other) == []
