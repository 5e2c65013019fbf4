"""Any schedule that is forced, and any instruction set, gives right results."""

from pathlib import Path

import pytest

from bench import programs as workloads
from frit.ops import where
from harness import check, module

PROGRAMS = module(
    {
        "map": (workloads.long_chain, *["5x67xbf16"] * 3),
        "casts": (lambda x: (x * 3).to("f16").to("f32").to("i32"), "131xf32"),
        "movement": (workloads.movement_chain, *["2x41x41xf32"] * 2),
        "byte_transpose": (lambda x: x.mT, "40x67xi8"),
        "softmax": (workloads.softmax, "9x301xf16"),
        "run_time_softmax": (workloads.softmax, "?x?xf32 {seed.shape = [5, 301]}"),
        "columns": (lambda x: (x.sum(0), x.argmax(0)), "301x37xf32"),
        "total": (lambda x: x.sum(), "37x301xf32"),
        "matmul": (workloads.matmul_bias_gelu, "37x45xf32", "45x51xf32", "51xf32"),
        "matrix_vector": (lambda a, b: a @ b.mT, "1x200xbf16", "37x200xbf16"),
    }
)

# A feature that each level of x86-64 adds, as Linux names it.
LEVELS = {"x86-64": "sse2", "x86-64-v2": "sse4_2", "x86-64-v3": "avx2", "x86-64-v4": "avx512vl"}


@pytest.mark.parametrize(
    "options",
    [
        *(f"schedule={kind}" for kind in ("map", "transpose", "rows", "columns")),
        "split-threshold=16",
    ],
)
def test_forced(target, options):
    check(PROGRAMS, target, options=options)


@pytest.fixture(params=LEVELS)
def level(request):
    if LEVELS[request.param] not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip(f"this processor is below {request.param}")
    return f"cpu:{request.param}"


def test_levels_of_x86(level):
    check(PROGRAMS, level)


def test_tails_of_every_length(level):
    programs = {}
    for n in range(9, 17):
        programs |= {
            f"map{n}": (lambda x, row: (x + row, (x * row).to("i8")), f"5x{n}xf32", f"{n}xf32"),
            f"flip{n}": (lambda x: x.flip(1), f"5x{n}xf64"),
            f"turn{n}": (lambda x: x.mT, f"{n}x70xf32"),
            f"columns{n}": (lambda x: x.sum(0), f"3x{n + 64}xf32"),
            f"product{n}": (lambda a, b: a @ b, "20x9xf32", f"9x{n + 100}xf32"),
        }
    check(module(programs), level)


@pytest.mark.parametrize("dtype", ["f32", "f64", "bf16", "i8", "i1"])
def test_few_planes_are_zipped(level, dtype):
    programs = {f"turn{n}": (lambda x: x.mT, f"{n}x131x{dtype}") for n in range(2, 8)}
    programs["any_length"] = (lambda x: x.mT, f"3x?x{dtype}")
    programs["mixed"] = (
        lambda planes, runs, one, row: where(one.reshape(131, 1), planes.mT, runs.maximum(row)),
        *(f"2x131x{dtype}", f"131x2x{dtype}", "131xi1", f"2x{dtype}"),
    )
    check(module(programs), level)


def test_short_runs_that_are_scattered(level):
    def swap(x):
        return x.permute(1, 0, 2)

    sizes = ["3000x3x37", "700x9x64", "?x7x100", "70001x2x2"]
    check(module({f"n{k}": (swap, f"{each}xf32") for k, each in enumerate(sizes)}), level)


def test_a_register_that_is_wholly_masked_is_not_read(level):
    """Rows fill half a vector, or less, and the last square of them is ragged."""
    programs = {
        f"{dtype}_{k}": (lambda a, b: a @ b.mT, f"2x{k}x{dtype}", f"{n}x{k}x{dtype}")
        for dtype in ("i64", "f64", "f32")
        for n, k in ((9, 2), (9, 4), (17, 8))
    }
    check(module(programs), level)


def test_long_runs_that_are_cut_into_pieces(target):
    """None is a whole number of pieces, or of vectors."""
    programs = {
        "lone": (lambda x, y: x * y, "32x4099xf32", "32x4099xf32"),
        "sharing_a_row": (lambda x, row: x + row, "2x3x40003xf32", "40003xf32"),
        "sharing_lines": (lambda x: x.mT, "40003x3xf32"),
        "sums": (lambda x: x.sum(1), "5x65537xf32"),
    }
    check(module(programs), target)
