"""Reductions agree with the interpreter, on both sides of each schedule's thresholds."""

import itertools
import math

import pytest
import torch

from bench.tracing import trace
from frit.ops import concat
from harness import check, load, module, run

ROWS = ["7x1", "70x3", "7x37", "9x768", "5x3073", "3x5003", "2x16400", "2x131072"]
COLUMNS = ["3x37", "131x37", "64x1024", "5003x3", "2100x64", "70001x2"]

COMBINERS = dict.fromkeys(["f32", "f16", "bf16", "f64"], ("sum", "max", "min"))
COMBINERS |= dict.fromkeys(
    ["i8", "i16", "i32", "i64"], ("sum", "product", "max", "min", "umax", "umin")
)


def reducing(combiners, *axes):
    """A combiner that starts with "u" takes the integers as unsigned."""

    def reduce(x, combiner):
        typed = x.to(f"u{x.dtype}") if combiner[0] == "u" else x
        return typed.apply(combiner.removeprefix("u"), axes=axes)

    return lambda x: [reduce(x, combiner) for combiner in combiners]


def softmax(x, axis):
    e = (x - x.max(axis, keep=True)).exp()
    return e / e.sum(axis, keep=True)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i32"])
@pytest.mark.parametrize(("axis", "shapes"), [(1, ROWS), (0, COLUMNS)], ids=["rows", "columns"])
def test_sum_and_max_by_size(target, dtype, axis, shapes):
    programs = {f"s{s}": (reducing(["sum", "max"], axis), f"{s}x{dtype}") for s in shapes}
    check(module(programs), target)


@pytest.mark.parametrize("level", ["", ":x86-64"])
def test_a_cpu_takes_several_rows_of_a_large_input_at_once(level):
    x = "1029x301xf32"
    programs = {
        "two_states": (reducing(["sum", "max"], 1), x),
        "positions": (reducing(["argmax"], 1), "1024x300xi8"),
        "outer_axes": (lambda x: x.sum(2), "3x86x1031xbf16"),
        "vector": (lambda x, v: (x * v).sum(1).tanh(), x, "301xf32"),
        "padded_rows": (lambda x: x.pad([100, 0], [151, 0], 2).sum(1), x),
        "padded_columns": (lambda x: x.pad([0, 3], [0, 80], 2).sum(1), x),
        "ragged_chunks": (lambda x: x.sum(), "4194301xi32"),
        "any_length": (lambda x: x.sum(1), "1024x?xf32 {seed.shape = [1024, 37]}"),
    }
    check(module(programs), f"cpu{level}")


@pytest.mark.parametrize("dtype", ["f32", "f16", "i64"])
def test_full_sums(target, dtype):
    shapes = ["1", "37", "5003", "131072", "300007", "131x37"]
    check(module({f"s{s}": (lambda x: x.sum(), f"{s}x{dtype}") for s in shapes}), target)


@pytest.mark.parametrize("dtype", COMBINERS)
def test_every_combiner(target, dtype):
    x = f"19x131x{dtype}"
    check(module({f"axis{i}": (reducing(COMBINERS[dtype], i), x) for i in (0, 1)}), target)


def test_products_any_and_all(target):
    programs = {}
    for axis in (0, 1):
        for dtype in ("f32", "f16"):
            near_one = f"67x45x{dtype} {{seed.range = [0.8, 1.2]}}"
            programs[f"product_{dtype}_{axis}"] = (reducing(["product"], axis), near_one)
        odd = "67x45xi32"
        programs[f"odd_{axis}"] = (lambda x, i=axis: (x | 1).product(i), odd)
        programs[f"any_{axis}"] = (lambda x, i=axis: (x > 2.2).any(i), "67x45xf32")
        programs[f"all_{axis}"] = (lambda x, i=axis: (x < 2.2).all(i), "67x45xf32")
    check(module(programs), target)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "i8", "i64"])
def test_positions_of_extremes(target, dtype):
    """The narrow types tie often, and the lowest position must win."""
    combiners = ["argmax", "argmin"] + (["uargmax", "uargmin"] if dtype[0] == "i" else [])
    cases = {"7x523": [1], "523x7": [0], "2x70001": [1], "5x3x41": [0, 2]}
    programs = {f"s{s}": (reducing(combiners, *axes), f"{s}x{dtype}") for s, axes in cases.items()}
    check(module(programs), target)


def test_every_set_of_axes(target):
    sets = [axes for n in (1, 2, 3) for axes in itertools.combinations(range(3), n)]
    programs = {f"axes{axes}": (reducing(["sum"], *axes), "9x14x35xf32") for axes in sets}
    programs["alternate"] = (reducing(["sum"], 1, 3), "3x5x4x33xf32")
    check(module(programs), target)


