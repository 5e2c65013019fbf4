"""Long reductions and scans fill the device whatever their shape, and stay right."""

import re

import numpy as np
import pytest

import frit
from bench.tracing import trace
from frit.ops import scan, where
from harness import check, emit, load, module, outputs
from harness.simulator import simulate
from test_scan import cumulative

SMALL = "split-threshold=4"
LAST = "{frit.layout = strided<[210, 1, 30, 5]>}"


def schedules(text, target):
    report = frit.compile(text, target=target).report()
    return re.findall(r"^\w+ \(([a-z ]+?)(?: \(|\))", report, re.MULTILINE)


# Reductions.


def reducing(combiner, *axes):
    return lambda x: getattr(x, combiner)(*axes)


REDUCTIONS = {
    "apart": (reducing("sum", 0, 2), "7x3x45xf32"),
    "apart_at_run_time": (reducing("max", 0, 2), "?x2x?xi32"),
    "channels_last": (reducing("sum", 0, 2, 3), f"3x5x7x6xf32 {LAST}"),
    "kept_out_of_order": (reducing("sum", 0), f"40x5x7x6xf32 {LAST}"),
    "folded": (reducing("sum", 1), "2x700x3xf16"),
    "folded_at_run_time": (reducing("min", 0), "?x?xf32"),
    "rows_at_run_time": (reducing("sum", 1), "?x?xf32"),
    "wrong_hints": (reducing("sum", 0), "?x?xf32 {frit.hints = [100000, 2]}"),
    "short_runs": (reducing("sum", 0, 2), "?x3x?xf32 {frit.hints = [100000, 7]}"),
    "position_apart": (reducing("argmax", 0, 2), "9x2x33xi8"),
    "position_last": (reducing("argmin", 0, 2, 3), f"3x5x7x6xf32 {LAST}"),
    "position_at_run_time": (reducing("argmin", 0), "?x?xu8"),
}


@pytest.mark.parametrize("size", [0, 37])
def test_reductions_along_any_axes(target, size):
    programs = {name: each for name, each in REDUCTIONS.items() if size or "?" in each[1]}
    check(module(programs), target, f"--size={size}", options=SMALL)


def test_only_a_long_reduction_in_a_scan_is_split(target):
    def program(x, start):
        return scan(lambda row, h: [(row * h).sin().sum() * 0.01], [x], [start])

    for shape, is_split in [
        ("3x300000xf32", True),
        ("?x?xf32 {frit.hints = [3, 300000]}", True),
        ("3x3000xf32", False),
        ("?x?xf32", False),
    ]:
        text = module({"main": (program, shape, "tensor<f32>")})
        assert (emit(text, target, "split-reductions").count("axis.reduce") > 1) == is_split
        assert (set(schedules(text, target)) == {"scan"}) != is_split
    check(module({"main": (program, "3x301xf32", "tensor<f32>")}), target, options=SMALL)


def test_only_a_deep_contraction_in_a_scan_is_split(target):
    def program(depth):
        def run(x, start):
            return scan(lambda row, h: [(row * h) @ row.mT * 0.01], [x], [start])

        return module({"main": (run, f"3x1x{depth}xf32", "1x1xf32")})

    assert "axis.reduce" in emit(program(1_000_000), target, "split-reductions")
    assert "axis.reduce" not in emit(program(3000), target, "split-reductions")
    assert "axis.reduce" in emit(program(301), target, "split-reductions", SMALL)
    check(program(301), target, options=SMALL)


def test_deep_contractions(target):
    deep = "?x?xf16 {frit.hints = [5000, 3]}"
    programs = {
        "hinted": (lambda a, b: a.mT @ b, deep, deep),
        "vector": (lambda a, b: a @ b, "1x333xi32", "333x3xi32"),
        "batched": (lambda a, b: a @ b, "2x5x301xf32", "2x301x7xf32"),
    }
    assert emit(module(programs), target, "split-reductions", SMALL).count("axis.reduce") == 3
    check(module(programs), target, "--size=37", options=SMALL)


def test_a_split_position_is_the_first_nan_or_else_the_first_extreme(target):
    x = np.zeros((100_003, 4), np.float32)
    x[[70_001, 900, 99_000], 0], x[[500, 80_000, 90_000], 1] = 5, [np.inf, np.nan, np.nan]
    x[:, 2], x[-1, 3] = -np.inf, 1
    text = trace(reducing("argmax", 0), "?x4xf32")
    assert emit(text, target, "split-reductions").count("axis.reduce") > 1
    assert load(text, target)(x).tolist() == [900, 80_000, 0, 100_002]


