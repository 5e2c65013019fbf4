"""A recurrence is one kernel where its state splits into rows, or on a GPU into lines."""

import numpy as np
import pytest

import frit
from bench.programs import activation
from bench.tracing import trace
from frit import ops
from frit.ops import contract, scan, where
from harness import BITS, check, emit, kernels, load, module, outputs


def gated_rnn(x, gate, h, reverse=False):
    def step(x, gate, h):
        keep = activation("sigmoid", gate)
        h = keep * h + (1 - keep) * x
        return h, h

    return scan(step, [x, gate], [h], 1, reverse)


def rwkv(r, k, v, decay, bonus, state, reverse=False):
    """A matrix state, each of whose rows decays at a rate of its own."""
    batch, keys, values = state.shape

    def step(r, k, v, decay, state):
        outer = k.reshape(batch, keys, 1) * v.reshape(batch, 1, values)
        y = (r.reshape(batch, keys, 1) * (state + bonus * outer)).sum(1)
        return y, (-decay.exp()).exp().reshape(batch, keys, 1) * state + outer

    return scan(step, [r, k, v, decay], [state], 1, reverse)


def lstm(x, w, h, c, reverse=False):
    """Each element of the next state reads all of this one."""
    width = h.shape[1]

    def step(x, h, c):
        gates = x + h @ w
        i, f, g, o = (gates.narrow(1, n * width, width) for n in range(4))
        c = activation("sigmoid", f) * c + activation("sigmoid", i) * g.tanh()
        h = activation("sigmoid", o) * c.tanh()
        return h, h, c

    return scan(step, [x], [h, c], 1, reverse)


def one_kernel_programs(steps):
    """The last argument and the last result of each are its state. Steps go along axis 1."""
    x, p, q = (f"2x{steps}x{shape}xf32" for shape in ("37", "16", "3x16"))
    unit, decay = "{seed.range = [0.01, 1.0]}", "{seed.range = [-2.0, -0.1]}"
    heads, keys = f"2x{steps}x3xf32", f"{q} {{seed.std = 0.2}}"
    return {
        "gated_rnn": (gated_rnn, x, x, "2x37xf32"),
        "rwkv": (rwkv, p, p, x, p, "16x1xf32", "2x16x37xf32"),
        "selective_scan": (
            ops.selective_scan,
            *(x, f"{x} {unit}", f"37x16xf32 {decay}", p, p, "2x37x16xf32"),
        ),
        "gated_delta_net": (
            ops.gated_delta_net,
            *(q, keys, q, f"{heads} {decay}", f"{heads} {unit}", "2x3x16x16xf32"),
        ),
    }


def all_programs(steps):
    products = (lstm, f"2x{steps}x20xf32", "5x20xf32 {seed.std = 0.4}", "2x5xf32", "2x5xf32")
    return one_kernel_programs(steps) | {"lstm": products}


def backwards(body):
    return lambda *args: body(*args, reverse=True)


def both_directions(steps):
    programs = all_programs(steps)
    for name in ("gated_rnn", "rwkv", "lstm"):
        body, *arguments = programs[name]
        programs[f"reverse_{name}"] = (backwards(body), *arguments)
    return module(programs)


def make_arguments(function, steps):
    rng = np.random.default_rng(0)
    shapes = ([steps if n is None else n for n in each.shape] for each in function.arguments)
    return [rng.uniform(-0.3, 0.3, shape).astype(np.float32) for shape in shapes]


@pytest.mark.parametrize("steps", [0, 1, 2, 35])
def test_fixed_lengths(target, steps):
    check(both_directions(steps), target)


@pytest.mark.parametrize("steps", [0, 1, 35])
def test_run_time_lengths(target, steps):
    check(both_directions("?"), target, f"--size={steps}")


@pytest.mark.parametrize("steps", [0, 1, 6])
def test_every_scan_runs_as_a_host_loop(target, steps):
    check(both_directions("?"), target, f"--size={steps}", "--no-fuse")


@pytest.mark.parametrize("spec", ["cpu", "cuda:sm_80", "vulkan:desktop"])
class TestWithoutADevice:
    @pytest.mark.parametrize("steps", [2048, "?"])
    def test_each_recurrence_is_one_kernel(self, spec, steps):
        """A GPU may hold a second variant of it, for huge run-time sizes."""
        for name, program in one_kernel_programs(steps).items():
            text = emit(trace(*program), spec, "rangeify")
            assert (text.count("kernel.call"), text.count("scf.for")) == (1, 0), name

    def test_the_code_does_not_grow_with_the_length(self, spec):
        short, long = (module(all_programs(steps)) for steps in (256, 65536))
        for stage in ("unfuse", "rangeify", "plan-memory"):
            lines = [emit(text, spec, stage).count("\n") for text in (short, long)]
            assert lines[1] <= 1.05 * lines[0], stage

    def test_a_gate_on_the_output_joins_the_kernel(self, spec):
        text = trace(
            lambda x, gate, h, z: gated_rnn(x, gate, h)[0] * activation("silu", z),
            *("2x64x37xf32", "2x64x37xf32", "2x37xf32", "2x64x37xf32"),
        )
        assert kernels(text, spec) == {"main": 1}


