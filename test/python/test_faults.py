"""A bad index writes nothing and fails the call, unless a select discards what it read."""

import numpy as np
import pytest

import frit
from bench.tracing import trace
from frit.ops import concat, where
from harness import check, load, module, run_tool

WILD = "{seed.range = [-2, 12]}"


def agree_and_fail(programs, target, *flags):
    """Each function fails on the device and in the interpreter, with the same results."""
    arguments = "-", f"--target={target}", "--check", *flags
    said = run_tool("frit-run", *arguments, source=module(programs), status=1).stdout
    assert said.count("(the clamped results agree)") == len(programs), said


def scatter_rows(combiner):
    return lambda x, rows, ids: x.scatter(0, ids.expand(*rows.shape), rows, combiner)


def append(cache, token, position):
    return cache.update(token, 0, position)


@pytest.mark.parametrize("flags", [(), ("--no-fuse",)])
def test_nothing_is_written_for_a_bad_index(target, flags):
    past, before = "tensor<i32> {seed.value = 9}", "tensor<i8> {seed.value = -1}"
    donated = "10x40xf32 {frit.donated}"
    programs = {
        "rows": (scatter_rows(""), "10x40xf32", "300x40xf32", f"300x1xi64 {WILD}"),
        "sums": (scatter_rows("sum"), "10x40xi8", "300x40xi8", f"300x1xi16 {WILD}"),
        "halves": (scatter_rows("max"), "10x3xf16", "?x3xf16", "?x1xi32 {seed.value = 10}"),
        "one of two": (
            lambda x, y, i, j: x.scatter([0, 1], [i, j], y),
            *("10x10xf32", "7x9xf32", "7x9xi32", f"7x9xi32 {WILD}"),
        ),
        "in place": (append, donated, "2x40xf32", past),
        "before the start": (append, donated, "2x40xf32", before),
        "as a view": (lambda *given: append(*given) * 2, "10x40xf32", "2x40xf32", past),
        "all of it": (append, "2x40xf32", "2x40xf32", past),
    }
    agree_and_fail(programs, target, *flags)


def is_below(index, limit):
    return (index > -1) & (index < limit)


def look_up(table, ids):
    return table.gather(0, ids.expand(ids.shape[0], table.shape[1]))


def guarded(table, ids):
    return where(is_below(ids, 10), look_up(table, ids), 0)


def guarded_later(table, ids):
    rows = (look_up(table, ids) * 2).gelu().mT
    rows = concat([rows, rows.flip(0)], 0).pad([1, 0], [0, 0])
    return where(is_below(ids, 10).mT, rows, 0).sum(1)


def guarded_twice(table, ids):
    inner = where(ids > -1, look_up(table, ids), 0)
    return where(ids < 10, inner + 1, 0)


def guarded_pointers(table, pointers, ids):
    return where(is_below(ids, 10), look_up(table, look_up(pointers, ids)), 0)


def guarded_slice(table, start):
    return where(is_below(start, 8), table.narrow(0, start, 3), 0)


GUARDED = {
    "at once": (guarded, "10x5xf32", f"40x1xi64 {WILD}"),
    "of run-time size": (guarded, "?x5xf16 {seed.shape = [10, 5]}", f"40x1xi8 {WILD}"),
    "later": (guarded_later, "10x5xf32", f"40x1xi32 {WILD}"),
    "twice": (guarded_twice, "10x5xf32", f"40x1xi32 {WILD}"),
    "pointers": (guarded_pointers, "10x5xf32", "10x1xi32", f"40x1xi32 {WILD}"),
    "slice": (guarded_slice, "10x5xf32", "tensor<i32> {seed.value = 8}"),
}


@pytest.mark.parametrize("options", ["", "fuse=false"])
def test_a_read_that_a_select_discards_is_no_failure(target, options):
    check(module(GUARDED), target, options=options)


def test_a_read_that_anything_keeps_is_a_failure(target):
    def too_wide(table, ids):
        return where(is_below(ids, 11), look_up(table, ids), 0)

    def other_choice(table, ids):
        return where(is_below(ids, 10), 0, look_up(table, ids))

    def in_the_condition(table, ids):
        rows = look_up(table, ids)
        return where(rows > 0, rows, 0)

    def returned_too(table, ids):
        rows = look_up(table, ids)
        return where(is_below(ids, 10), rows, 0), rows

    bodies = too_wide, other_choice, in_the_condition, returned_too
    agree_and_fail({f.__name__: (f, "10x5xf32", f"90x1xi32 {WILD}") for f in bodies}, target)


def test_a_strict_read_fails_though_it_is_discarded(target):
    text = trace(guarded, "10x5xf32", "2x1xi32")
    arguments = np.ones((10, 5), np.float32), np.int32([[3], [10]])
    assert load(text, target)(*arguments).sum(1).tolist() == [5, 0]
    with pytest.raises(frit.IndexRangeError, match=r"view\.gather at \S+test_faults\.py:\d+"):
        load(text.replace("axes [0]", "axes [0] {view.strict}"), target)(*arguments)


def test_the_gradient_of_a_discarded_read_is_no_failure(target):
    derivative = load(frit.vjp(trace(guarded, "10x1xf32", "4x1xi32")), target)
    ones = np.ones((10, 1), np.float32)
    _, gradient = derivative(ones, np.int32([[3], [10], [3], [-1]]), ones[:4])
    assert gradient.ravel().tolist() == [0, 0, 0, 2, 0, 0, 0, 0, 0, 0]


def divide(kind):
    return f"""func.func @f(%x: tensor<?xf32>, %y: tensor<?xf32>) -> tensor<?xf32> {{
      %q = pw.map (%a = %x, %b = %y) : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32> {{
        %zero = arith.constant 0.0 : f32
        %ok = arith.cmpf one, %b, %zero : f32
        %divisor = pw.check %b if %ok else {kind} "the divisor is 0" : f32
        %c = arith.divf %a, %divisor : f32
        pw.yield %c : f32
      }}
      %fill = arith.constant 9.0 : f32
      %padded = view.pad %q low [2] high [0] fill %fill : tensor<?xf32> -> tensor<?xf32>
      return %padded : tensor<?xf32>
    }}"""


@pytest.mark.parametrize(
    ("kind", "error"), [("", frit.CheckError), ("out_of_range", frit.IndexRangeError)]
)
def test_a_failed_check_is_reported_with_its_message(target, kind, error):
    function = load(divide(kind), target)
    x, y = np.full(1001, 6, np.float32), np.full(1001, 2, np.float32)
    assert function(x, y).tolist() == [9, 9] + [3] * 1001
    y[1000] = 0
    with pytest.raises(error, match=r"pw\.check at <source>:5:\d+: the divisor is 0"):
        function(x, y)
    assert function(x[:5], y[:5]).tolist() == [9, 9] + [3] * 5


def test_a_check_passes_derivatives_on(target):
    x, y, ones = np.float32([6]), np.float32([2]), np.ones(3, np.float32)
    _, *gradients = load(frit.vjp(divide("")), target)(x, y, ones)
    assert [each.item() for each in gradients] == [0.5, -1.5]


def test_the_interpreter_reports_a_failed_check():
    flags = "-", "--target=interpreter", "--range=arg1=0:0"
    said = run_tool("frit-run", *flags, source=divide(""), status=1).stderr
    assert ":5:" in said and "failed: the divisor is 0" in said
