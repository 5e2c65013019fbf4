"""frit.Graph and frit.jit, and through them the builder of the C API."""

import itertools
import re
import sys
from typing import Any, NamedTuple

import numpy as np
import pytest

import frit
from frit import ops
from harness import ROOT, run_tool

RANDOM = np.random.default_rng(0)
ARRAYS = dict(
    x=RANDOM.normal(size=(5, 6)).astype(np.float32),
    w=RANDOM.normal(size=(6,)).astype(np.float32),
    i=RANDOM.integers(-9, 9, (5, 6), np.int32),
    u=RANDOM.integers(0, 256, (5, 6), np.uint8),
)


def declare(graph):
    """The first extent of each matrix is left to run time."""
    return {
        name: graph.input(name, array.dtype, [None, 6][-array.ndim :])
        for name, array in ARRAYS.items()
    }


def same(function):
    return function, function


def cumsum(x):
    return ops.scan(lambda a, s: [s + a] * 2, [x], [x.graph.full([6], 0, "f32")])[0]


def fmax_of_logs(x, w):
    with np.errstate(invalid="ignore"):
        return np.fmax(np.log(x), np.log(w))


# Each on nodes, and on arrays.
CASES = [
    same(lambda x, w, **_: (2 - x * w) / (1 + abs(x)) ** 1.5),
    same(lambda x, w, **_: -(x + np.arange(6, dtype=np.float32)) * x.reshape(-1, 6, 1).sum(2)),
    same(lambda x, w, **_: (x > w) & ~(x == 1) | (x >= 0.5)),
    same(lambda i, **_: -7 % (i | 1)),
    same(lambda i, **_: (-i // 4 + i % -3) ^ (~i << 2) ^ (i >> 1)),
    same(lambda u, **_: (u // 3 >> 1) + 200),
    same(lambda u, **_: abs(u).max(0)),
    same(lambda u, **_: u.sum(1, dtype=np.uint64) * np.array(2**64 - 3, np.uint64)),
    same(lambda u, **_: (u > 127).any(1)),
    same(lambda u, **_: u.sum(1, dtype=np.uint32)),
    same(lambda x, **_: x.max(axis=1).sum(axis=(0,))),
    same(lambda x, **_: x.argmin(0)),
    same(lambda x, **_: x.mean(0) / x.shape[0]),
    same(lambda x, w, **_: x @ w),
    same(lambda x, w, **_: w @ x.reshape(-1, 6, 1)),
    same(lambda x, **_: x.reshape(-1, 1, 2, 3) @ x.reshape(-1, 3, 2)),
    (lambda u, **_: u.to("bf16").to("f16").to(np.int64), lambda u, **_: u.astype(np.int64)),
    (lambda i, **_: i.to("bool").to("f32"), lambda i, **_: (i != 0).astype(np.float32)),
    (
        lambda x, **_: x.silu().sum(keep=True),
        lambda x, **_: (x / (1 + np.exp(-x))).sum()[None, None],
    ),
    (lambda x, w, **_: ops.where(x > 0, w, -1), lambda x, w, **_: np.where(x > 0, w, -1)),
    (lambda x, w, **_: x.apply("atan2", w), lambda x, w, **_: np.arctan2(x, w)),
    (lambda x, **_: x.apply("arith.bitcast", dtype="i32"), lambda x, **_: x.view(np.int32)),
    (lambda x, **_: x.mT.flip(-1).narrow(0, 1, 3, 2), lambda x, **_: x.T[1::2, ::-1]),
    (
        lambda x, **_: x.pad([1, 0], [0, -4], 7),
        lambda x, **_: np.r_[[[7, 7]], x[:, :2]].astype("f"),
    ),
    (lambda x, **_: x.window(1, 2, 2).max(2), lambda x, **_: x.reshape(5, 3, 2).max(2)),
    (
        lambda x, **_: ops.concat([x, ops.stack([x.sum(0)])]),
        lambda x, **_: np.r_[x, x.sum(0)[None]],
    ),
    (lambda x, **_: x.gather(0, np.array([[4], [1]], np.uint8)), lambda x, **_: x[[4, 1]]),
    (
        lambda w, **_: w.scatter(0, np.array([1, 1]), w.narrow(0, 2, 2), "sum"),
        lambda w, **_: w + (np.arange(6) == 1) * (w[2] + w[3]),
    ),
    (lambda w, **_: w.update(w.narrow(0, 0, 2), 0, 3), lambda w, **_: w[[0, 1, 2, 0, 1, 5]]),
    (lambda x, **_: x.graph.iota(x.shape, 0), lambda x, **_: np.indices(x.shape, np.int32)[0]),
    (lambda x, **_: ops.contract(x, x, lhs_over=0, rhs_over=0), lambda x, **_: x.T @ x),
    (lambda x, **_: cumsum(x), lambda x, **_: x.cumsum(0)),
    same(lambda u, **_: (u > 127).min(0) ^ (u > 250).max(0)),
    same(lambda u, **_: (u > 127).argmax(1)),
    (lambda i, **_: i.apply("truncdiv", -4), lambda i, **_: (i / -4).astype(np.int32)),
    (lambda x, w, **_: x.log().apply("fmax", w.log()), lambda x, w, **_: fmax_of_logs(x, w)),
    (
        lambda x, w, **_: ops.map(lambda a, b: [a * b + x.shape[0], a], x, w)[0],
        lambda x, w, **_: x * w + 5,
    ),
    (
        lambda x, w, **_: ops.vjp(lambda v: (x * v).sin().sum(1), [w], [x.sum(1)])[0],
        lambda x, w, **_: x.sum(1) @ (np.cos(x * w) * x),
    ),
    (
        lambda x, w, **_: ops.jvp(lambda a, b: a * b.exp(), [x, w], [x * x, w])[1],
        lambda x, w, **_: (x * x + x * w) * np.exp(w),
    ),
    # The inner function reads `w` both as its argument and as a constant.
    (
        lambda w, **_: ops.jvp(lambda a: ops.vjp(lambda b: b * b * b * w, [a], [a]), [w], [w])[1],
        lambda w, **_: 9 * w**4,
    ),
]


def test_ops_agree_with_numpy(target):
    graph = frit.Graph()
    nodes = declare(graph)
    results = [build(**nodes) for build, _ in CASES]
    found = graph.compile(*results, target=target)(**ARRAYS)
    for (_, compute), node, array in zip(CASES, results, found, strict=True):
        expected, line = compute(**ARRAYS), f"line {compute.__code__.co_firstlineno}"
        assert node.dtype == array.dtype == expected.dtype and array.shape == expected.shape, line
        np.testing.assert_allclose(array, expected, rtol=1e-5, atol=1e-6, err_msg=line)


def test_every_fused_op_is_reached():
    graph = frit.Graph()
    names = (f"t{i}" for i in itertools.count())

    def t(*shape, dtype="f32"):
        return graph.input(next(names), dtype, shape)

    x, heads, v, w, table = t(2, 3, 8), t(2, 2, 3, 4), t(8), t(8, 8), t(3, 2)
    block = dict(qkv_weight=t(8, 24), out_weight=w, out_bias=v, heads=2, cos=table, sin=table)
    layer = dict(gamma1=v, gamma2=v, up_weight=w, down_weight=w, beta2=v, act="relu", eps2=0.25)
    results = [
        x.gelu_tanh().softmax(-2),
        ops.layer_norm(x, beta=v, eps=0.5, dtype="f16"),
        ops.rms_norm(x, v),
        *ops.batch_norm(heads, t(2)),
        ops.convolution(x, t(6, 1, 2), groups=3, flip=[-1], low=[x.shape[1]]),
        ops.max_pool(x, window=[2], axes=[-2]),
        ops.average_pool(x, window=[2], transposed=True, sizes=[9]),
        *ops.adaptive_max_pool(x, sizes=[2], with_positions=True),
        ops.adaptive_average_pool(x, sizes=[2, 2]),
        ops.resize(x, method="nearest", sizes=[12], scales=[1.5], rounding="floor"),
        *ops.random_bits(t(2, dtype="u32"), sizes=[4]),
        ops.rope(heads, table, table, interleaved=True),
        ops.attention(heads, heads, heads, mask=t(3, 3, dtype="i1"), scale=2, window=1),
        ops.matmul_bias_act(x, w, v, act="silu"),
        *ops.residual_layer_norm(x, x, gamma=v, with_sum=True),
        ops.residual_rms_norm(x, x),
        ops.swiglu(x, gate_first=True),
        ops.lora_matmul(x, w, w, w, scale=graph.scalar("scale", "f32")),
        ops.attention_block(x, **block, causal=True),
        ops.transformer_layer(x, **block, **layer),
        *ops.selective_scan(x, x, w, x, x),
        *ops.gated_delta_net(heads, heads, heads, t(2, 2, 3), t(2, 2, 3), t(2, 3, 4, 4)),
    ]
    source = run_tool("frit-opt", source=graph.source(*results)).stdout
    reference = (ROOT / "docs/reference/fused.md").read_text()
    assert set(re.findall(r"fused\.\w+", source)) == set(
        re.findall(r"### `(fused\.\w+)", reference)
    )
    for spelled in (
        "axis 1",
        r"beta %\w+ eps 5.0.*xf16>",
        "scale 2.0.* window 1",
        "scale %",
        r"low \[3\] groups 3 flip \[0\]",
        r"axes \[1\]",
        "scales .1.5.* rounding floor",
        "eps2 2.5",
    ):
        assert re.search(spelled, source)


MISTAKES = [
    (lambda x, w, **_: x + w.narrow(0, 0, 2), r"the shapes \[\?, 6\] and \[2\] do not broadcast"),
    (lambda x, i, **_: x + i, "one element type, found f32 and i32"),
    (lambda i, **_: i * 0.5, "expected an integer for i32"),
    (lambda u, **_: u + 256, "256 is out of range for u8"),
    (lambda i, **_: i / 2, "div: is not defined for i32"),
    (lambda i, **_: i.exp(), "'math.exp' op operand #0 must be floating-point"),
    (lambda x, **_: x.sum(2), "expected one of 2 axes, found 2"),
    (lambda x, **_: x.permute(0, 0), "axis 0 is given twice"),
    (lambda x, **_: x.permute(0), "expected a permutation of 2 axes"),
    (lambda w, **_: w.reshape(4, -1), "hold the source's 6 elements, found 4"),
    (lambda w, **_: w.narrow(0, 5, 2), "'view.narrow' op"),
    (lambda w, **_: w.window(0, 2, 0), "expected a positive size, stride"),
    (lambda w, **_: w.pad([1], []), "for each of 1 axes"),
    (lambda x, w, **_: ops.concat([x, w]), "expected a tensor of rank 2"),
    (lambda x, w, **_: x.gather(0, w.to("i32")), "expected a tensor of rank 2"),
    (lambda x, w, **_: x @ w.narrow(0, 0, 2), "'axis.contract' op"),
    (lambda x, **_: ops.attention(x, x), "expected 'value', found none"),
    (lambda x, **_: ops.attention(x, x, x), "fused.attention"),
    (lambda x, **_: ops.rms_norm(x, epsilon=1), "found 'epsilon' too many"),
    (lambda x, **_: ops.resize(x, sizes=[2]), "expected 'method', found none"),
    (lambda u, **_: ops.average_pool(u, window=[1]), "expected signed integers, found u8"),
    (lambda x, **_: x.to("f8"), "found 'f8'"),
    (lambda x, **_: x.apply("shuffle"), "shuffle: there is no such op"),
    (lambda x, **_: x + frit.Graph().scalar("s", "f32"), "a node of another graph"),
    (lambda x, w, **_: ops.scan(lambda a, s: [a.to("f16")], [x], [w]), "'axis.scan' op"),
    (lambda x, **_: ops.map(lambda a: a.to("f8"), x), "found 'f8'"),
    (lambda x, **_: ops.map(lambda a: x + a, x), "expected an element of a tensor"),
    (lambda x, w, **_: ops.vjp(lambda a: a * a, [x], [w]), "expected a seed of type"),
    (lambda x, **_: ops.jvp(lambda a: a * a, [x], [x, x]), "expected 1 seeds, found 2"),
    (lambda x, i, **_: ops.vjp(lambda a: a.to("f32"), [i], [x]), "expected floats in argument"),
    (lambda x, **_: x.check(x, "no"), "'pw.check' op operand #1 must be 1-bit"),
    (lambda x, **_: x.graph.set_layout(-x), "expected an input of the graph"),
    (lambda x, **_: x.graph.input("y", "f32", [2], strides=[-1]), "nothing negative in 'strides'"),
]


@pytest.mark.parametrize(("mistake", "message"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_names_its_line_and_leaves_the_graph_whole(mistake, message):
    graph = frit.Graph()
    nodes = declare(graph)
    place = f"{re.escape(__file__)}:{mistake.__code__.co_firstlineno}:"
    with pytest.raises(frit.CompileError, match=f"{place}.*{message}"):
        mistake(**nodes)
    run_tool("frit-opt", source=graph.source(nodes["x"] + 1))


def test_no_list_of_operands_aborts():
    """Every op, on operands drawn at random, adds valid IR or is refused."""
    page = (ROOT / "docs/builder.md").read_text()
    rows = re.findall(r"^\| (`.*?) \|(.*)$", page.partition("## Ops")[2], re.M)
    random = np.random.default_rng(0)
    graph = frit.Graph()
    nodes = [*declare(graph).values(), graph.scalar("n", "index"), graph.full([], 1, "i32")]
    values = [*nodes, 0, 1, -1, 2, 2**48, -(2**63), 0.5, "f32", "index", "max", [], [0, 1], [1, 0]]
    added = 0
    for names, takes in rows:
        keys = re.findall(r"`(\w+)`", takes)
        for op in re.findall(r"`([\w.]+)`", names) * 60:
            operands = [nodes[k] for k in random.integers(len(nodes), size=random.integers(4))]
            options = {
                key: values[random.integers(len(values))] for key in keys if random.random() < 0.6
            }
            try:
                graph.apply(op, *operands, **options)
                added += 1
                if op in ("map", "scan", "vjp", "jvp"):
                    graph.apply("yield", *operands)
            except frit.CompileError:
                pass
    assert added > 100


def test_a_node_of_a_scans_step_ends_with_it():
    graph = frit.Graph()
    x, w = list(declare(graph).values())[:2]
    escaped = []
    ops.scan(lambda a, s: [escaped.append(a) or s + a], [x], [w])
    with pytest.raises(frit.CompileError, match="finished step"):
        escaped[0] + 1


def test_a_body_that_gives_no_node_is_dropped():
    graph = frit.Graph()
    x = declare(graph)["x"]
    with pytest.raises(frit.ArgumentError, match="found NoneType"):
        ops.map(lambda a: None, x)
    assert "pw.map" not in graph.source(x)


def test_a_size_outlasts_the_body_that_asks_for_it():
    graph = frit.Graph()
    x, sizes = declare(graph)["x"], []
    y = ops.map(lambda a: sizes.append(x.shape[0] * 3) or a * sizes[0], x)
    found = graph.compile(y.reshape(sizes[0], 2))(**ARRAYS)
    np.testing.assert_array_equal(found, ARRAYS["x"].reshape(15, 2) * 15)


def test_layouts_are_declared_and_can_be_changed():
    graph = frit.Graph("turn")
    x = graph.input("x", "f32", [5, 6], strides=[None, 2], align=4)
    y = graph.output(-x, "y", strides=[1, 5])
    wide = np.repeat(ARRAYS["x"], 2, 1)
    turn = graph.compile(y)["turn"]
    assert turn.results[0].name == "y" and turn(wide[:, ::2]).strides == (4, 20)
    np.testing.assert_array_equal(turn(wide[:, ::2]), -ARRAYS["x"])
    graph.set_layout(x, donated=True)
    own = ARRAYS["x"].copy()
    assert graph.compile(-x)(own) is own
    np.testing.assert_array_equal(own, -ARRAYS["x"])


def test_hints_are_printed_and_verified():
    graph = frit.Graph()
    x = graph.input("x", "f32", [None, 6], hints=[4096])
    assert "frit.hints = array<i64: 4096>" in graph.source(x)
    np.testing.assert_array_equal(graph.compile(-x)(ARRAYS["x"]), -ARRAYS["x"])
    graph.input("y", "f32", [None, None], hints=[3])
    line = sys._getframe().f_lineno - 1
    with pytest.raises(frit.CompileError, match=f":{line}:.*for each run-time extent"):
        graph.source(x)


def test_a_failed_check_has_the_graphs_location():
    graph = frit.Graph()
    x, i = graph.input("x", "f32", [3]), graph.input("i", "i32", [1])
    graph.location = "first_layer"
    positive = x.check(x > 0, "expected positive numbers")
    graph.location = ("model.onnx", 7)
    discarded = ops.where(i < 3, x.apply("gather", axes=0, indices=i, strict=True), 0)
    module, ones = graph.compile(positive, discarded), np.ones(3, np.float32)
    np.testing.assert_array_equal(module(ones, np.int32([2]))[0], ones)
    with pytest.raises(frit.CheckError, match=r"first_layer.*expected positive numbers"):
        module(-ones, np.int32([2]))
    with pytest.raises(frit.IndexRangeError, match=r"model\.onnx:7"):
        module(ones, np.int32([3]))


def test_a_report_gives_the_label_of_a_fused_op():
    graph = frit.Graph()
    graph.location = "head"
    (kernel,) = graph.compile(graph.input("x", "f32", [3, 8]).softmax()).kernels
    assert kernel.ops == ("fused.softmax at head",)


def test_jit_compiles_once_for_each_kind_of_call():
    traces = []

    @frit.jit(dynamic={"x": [0]})
    def block(x, weights, scale, axis=1):
        traces.append(axis)
        return (x @ weights[0] * scale.exp() + weights[1]).max(axis)

    x, w = ARRAYS["x"], ARRAYS["w"]
    square = np.outer(w, w)
    for rows, scale, axis in [(x, 0.5, 1), (x[:3], 2.0, 1), (x, 0.5, 0), (x[::2], 0.5, 1)]:
        expected = (rows @ square * np.exp(scale) + w).max(axis)
        np.testing.assert_allclose(block(rows, [square, w], scale, axis=axis), expected, rtol=1e-5)
    assert traces == [1, 0, 1]


class Affine(NamedTuple):
    scale: Any
    shift: Any


def test_jit_takes_the_tensors_of_a_named_tuple_as_inputs():
    traces = []

    @frit.jit
    def apply(x, layer, fixed):
        traces.append(fixed)
        return x * layer.scale + layer.shift * fixed.shift

    x, w = ARRAYS["x"], ARRAYS["w"]
    for layer in Affine(w, 1.0), Affine(-w, 2.0):
        expected = x * layer.scale + layer.shift * 0.5
        np.testing.assert_array_equal(apply(x, layer, Affine(None, 0.5)), expected)
    assert traces == [Affine(None, 0.5)]


def test_a_jitted_function_joins_the_trace_that_calls_it():
    double = frit.jit(lambda xs: xs[0] + xs[1])
    outer, x = frit.jit(lambda x: double([x, x]).abs()), ARRAYS["x"]
    np.testing.assert_array_equal(outer(x), abs(x + x))
    assert len(outer.compile(x).kernels) == 1


@pytest.mark.parametrize(
    ("dynamic", "argument", "message"),
    [
        ([0], 1, "expected True or .* as `dynamic`"),
        ({"x": 0}, 1, "x: expected a list of axes"),
        (False, Affine({}, 1), "x: expected a tensor or a hashable value"),
    ],
)
def test_jit_names_what_it_cannot_take(dynamic, argument, message):
    with pytest.raises(frit.ArgumentError, match=message):
        frit.jit(lambda x: x, dynamic=dynamic)(argument)


def test_jit_takes_a_cuda_tensor_at_any_offset(cuda):
    import torch

    double, x = frit.jit(lambda x: x + x), torch.arange(20.0, device=cuda)
    for start in range(5):
        assert double(x[start:][:16]).equal(x[start:][:16] * 2)


def test_jit_runs_where_its_tensors_are_and_reports_their_lines(target):
    softplus = frit.jit(lambda x: [(x.exp() + 1).log()])
    line = sys._getframe().f_lineno - 1
    x = frit.Tensor(ARRAYS["x"], re.match(r"\w+", target)[0])
    (y,) = softplus(x)
    np.testing.assert_allclose(y.numpy(), np.log1p(np.exp(ARRAYS["x"])), rtol=1e-5)
    module = softplus.compile(x)
    assert module.backend == x.device.backend
    assert f"test_builder.py:{line}:" in module.kernels[0].ops[0]


@pytest.mark.parametrize("bits", [[0], [0, 1], [1, 0, 1], [0, 1, 1] * 50])
def test_a_constant_of_booleans_keeps_them(bits):
    graph, mask = frit.Graph(), np.array(bits, bool)
    np.testing.assert_array_equal(graph.compile(graph.constant(mask))(), mask)