def test_halves_equal_the_whole(target):
    for name, function in load(module(all_programs("?")), target).functions.items():
        arguments = make_arguments(function, 21)
        whole, *last = function(*arguments)
        inputs, states = arguments[: -len(last)], arguments[-len(last) :]
        parts = []
        for part in (slice(0, 8), slice(8, 8), slice(8, 21)):
            given = [x[:, part].copy() if x.ndim > 2 else x for x in inputs]
            y, *states = function(*given, *states)
            parts.append(y)
        assert np.abs(whole).max() > 0.01
        for got, expected in zip([np.concatenate(parts, 1), *states], [whole, *last], strict=True):
            np.testing.assert_allclose(got, expected, rtol=1e-5, atol=1e-6, err_msg=name)


def test_the_workspace_does_not_grow_with_the_length(target):
    for name, function in frit.compile(module(all_programs("?")), target).functions.items():
        short, long = (function.workspace_bytes(*make_arguments(function, n)) for n in (2, 1000))
        assert short == long, name
        assert (long > 0) == (name == "lstm" and target.startswith("cpu")), name


def test_lengths_that_differ_are_refused(target):
    function = load(trace(gated_rnn, "2x?x3xf32", "2x?x3xf32", "2x3xf32"), target)
    x, gate, h = (np.zeros(shape, np.float32) for shape in [(2, 5, 3), (2, 6, 3), (2, 3)])
    with pytest.raises(
        frit.ArgumentError, match=r"axis\.scan at \S+test_scan\.py:\d+:\d+.*(5.*6|6.*5)"
    ):
        function(x, gate, h)


# Cumulative scans.


def cumulative(op, axis=0, reverse=False):
    def step(x, state):
        state = state.apply(f"arith.{op}", x)
        return state, state

    return lambda x, start: scan(step, [x], [start], axis, reverse)


@pytest.mark.parametrize("options", ["", "split-threshold=4"])
@pytest.mark.parametrize("dtype", BITS)
def test_cumulative_scans_of_each_type(target, dtype, options):
    names = ["addi", "muli", "maxsi", "minsi", "maxui", "minui"]
    if "f" in dtype:
        names = ["addf", "mulf", "maximumf", "minimumf"]
    elif dtype == "i1":
        names = ["ori", "andi", "xori"]
    programs = {}
    for n, op in enumerate(names):
        seed = " {seed.range = [0.8, 1.2]}" * (op == "mulf")
        axis, shape = (0, "37x3") if n % 2 else (1, "3x37")
        body = cumulative(op, axis, reverse=n % 3 == 2)
        programs[op] = (body, f"{shape}x{dtype}{seed}", f"3x{dtype}")
    check(module(programs), target, options=options)


@pytest.mark.parametrize("extent", [300_007, "?"])
def test_long_cumulative_scans(target, extent):
    """Every partial result is exact, so that no order of the steps may differ from NumPy's."""
    functions = {"addf": np.add, "mulf": np.multiply, "maximumf": np.maximum}
    programs = {
        f"{op}_{reverse}": (cumulative(op, 0, reverse), f"{extent}xf32", "tensor<f32>")
        for op in functions
        for reverse in (False, True)
    }
    compiled = load(module(programs), target)
    rng = np.random.default_rng(0)
    for length in [300_007] if extent != "?" else [0, 1, 255, 300_007]:
        signs = rng.choice(np.float32([-1, 1]), length)
        for op, function in functions.items():
            x = signs.cumsum() if op == "maximumf" else signs
            for reverse, order in ((False, slice(None)), (True, slice(None, None, -1))):
                y, last = compiled[f"{op}_{reverse}"](x, np.array(3, np.float32))
                expected = function.accumulate(np.float32([3, *x[order]]))
                np.testing.assert_array_equal(y[order], expected[1:], err_msg=op)
                assert last == expected[-1]


def test_a_long_cumulative_sum_has_a_parallel_form():
    text = trace(cumulative("addf"), "1000000xf32", "tensor<f32>")
    assert emit(text, "cuda:sm_80", "split-scans").count("axis.scan") == 2


def test_a_split_sum_has_the_same_bits_with_any_number_of_threads():
    text = trace(cumulative("addf"), "100003xf32", "tensor<f32>")
    one, three = (outputs(text, "cpu", env={"FRIT_NUM_THREADS": n}) for n in "13")
    assert one == three