def test_wider_results(target):
    pairs = [("f16", "f32"), ("bf16", "f32"), ("f32", "f64"), ("i8", "i32"), ("i32", "i64")]
    programs = {
        narrow: (lambda x, t=wide: (x.sum(1, dtype=t), x.max(0, dtype=t)), f"9x301x{narrow}")
        for narrow, wide in pairs
    }
    unsigned = """func.func @unsigned(%x: tensor<9x31xi8>) -> tensor<9xi32> {
      %y = axis.reduce umax %x axes [1] : (tensor<9x31xi8>) -> tensor<9xi32>
      return %y : tensor<9xi32>
    }"""
    check(module(programs) + unsigned, target)


@pytest.mark.parametrize("dtype", ["f32", "bf16"])
def test_consumers_of_the_whole_row(target, dtype):
    def body(x):
        return softmax(x.to("f32"), 1).to(dtype)

    check(module({f"s{s}": (body, f"{s}x{dtype}") for s in ROWS}), target)


#: With few threads and no split, a GPU's passes read even a short row again.
UNSPLIT = "split-threshold=1000000000"


def with_few_threads(target):
    return f"{target},max_threads=128" if target != "cpu" else target


def test_rows_too_long_for_registers(target):
    def centred(x):
        y = x.to("f32") - x.to("f32").sum(1, keep=True) * 1e-4
        return y / (y * y).sum(1, keep=True)

    def with_position(x):
        return x.argmax(1), x < x.max(1, keep=True)

    programs = {
        f"softmax{shape}": (lambda x: softmax(x.to("f32"), 1), shape)
        for shape in ("3x20000xf32", "3x40008xbf16", "2x9001xf16", "2x140000xf32")
    }
    programs |= {
        "only_the_sum": (lambda x: (x - x.max(1, keep=True)).exp().sum(1), "3x20000xf32"),
        "other_shift": (lambda x: (x * 2 - x.max(1, keep=True)).exp().sum(1), "3x20000xf32"),
        "columns": (lambda x: softmax(x, 0), "7001x8xf32"),
        "two_axes": (lambda x: x / (x * x).sum(1, 2, keep=True), "3x150x132xf32"),
        "centred": (centred, "3x40008xbf16"),
        "padded": (lambda x: softmax(x.pad([0, 4], [0, 8], 0.5), 1), "3x20000xf32"),
        "gathered": (lambda x, i: softmax(x.gather(1, i), 1), "3x99xf32", "3x20000xi32"),
        "bytes": (with_position, "3x40016xi8"),
        "doubles": (lambda x: softmax(x, 1), "3x20000xf64"),
        "in_place": (lambda x: softmax(x, 1), "3x20000xf32 {frit.donated}"),
    }
    check(module(programs), with_few_threads(target), options=UNSPLIT)


@pytest.mark.parametrize("axis", [0, 1])
def test_a_long_softmax_of_awkward_values(target, axis):
    x = torch.randn(8, 20000, generator=torch.Generator().manual_seed(0))
    x[0, :-1] = x[1, 1:] = x[2] = -math.inf
    x[3, 9000], x[4, 9000] = math.nan, math.inf
    x[5], x[6], x[7] = torch.arange(20000) / 100, x[6] * 1e4, x[7] - 1e30
    x = x if axis else x.T.contiguous()
    text = trace(lambda x: softmax(x, axis), "x".join(map(str, x.shape)) + "xf32")
    found = load(text, with_few_threads(target), UNSPLIT)(x)
    expected = x.double().softmax(axis).float()
    torch.testing.assert_close(found, expected, rtol=1e-5, atol=1e-30, equal_nan=True)


def test_prologues_and_epilogues(target):
    x = "13x70xf32"
    programs = {
        "softmax_of_columns": (lambda x: softmax(x, 0), x),
        "softmax_of_middle_axis": (lambda x: softmax(x, 1), "3x37x20xf32"),
        "of_transpose": (lambda x: (x.mT.sum(1), x.mT.sum(0)), x),
        "of_pad": (lambda x: x.pad([1, 2], [0, 5], 0.5).sum(1), x),
        "of_concat": (lambda x, y: concat([x, y], 1).max(1), x, "13x9xf32"),
        "of_reshape": (lambda x: x.reshape(35, 26).sum(1), x),
        "of_expand": (lambda x: x.expand(5, 13, 70).sum(0, 2), x),
        "of_gather": (lambda x, i: x.gather(1, i).sum(1), x, "13x33xi32"),
        "then_views": (lambda x: (x.sum(1) * 2).flip(0).pad([2], [1], 7), x),
        "sum_of_maxima": (lambda x: x.max(1).sum(), x),
        "rows_and_columns": (lambda x: x - x.sum(1, keep=True) * x.max(0), x),
        "another_row": (lambda x: x - x.sum(1, keep=True).flip(0), x),
        "row_read_backwards": (lambda x: x.flip(1) * x.sum(1, keep=True), x),
        "row_sum_as_column": (lambda x: x + x.sum(1), "37x37xf32"),
        "other_width": (lambda x, y: y * x.sum(1, keep=True), x, "13x200xf32"),
        "everything_exported": (lambda x: (e := x.exp(), s := e.sum(1, keep=True), e / s), x),
        "by_the_total": (lambda x: x / (x * x).sum(), "131x301xf32"),
    }
    check(module(programs), target)