def test_one_program_sums_columns_of_any_shape(target):
    function = load(trace(reducing("sum", 0), "?x?xi32"), target)
    for shape in [(200_001, 1), (100_000, 3), (3, 5000), (1, 1), (700, 130), (0, 3)]:
        x = np.random.default_rng(0).integers(-99, 99, shape, np.int32)
        np.testing.assert_array_equal(function(x), x.sum(0))


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_90a"])
def test_a_norm_with_channels_last_ends_in_a_map(spec):
    """Its few channels are too little work to share out as rows."""

    def centre(x):
        return x - x.sum(0, 2, 3).reshape(1, 64, 1, 1)

    text = trace(centre, "32x64x56x56xf32 {frit.layout = strided<[200704, 1, 3584, 64]>}")
    assert schedules(text, spec)[:2] == ["columns"] * 2
    assert schedules(text, spec)[2:] in (["map"], ["transpose"])


# Running totals.


def exclusive(x, start):
    return scan(lambda x, total: [total, total + x], [x], [start], 1)


def sum_and_maximum(x, a, b):
    return scan(lambda x, a, b: [(a + x) * b.maximum(x), a + x, b.maximum(x)], [x], [a, b], 1)


def gated(x, gate, h):
    return scan(lambda x, gate, h: [gate * h + x] * 2, [x, gate], [h], 1)


#: With the few processors of these targets, the long rows are cut into chunks.
SCANS = {
    "along": (cumulative("addf", 1), "5x1300xf32", "5xf32"),
    "odd": (cumulative("addi", 1, reverse=True), "3x1031xi64", "3xi64"),
    "short": (cumulative("maximumf", 1), "70x12xbf16", "70xbf16"),
    "across": (cumulative("addf", 0), "700x37xf32", "37xf32"),
    "narrow": (cumulative("minui", 0), "?x3xi16", "3xi16"),
    "exclusive": (exclusive, "?x?xf32", "?xf32"),
    "two_states": (sum_and_maximum, "2x523xf32", "2xf32", "2xf32"),
    "tiled": (gated, "11x44xf32", "11x44xf32 {seed.std = 0.5}", "11xf32"),
    "tiled_at_run_time": (gated, "?x?xf16", "?x?xf16 {seed.std = 0.3}", "?xf16"),
}


def test_scans_of_each_shape(target):
    check(module(SCANS), target, "--size=40")


def test_scans_in_the_simulator():
    chunked = {"chunks": (cumulative("addi", 1), "1x?xi64 {seed.shape = [1, 9000]}", "1xi64")}
    simulate(module(SCANS | chunked), "sm_90a", "--size=24", uses=[r"shfl\.sync", r"bar\.sync"])


@pytest.mark.parametrize("axis", [0, 1])
def test_one_program_scans_any_shape(target, axis):
    function = load(trace(cumulative("addi", axis), "?x?xi64", "?xi64"), target)
    for shape in [(2, 300_001), (300_001, 2), (3000, 3), (40, 1024), (1, 1), (0, 2), (2, 0)]:
        x = np.random.default_rng(0).integers(-(2**40), 2**40, shape)
        start = np.arange(shape[1 - axis])
        sums, total = function(x, start)
        np.testing.assert_array_equal(sums, x.cumsum(axis) + np.expand_dims(start, axis))
        np.testing.assert_array_equal(total, x.sum(axis) + start)


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_90a"])
def test_only_few_long_rows_are_read_twice(spec):
    many, few = (trace(cumulative("addf", 1), f"{n}x1000003xf32", f"{n}xf32") for n in (4096, 2))
    assert schedules(many, spec) == ["prefix scan"]
    assert schedules(few, spec) == ["totals of chunks", "prefix scan"]


def test_chunks_have_the_same_bits_with_any_number_of_threads():
    text = trace(cumulative("addf", 1), "2x300001xf32", "2xf32")
    one, three = (outputs(text, "cpu", env={"FRIT_NUM_THREADS": n}) for n in "13")
    assert one == three


# Other steps that may be regrouped.


def best_so_far(reverse):
    def step(x, at, best, best_at):
        return [where(x >= best, x, best), where(x >= best, at, best_at)] * 2

    return lambda *given: scan(step, given[:2], given[2:], 1, reverse, associative=True)[:2]


def test_a_scan_that_is_promised_to_be_associative(target):
    types = "2x{0}xi8", "2x{0}xi32", "2xi8", "2xi32"
    programs = {
        f"best_{reverse}": (best_so_far(reverse), *(each.format(steps) for each in types))
        for reverse, steps in ((False, 150), (True, "?"))
    }
    assert emit(module(programs), target, "split-scans", SMALL).count("axis.scan") >= 6
    check(module(programs), target, "--size=77", options=SMALL)