def test_a_running_maximum_keeps_nan(target):
    x = np.arange(10_000, dtype=np.float32)
    x[6001] = np.nan
    function = load(trace(cumulative("maximumf"), "10000xf32", "tensor<f32>"), target)
    y, last = function(x, np.array(-np.inf, np.float32))
    np.testing.assert_array_equal(y, np.maximum.accumulate(x))
    assert np.isnan(last)


def test_unsigned_bytes(target):
    def body(x):
        return cumulative("maxui")(x, x.graph.full([4], 0, x.dtype))[0]

    x = np.random.default_rng(0).integers(0, 256, (9, 4), np.uint8)
    y = load(trace(body, "9x4xu8"), target)(x)
    np.testing.assert_array_equal(y, np.maximum.accumulate(x))


def test_states_of_other_kinds(target):
    def best_so_far(x, best, count):
        def step(x, best, count):
            return count, best.maximum(x), where(x > best, count + 1, count)

        return scan(step, [x], [best, count], 0)

    def swap(x, a, b):
        return scan(lambda x, a, b: (a, b + x, a), [x], [a, b], 0)

    def shift(x, line):
        return scan(lambda x, line: (line.sum(0), line.flip(0) * 0.5 + x), [x], [line], 0)

    def only_state(x, h):
        return scan(lambda x, h: [h * 0.5 + x.to("f32")], [x], [h], 2)

    programs = {
        "two_types": (best_so_far, "19x37xf32", "37xf32", "37xi32"),
        "swap": (swap, "19x37xi16", "37xi16", "37xi16"),
        "shift": (shift, "19x5xf32", "5xf32"),
        "only_state": (only_state, "3x5x19xbf16", "3x5xf32"),
        "run_time_state": (gated_rnn, "?x?x?xf32", "?x?x?xf32", "?x?xf32"),
    }
    check(module(programs), target)


@pytest.mark.parametrize(("dtype", "length"), [("f32", 150), ("f16", 128), ("f32", 0)])
def test_gated_delta_in_chunks(target, dtype, length):
    features, gates = f"1x{length}x2x16x{dtype}", f"1x{length}x2x{dtype}"
    operands = [features, f"{features} {{seed.std = 0.25}}", features, gates, gates]

    state = ["1x2x16x16xf32"] if dtype == "f32" else []
    check(trace(ops.gated_delta_net, *operands, *state), target, options="recurrences=chunks")


@pytest.mark.parametrize("dtype", ["f32", "f16"])
def test_a_later_token_changes_no_earlier_output_of_gated_delta(target, dtype):
    """Each head spoils one operand at one token, which lies within a chunk."""
    kind, token = np.dtype(f"float{dtype[1:]}"), 100
    cases = [(n, x) for n in range(5) for x in (np.nan, np.inf, np.finfo(kind).max)]
    features, gates = f"1x128x{len(cases)}x16x{dtype}", f"1x128x{len(cases)}x{dtype}"
    text = trace(ops.gated_delta_net, *[features] * 3, gates, gates)
    rng = np.random.default_rng(0)
    q, k, v = rng.normal(0, 0.25, (3, 1, 128, len(cases), 16)).astype(kind)
    g, beta = rng.uniform(0, 1, (2, 1, 128, len(cases))).astype(kind)
    operands, chunks = [q, k, v, -g, beta], load(text, target, "recurrences=chunks")
    clean, _ = chunks(*operands)
    for head, (number, value) in enumerate(cases):
        operands[number].reshape(128, len(cases), -1)[token, head, 0] = value
    spoilt, state = chunks(*operands)
    np.testing.assert_array_equal(spoilt[:, :token], clean[:, :token])

    # From that token on, a NaN reaches just what it reaches step by step.
    outputs, final = load(text, target, "recurrences=steps")(*operands)
    np.testing.assert_array_equal(np.isnan(spoilt[:, :, ::3]), np.isnan(outputs[:, :, ::3]))
    np.testing.assert_array_equal(np.isnan(state[:, ::3]), np.isnan(final[:, ::3]))
    assert not np.isfinite(spoilt[~np.isfinite(outputs)]).any()


def test_a_reduction_that_no_step_changes(target):
    def body(x, w, h):
        return scan(lambda x, h: [h * w.sum(1) + x] * 2, [x], [h], 0)

    check(trace(body, "9x5xf32", "5x3xf32 {seed.std = 0.2}", "5xf32"), target)