def test_long_rows_of_which_some_are_masked(target):
    def padded(low, high):
        def body(x, bias):
            y = (x + bias).exp().pad(low, high, 2)
            return y.sum(1), y.max(0), softmax(y, 1)

        return body

    def ragged(x, bias):
        return (x + bias).reshape(x.shape[0] * x.shape[1]).pad([70], [30]).reshape(4, 400).sum(1)

    fixed = "5x300xf32", "5x1xf32"
    open_ended = "?x?xf32 {seed.shape = [5, 300]}", "?x1xf32 {seed.shape = [5, 1]}"
    programs = {}
    for kind, arguments in {"fixed": fixed, "open": open_ended}.items():
        programs[f"ragged_{kind}"] = (ragged, *arguments)
        programs[f"rows_{kind}"] = (padded([2, 0], [1, 0]), *arguments)
        programs[f"ends_{kind}"] = (padded([0, 3], [0, 18]), *arguments)
    programs["split"] = (lambda x: softmax(x, 1), "3x70001xf32")
    check(module(programs), target)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f64"])
def test_columns_that_are_stored_as_rows(target, dtype):
    shapes = [f"{s}x{dtype}" for s in ("9x5", "13x70", "64x32", "131x37")]
    shapes.append(f"?x?x{dtype} {{seed.shape = [37, 21]}}")
    programs = {f"s{k}": (lambda x: softmax(x.mT, 1), s) for k, s in enumerate(shapes)}
    programs["flipped"] = (lambda x: softmax(x.mT, 1).flip(1), shapes[3])
    programs["above"] = (lambda x: x.mT.min(1, keep=True) < x.mT, shapes[3])
    programs["spread"] = (lambda x: x.mT.max(1, keep=True).expand(37, 131), shapes[3])
    programs["batched"] = (lambda x: softmax(x.mT, 2), f"3x19x21x{dtype}")
    check(module(programs), target)


@pytest.mark.parametrize("dtype", ["f32", "bf16", "f64"])
def test_many_tiny_rows(target, dtype):
    shapes = [f"{s}x{dtype}" for s in ("64x2", "131x3", "77x4", "1000x7")]
    shapes.append(f"?x3x{dtype} {{seed.shape = [37, 3]}}")
    programs = {f"softmax{k}": (lambda x: softmax(x, 1), s) for k, s in enumerate(shapes)}
    programs |= {f"sum{k}": (reducing(["sum", "argmax"], 1), s) for k, s in enumerate(shapes)}
    for k, shape in enumerate(shapes):
        programs[f"biased{k}"] = (lambda x, row: x + row, shape, shape.split("x", 1)[1].split()[0])
    programs["flipped"] = (lambda x: x.flip(0).sum(1), shapes[1])
    check(module(programs), target)


def test_pooling(target):
    def pool(x):
        return x.window(1, 3, stride=2).window(2, 3, stride=2).max(3, 4)

    check(module({"main": (pool, "3x17x35xf32")}), target)


def test_empty_reductions_give_identities(target):
    programs = {t: (reducing([*COMBINERS[t], "argmax"], 1), f"3x0x{t}") for t in ("f32", "i8")}
    programs["i1"] = (reducing(["any", "all"], 0), "0x3xi1")
    programs["no_rows"] = (lambda x: softmax(x, 1), "0x5xf32")
    programs["empty_rows"] = (lambda x: softmax(x, 1), "5x0xf32")
    check(module(programs), target)


@pytest.mark.parametrize("length", [3, 37, 768, 5003, 131072])
@pytest.mark.parametrize("axis", [0, 1])
def test_nan_and_infinities_anywhere(target, length, axis):
    x = torch.randn(8, length, generator=torch.Generator().manual_seed(0))
    x[0, 0] = x[1, length // 2] = x[2, -1] = math.nan
    x[3], x[4] = -math.inf, math.inf
    x[5, -1] = x[6, 0] = math.inf
    x[6, -1] = -math.inf
    x = x if axis else x.T.contiguous()
    text = trace(reducing(["max", "min", "sum"], axis), "x".join(map(str, x.shape)) + "xf32")
    highest, lowest, total = run(text, target, x)
    torch.testing.assert_close(highest, x.amax(axis), rtol=0, atol=0, equal_nan=True)
    torch.testing.assert_close(lowest, x.amin(axis), rtol=0, atol=0, equal_nan=True)
    exact = x.double().sum(axis).float()
    torch.testing.assert_close(total, exact, rtol=0, atol=1e-5 * length**0.5, equal_nan=True)


@pytest.mark.parametrize(("shape", "axis"), [((2, 1 << 21), 1), ((1 << 20, 4), 0), ((1 << 22,), 0)])
def test_long_sums_are_blocked(target, shape, axis):
    """Adding 0.1 a million times in sequence is off by a hundredth."""
    x = torch.full(shape, 0.1)
    (total,) = run(trace(lambda x: x.sum(axis), "x".join(map(str, shape)) + "xf32"), target, x)
    torch.testing.assert_close(total.double(), x.double().sum(axis), rtol=5e-5, atol=0)