@pytest.mark.parametrize(("dtype", "reverse"), [("f32", False), ("f64", True)])
def test_a_split_product_overflows_and_underflows_as_it_does_in_order(target, dtype, reverse):
    kind, steps = np.dtype(f"float{dtype[1:]}"), 10_000
    big = 2.0 ** (np.finfo(kind).maxexp * 3 // 4)
    x = np.random.default_rng(0).choice(np.array([-1, 1], kind), (4, steps))
    # A chunk's product overflows, though no running product does.
    x[0, [10, 5000, 5001]] = 1 / big, big, big
    # These would come back into range, or meet their opposite, within a chunk or much later.
    x[1, [3000, 3001, 3002, 3003, 9000]] = big, big, 1 / big, 1 / big, 0
    x[2, [3000, 3001, 3002, 3003, 3004, 3005, 8000]] = 1 / big, 1 / big, *[big] * 4, np.inf
    x[3, [0, 2000, 7000]] = 0, big, big
    text = trace(cumulative("mulf", 1, reverse), f"4x{steps}x{dtype}", f"4x{dtype}")
    assert emit(text, target, "split-scans").count("axis.scan") > 1
    order = slice(None, None, -1 if reverse else 1)
    products, last = load(text, target)(x[:, order].copy(), np.ones(4, kind))
    with np.errstate(all="ignore"):
        expected = x.cumprod(1)
    np.testing.assert_array_equal(products[:, order], expected)
    np.testing.assert_array_equal(last, expected[:, -1])
    assert (np.signbit(products[:, order]) == np.signbit(expected))[~np.isnan(expected)].all()


# Hints.


def test_a_hinted_row_stays_in_registers():
    text = trace(
        lambda x: x - x.sum(1).reshape(x.shape[0], 1), "?x?xf32 {frit.hints = [9999, 200]}"
    )
    assert "rows that fit in registers" in frit.compile(text, target="cuda:sm_90a").report()
    for size in (24, 256, 264):
        simulate(text, "sm_90a", f"--size={size}")


def test_an_unaligned_hint_gets_a_variant_with_narrow_indices():
    text = trace(reducing("sum", 0, 2), "?x?x?xf32 {frit.hints = [4000, 3, 49]}")
    assert "32-bit indices" in frit.compile(text, target="cuda:sm_90a").report()
    simulate(text, "sm_90a", "--size=7")


def test_few_hinted_queries_share_their_keys():
    q, k = "?x?x1x16xf16 {frit.hints = [1, 2]}", "?x?x?x16xf16 {frit.hints = [1, 2, 9000]}"
    text = trace(frit.ops.attention, q, k, k)
    assert "partial results" in schedules(text, "cuda:sm_80")
    simulate(text, "sm_80", "--size=3")


def test_a_run_time_head_size_on_a_gpu():
    text = trace(lambda q: frit.ops.attention(q, q, q, causal=True), "?x1x?x?xf16")
    assert sum(each.startswith("online") for each in schedules(text, "cuda:sm_90a")) >= 2
    simulate(text, "sm_90a", "--size=8")


def test_a_kernel_knows_the_bound_of_a_size(target):
    def attend(x):
        q = x.narrow(2, 0, x.shape[2].minimum(16))
        return (q @ q.mT).softmax(2) @ q

    text = trace(attend, "2x20x?xf32")
    assert schedules(text, target)[0].startswith("online")
    check(text, target, "--size=11")


def test_many_short_rows_need_no_hint():
    many = "?x?xf32 {seed.shape = [70, 5]}"
    programs = {
        "sum": (reducing("sum", 1), many),
        "softmax": (lambda x: x.softmax(1), many),
        "scan": (cumulative("addf", 1), many, "?xf32 {seed.shape = [70]}"),
    }
    for name, function in frit.compile(module(programs), "cuda:sm_80").functions.items():
        assert any("many short rows" in each.schedule for each in function.kernels), name
    simulate(module(programs), "sm_80,processors=2")


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_80", "vulkan:minimal"])
def test_a_split_of_run_time_sizes_stores_no_broadcast(spec):
    def function(x, y):
        shape = x.shape[0], y.shape[0]
        return (x.reshape(shape[0], 1).expand(*shape) + y.expand(*shape)).cos().sum(1)

    assert emit(trace(function, "?xf32", "?xf32"), spec, "rangeify").count("kernel.func") == 2