def test_no_steps_have_no_faults(target):
    def read(x, table, at, h):
        return scan(lambda x, h: [h * table.gather(0, at) + x] * 2, [x], [h], 0)

    def checked(x, w, h):
        return scan(lambda x, h: [h * w.check(w > 9, "too small") + x] * 2, [x], [h], 1)

    def total(x, table, at, h):
        return scan(lambda x, h: [h + x * table.gather(0, at)] * 2, [x], [h], 0)

    programs = {
        "total": (total, "?x5xf32", "3xf32", "5xi32 {seed.value = 7}", "5xf32"),
        "read": (read, "?x5xf32", "3xf32", "5xi32 {seed.value = 7}", "5xf32"),
        "checked": (checked, "40x?xf32", "40xf32", "40xf32"),
    }
    check(module(programs), target, "--size=0")


# Steps that are matrix products.


def linear_attention(q, k, v, decay, state):
    """A step is a chunk of positions. The state is the right factor of its products."""
    dtype, batch = q.dtype, dict(lhs_batch=0, rhs_batch=0, dtype="f32")

    def step(q, k, v, decay, state):
        y = contract(q, state.to(dtype), lhs_over=2, rhs_over=1, **batch)
        added = contract(k, v, lhs_over=1, rhs_over=1, **batch)
        return y.to(dtype), decay.reshape(decay.shape[0], 1, 1) * state + added

    return scan(step, [q, k, v, decay], [state], 1)


def two_layers(x, up, down, h):
    """One product's result, after a map, is the factor of the next."""

    def step(x, h):
        h = (x + (h @ up).tanh() @ down).tanh()
        return h, h

    return scan(step, [x], [h], 1)


def matrix_scans(dtype, steps=5, rows=19):
    small, unit = "{seed.std = 0.15}", "{seed.range = [0.5, 1.0]}"
    keys = f"2x{steps}x24x32x{dtype}"
    return {
        "linear_attention": (
            linear_attention,
            *(keys, keys, f"2x{steps}x24x{rows}x{dtype}", f"2x{steps}xf32 {unit}"),
            f"2x32x{rows}xf32",
        ),
        "two_layers": (
            two_layers,
            *(f"{rows}x{steps}x21x{dtype}", f"21x40x{dtype} {small}", f"40x21x{dtype} {small}"),
            f"{rows}x21x{dtype}",
        ),
        "lstm": (
            lstm,
            *(f"{rows}x{steps}x64x{dtype}", f"16x64x{dtype} {small}"),
            *[f"{rows}x16x{dtype}"] * 2,
        ),
    }


@pytest.mark.parametrize("dtype", ["f32", "f16", "bf16"])
@pytest.mark.parametrize(("steps", "rows"), [(0, 2), (1, 16), (6, 35), ("?", "?")])
def test_steps_that_are_products(target, dtype, steps, rows):
    check(module(matrix_scans(dtype, steps, rows)), target, "--size=7")


@pytest.mark.parametrize("keys", ["processors=1", "scratch_bytes=16384", "max_threads=32"])
def test_steps_that_are_products_in_other_tiles(vulkan, keys):
    check(module(matrix_scans("f32", rows=150)), f"{vulkan},{keys}")


@pytest.mark.parametrize("spec", ["cuda:sm_80", "vulkan:desktop"])
def test_steps_that_are_products_are_one_kernel_on_a_gpu(spec):
    assert set(kernels(module(matrix_scans("bf16")), spec).values()) == {1}


@pytest.mark.parametrize("steps", [1, 5])
def test_a_host_loop_hands_a_repeated_view_to_steps_that_are_products(target, steps):
    def run_chunk(x, w, h):
        return scan(lambda x, h: [(h @ w + x @ w).tanh()] * 2, [x], [h], 0)

    def body(x, w, h):
        chunks = x.reshape(3, 1, 4, 8).expand(3, steps, 4, 8)
        return scan(lambda x, h: run_chunk(x, w, h), [chunks], [h], 0)

    check(trace(body, "3x4x8xf32", "8x8xf32 {seed.std = 0.3}", "4x8xf32"), target)


def test_factors_that_do_not_fit_on_chip_leave_a_host_loop(target):
    text = trace(lstm, "2x3x1200xf32", "300x1200xf32 {seed.std = 0.05}", *["2x300xf32"] * 2)
    assert "scf.for" in emit(text, target, "rangeify")
    check(text, target)


@pytest.mark.parametrize(("keys", "values"), [(128, 128), (40, 72)])
def test_gated_delta_in_chunks_has_no_host_loop(cuda, keys, values):
    q, v, gates = (f"2x300x3x{shape}bf16" for shape in (f"{keys}x", f"{values}x", ""))
    text = trace(
        ops.gated_delta_net,
        *(q, f"{q} {{seed.std = 0.08}}", v),
        *(f"{gates} {{seed.range = [-0.2, 0.0]}}", f"{gates} {{seed.range = [0.0, 1.0]}}"),
    )
    assert "scf.for" not in emit(text, cuda, "rangeify")
    check(text, cuda)
