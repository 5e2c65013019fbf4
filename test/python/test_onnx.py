"""frit.onnx: run-time sizes, control flow, files and errors."""

import itertools
import subprocess
import sys

import numpy as np
import onnx
import pytest
import torch

import frit.onnx
from frit.onnx.__main__ import main
from harness import run_tool
from onnx_cases import assert_close, compare, floats, open_session, parse

LINEAR = "net (float[batch, 8] x) => (float[batch, 5] y) { t = MatMul(x, w) y = Relu(t) }"


def make_linear():
    model = parse(LINEAR)
    model.graph.initializer.append(onnx.numpy_helper.from_array(floats(8, 5), "w"))
    return model


def count_programs(model):
    steps = [step for tree in model._trees.values() for step in tree.values()]
    return sum(hasattr(step, "run") for step in steps)


# Sizes.


def test_arithmetic_on_shapes_takes_no_kernel(target):
    model = parse("""
        net (float[b, n, 12] x) => (float[b, 3, n, 4] y)
        <int64[1] zero = {0}, int64[1] two = {2}, int64[2] heads = {3, -1}, int64 rest = {-1},
         int64 one = {1}> {
            shape = Shape(x)
            outer = Slice(shape, zero, two)
            wanted = Concat<axis = 0>(outer, heads)
            split = Reshape(x, wanted)
            moved = Transpose<perm = [0, 2, 1, 3]>(split)
            sizes = Shape(moved)
            is_free = Equal(sizes, rest)
            same = Where(is_free, one, sizes)
            y = Expand(moved, same)
        }""")
    feeds = [dict(x=floats(b, n, 12)) for b, n in [(2, 5), (1, 1), (3, 70)]]
    module = compare(model, *feeds, target=target).compile()
    assert module["main"].results[0].shape == (None, 3, None, 4)
    assert {kernel.ops for kernel in module.kernels} == {("split", "moved", "y")}


def test_a_size_modulo_a_negative_number():
    model = parse("""
        net (float[n] x) => (int64[1] y) <int64[1] by = {-3}> { n = Shape(x) y = Mod(n, by) }""")
    assert count_programs(compare(model, *(dict(x=floats(n)) for n in (3, 4, 5)))) == 0


def test_slices_of_a_run_time_extent():
    bounds, steps = [-(2**63), -9, -2, 0, 3, 2**63 - 2], [1, 2, -1, -3]
    cuts = list(itertools.product(bounds, bounds, steps))[::5]
    model = parse("net (float[n] x) => (float[?] y) { y = Identity(x) }")
    for i, cut in enumerate(cuts):
        start, end, step = (f"{name}{i}" for name in "abc")
        for name, value in zip((start, end, step), cut, strict=True):
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.int64([value]), name))
        model.graph.node.append(
            onnx.helper.make_node("Slice", ["x", start, end, "", step], [f"y{i}"])
        )
        model.graph.output.append(onnx.ValueInfoProto(name=f"y{i}"))
    compiled = compare(model, *(dict(x=floats(n)) for n in (1, 2, 5, 12)))
    assert count_programs(compiled) == 0


@pytest.mark.parametrize(
    "nodes",
    [
        "y = Add(a, b)",
        "s = Shape(b) y = Expand(a, s)",
        "t = Add(a, b) s = Shape(t) y = ConstantOfShape(s)",
    ],
)
def test_a_run_time_extent_of_1_broadcasts(nodes):
    model = parse(f"net (float[m] a, float[n] b) => (float[?] y) {{ {nodes} }}")
    for m, n in (1, 4), (4, 1):
        with pytest.warns(frit.CompileWarning, match="exact shapes"):
            compiled = compare(model, dict(a=floats(m), b=floats(n)))
    with pytest.raises(frit.ArgumentError, match="shapes do not fit"):
        compiled(floats(2), floats(3))


@pytest.mark.parametrize(("start", "end"), [(0, 1), (2, 3), (-1, 2**63 - 1), (-2, -1)])
@pytest.mark.parametrize("nodes", ["y = Sub(x, one)", "s = Shape(x) y = Expand(one, s)"])
def test_a_slice_of_one_row_broadcasts_in_one_program(start, end, nodes):
    model = parse(f"""
        net (float[n, 2] x) => (float[?, 2] y) <int64[1] a = {{{start}}}, int64[1] b = {{{end}}}> {{
            one = Slice(x, a, b)
            {nodes}
        }}""")
    compiled = compare(model, *(dict(x=floats(n, 2)) for n in (3, 5)))
    assert count_programs(compiled) == 0
    with pytest.warns(frit.CompileWarning, match="exact shapes"):
        assert compiled(floats(0, 2)).shape == (0, 2)


@pytest.mark.parametrize("coordinates", ["asymmetric", "tf_half_pixel_for_nn"])
def test_a_resize_by_any_scale_is_one_program(coordinates):
    text = f"""net (float[h, w] x) => (y) <float[0] roi = {{}}, float[2] by = {{0.7, 1.3}}> {{
        y = Resize<coordinate_transformation_mode = "{coordinates}">(x, roi, by)
    }}"""
    # In f32, 10 * 0.7 rounds up to 7, but 90 * 1.3 is below 117.
    feeds = [dict(x=floats(h, w)) for h, w in [(10, 90), (11, 80)]]
    assert count_programs(compare(parse(text, 11), *feeds)) == 0


def test_dimensions_of_one_name_may_differ():
    model = parse("net (float[n] a, float[n] b) => (int64[1] y) { y = Shape(b) }")
    with pytest.warns(frit.CompileWarning):
        compare(model, dict(a=floats(2), b=floats(3)))


def test_sizes_from_data_share_a_program():
    model = parse("""
        net (float[n] x) => (int64[1, ?] at, float[?] ramp) <float zero = {0}, float one = {1}> {
            is_positive = Greater(x, zero)
            at = NonZero(is_positive)
            top = ReduceMax<keepdims = 0>(x)
            ramp = Range(zero, top, one)
        }""")
    compiled = compare(model, *(dict(x=floats(n) * 9) for n in (20, 31, 50)))
    assert count_programs(compiled) == 1
    compare(model, dict(x=-np.ones(3, np.float32)), dict(x=np.float32([1, 0])))
    with pytest.raises(frit.CompileError, match=r"not one program: node 'at' \(NonZero\)"):
        compiled.source()


def test_a_shape_from_an_input_is_compiled_for_each_value():
    model = parse("net (float[6] x, int64[2] shape) => (float[?, ?] y) { y = Reshape(x, shape) }")
    feeds = [dict(x=floats(6), shape=np.int64(each)) for each in ([2, 3], [-1, 2], [2, 3])]
    assert count_programs(compare(model, *feeds)) == 2


def test_sizes_fixes_a_dimension():
    model = frit.onnx.compile(make_linear(), sizes=dict(batch=3))
    assert model.compile()["main"].arguments[0].shape == (3, 8)
    with pytest.raises(frit.ArgumentError, match=r"names 'bach', but the inputs have \['batch'\]"):
        frit.onnx.compile(make_linear(), sizes=dict(bach=3))


# Control flow and functions.


def test_a_branch_on_data_is_one_program(target):
    model = parse("""
        net (float[n] x) => (float[n] y) <float zero = {0}> {
            total = ReduceSum<keepdims = 0>(x)
            holds = Greater(total, zero)
            y = If(holds) <then_branch = a () => (float[n] r) { r = Exp(x) },
                           else_branch = b () => (float[n] s) { s = Mul(x, total) }>
        }""")
    x = abs(floats(7))
    assert "scf.if" in compare(model, dict(x=x), dict(x=-x), target=target).source()


def test_branches_of_different_ranks():
    model = parse("""
        net (float[m, n] x) => (y) <int64 one = {1}, int64[1] last = {1}> {
            shape = Shape(x)
            n = Gather(shape, one)
            holds = Equal(n, one)
            y = If(holds) <then_branch = a () => (r) { r = Squeeze(x, last) },
                           else_branch = b () => (s) { s = Identity(x) }>
        }""")
    assert count_programs(compare(model, *(dict(x=floats(3, n)) for n in (1, 4, 5)))) == 2


LOOP = """
    net (float[n] x, int64 most) => ({outputs})
    <bool go = {{1}}, float limit = {{100}}, float two = {{2}}, int64[1] first = {{0}}> {{
        {results} = Loop(most, go, x) <body = step (int64 i, bool c, float[?] old)
                                               => (bool more, float[?] new{gathered}) {{
            {nodes}
            top = ReduceMax<keepdims = 0>(new)
            more = Less(top, limit)
        }}>
    }}"""


@pytest.mark.parametrize(
    ("nodes", "gathers", "is_one_program"),
    [
        ("new = Mul(old, two)", False, True),
        ("new = Mul(old, two)", True, False),
        ("twice = Mul(old, two) new = Concat<axis = 0>(x, twice)", False, False),
        (
            "end = Unsqueeze(i, first) s = Slice(old, first, end) "
            "t = ReduceSum(s) new = Add(old, t)",
            True,
            False,
        ),
    ],
)
def test_loops_that_end_on_data(nodes, gathers, is_one_program):
    more = dict(outputs="y, all", results="y, all", gathered=", float top")
    text = LOOP.format(
        nodes=nodes, **more if gathers else dict(outputs="y", results="y", gathered="")
    )
    feeds = [dict(x=abs(floats(4)) + 1, most=np.array(most)) for most in (2, 4, 50)]
    assert (count_programs(compare(parse(text), *feeds)) == 0) == is_one_program


@pytest.mark.parametrize("operands", ['most, "", x', '"", "", x'])
def test_the_body_may_end_a_loop_that_has_no_condition(operands):
    text = LOOP.format(nodes="new = Mul(old, two)", outputs="y", results="y", gathered="")
    feeds = [dict(x=abs(floats(4)) + 1, most=np.array(most)) for most in (2, 50)]
    compare(parse(text.replace("most, go, x", operands)), *feeds)


def test_a_loop_over_a_run_time_extent_is_a_scan():
    model = parse("""
        net (float[n, 3] x, float[3] h) => (float[3] last, float[n, 3] all)
        <int64 zero = {0}, bool go = {1}> {
            shape = Shape(x)
            n = Gather(shape, zero)
            last, all = Loop(n, go, h) <body = step (int64 i, bool c, float[3] old)
                                                => (bool more, float[3] new, float[3] row) {
                row = Gather(x, i)
                sum = Add(old, row)
                new = Tanh(sum)
                more = Identity(c)
            }>
        }""")
    compiled = compare(model, *(dict(x=floats(n, 3), h=floats(3)) for n in (1, 6)))
    assert "axis.scan" in compiled.source()


@pytest.mark.parametrize("rows", [2, 0])
def test_a_loop_of_no_trips_has_no_faults(rows):
    model = parse(f"""
        net (float[{rows}, 3] x, float[3] h, int64 at, int64 most) => (last, all) {{
            last, all = Loop(most, "", h) <body = step (int64 i, bool c, float[3] old)
                                                 => (bool more, float[3] new, float[3] row) {{
                row = Gather(x, at)
                new = Add(old, row)
                more = Identity(c)
            }}>
        }}""")
    feed = dict(x=floats(rows, 3), h=floats(3), at=np.array(9), most=np.array(0))
    compiled = compare(model, feed)
    with pytest.raises(frit.IndexRangeError if rows else frit.CompileError, match="row"):
        compiled.run(feed | dict(most=np.array(2)))


@pytest.mark.parametrize("rows", [2, 0])
def test_a_scan_of_no_steps_has_no_faults(rows):
    model = parse(f"""
        net (float[{rows}, 3] x, float[3] h, int64 at, float[n] steps) => (last, all) {{
            last, all = Scan(h, steps) <num_scan_inputs = 1, body = step (float[3] old, float s)
                                                        => (float[3] new, float[3] row) {{
                row = Gather(x, at)
                new = Add(old, row)
            }}>
        }}""")
    h = floats(3)
    last, gathered = frit.onnx.compile(model)(floats(rows, 3), h, np.array(9), floats(0))
    assert (last.tolist(), gathered.shape) == (h.tolist(), (0, 3))


def test_a_branch_that_makes_no_sense_fails_only_the_calls_that_take_it():
    model = parse("""
        net (float[0] x, int64 at, bool holds) => (y) {
            y = If(holds) <then_branch = a () => (r) { r = Gather(x, at) },
                           else_branch = b () => (s) { s = Cast<to = 1>(at) }>
        }""")
    compiled = compare(model, dict(x=floats(0), at=np.array(1), holds=np.array(False)))
    for attempt in compiled.source, lambda: compiled(floats(0), np.array(1), np.array(True)):
        with pytest.raises(frit.CompileError, match=r"node 'r' \(Gather\): .* not to be empty"):
            attempt()


def test_functions_pass_attributes_on():
    model = parse("""
        net (float[n] x) => (float[n] y, float[n] z) {
            y = local.Twice<slope = 0.5>(x)
            z = local.Twice(x)
        }
        <domain: "local", opset_import: ["" : 21, "local" : 1]>
        Twice <slope: float = 0.25> (a) => (c) {
            b = local.Leak<by: float = @slope>(a)
            c = local.Leak(b)
        }
        <domain: "local", opset_import: ["" : 21]>
        Leak <by> (a) => (b) { b = LeakyRelu<alpha: float = @by>(a) }""")
    y, z = frit.onnx.compile(model)(np.float32([-100, 3]))
    np.testing.assert_allclose([y, z], [[-0.5, 3], [-0.25, 3]], rtol=1e-6)


# Calls.


def test_tensors_of_any_kind_and_layout(target):
    proto, x = make_linear(), floats(8, 3).T
    model, (expected,) = frit.onnx.compile(proto, target), open_session(proto).run(None, dict(x=x))
    assert_close(model(x), expected)
    assert_close(model(x=torch.from_numpy(x)).numpy(), expected)
    assert_close(frit.onnx.Backend.run_model(proto, [x])["y"], expected)


@pytest.mark.parametrize("spec", ["{},max_buffers=8", "cuda:sm_80;{}"])
def test_the_weights_go_where_the_module_runs(target, spec):
    compare(make_linear(), dict(x=floats(3, 8)), target=spec.format(target))


def test_a_cuda_tensor_at_any_offset(cuda):
    model, x = frit.onnx.compile(make_linear(), cuda), torch.randn(25, device=cuda)[1:].view(3, 8)
    assert_close(model(x).cpu().numpy(), model(x.cpu().numpy()))


def test_an_output_may_be_an_input_a_weight_or_another_output():
    model = parse("net (float[2] x) => (x, w, y, y) <float[2] w = {1, 2}> { y = Add(x, w) }")
    x = np.float32([5, 7])
    outputs = frit.onnx.compile(model)(x)
    np.testing.assert_array_equal(outputs, [[5, 7], [1, 2], [6, 9], [6, 9]])
    assert not np.shares_memory(outputs[0], x)


def test_run_node():
    node = onnx.helper.make_node("Sub", ["a", "b"], ["c"])
    assert frit.onnx.Backend.run_node(node, [np.int32([5]), np.int32([3])]).c == [2]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, "the input 'x' is missing"),
        (dict(x=floats(1, 8), z=0), "there is no input 'z'"),
        (dict(x=floats(2, 7)), r"x: expected float32\[batch, 8\], found float32\[2, 7\]"),
        (dict(x=np.zeros((2, 8))), r"found float64\[2, 8\]"),
        (dict(x=[1.0]), "x: expected a tensor, found list"),
    ],
)
def test_a_call_that_does_not_fit(inputs, message):
    with pytest.raises(frit.ArgumentError, match=message):
        frit.onnx.compile(make_linear())(**inputs)


def test_faults_in_data():
    model = frit.onnx.compile(
        parse("net (int64[3] x, int64[1] i) => (y) { t = Gather(x, i) y = Div(x, t) }")
    )
    with pytest.raises(frit.IndexRangeError):
        model(np.int64([1, 2, 3]), np.int64([-4]))
    with pytest.raises(frit.CheckError, match="divided by zero"):
        model(np.int64([1, 0, 3]), np.int64([1]))


# Refusals.


def test_all_that_is_missing_is_named_at_once():
    model = parse("""
        net (string[2] text, bool c, float[2] x) => (float[2] y) {
            ["split"] parts, n = StringSplit(text)
            y = If(c) <then_branch = a () => (r) { ["inner"] r = local.Own(x) },
                       else_branch = b () => (s) { ["wide"] s = Cast<to = 14>(x) }>
        }""")
    with pytest.raises(frit.onnx.UnsupportedError) as refusal:
        frit.onnx.compile(model)
    assert str(refusal.value).splitlines()[1:] == [
        "  the type STRING: value 'text'",
        "  the op StringSplit: node 'split'",
        "  the op local.Own: node 'inner'",
        "  the type COMPLEX64: node 'wide'",
    ]
    assert not frit.onnx.Backend.is_compatible(model)


@pytest.mark.parametrize(
    ("nodes", "opset", "message"),
    [
        ("y = Relu(x)", 99, r"opset 99 of ai.onnx \(Frit has 1 to 29\): node 'y'"),
        ("y = Relu<leak = 1>(x)", 21, r"node 'y' \(Relu\): the attribute leak = 1"),
        ("y = Conv<leak = 1>(x, x)", 21, r"node 'y' \(Conv\): the attribute leak = 1"),
        ("y = Relu(z)", 21, r"node 'y' \(Relu\): nothing before it defines 'z'"),
        ("z = Relu(x)", 21, "nothing defines the output 'y'"),
        ("y = Add(x)", 21, r"node 'y' \(Add\): it cannot take 1 inputs"),
        ("y = Softmax<axis = 2>(x)", 21, r"node 'y' \(Softmax\): expected one of 2 axes, found 2"),
        ("y = Flatten<axis = 3>(x)", 21, r"node 'y' \(Flatten\): expected"),
        ("y = MatMul(x, x)", 21, r"node 'y' \(MatMul\): .* found 3 and 2"),
    ],
)
def test_a_bad_node_is_named(nodes, opset, message):
    with pytest.raises(frit.CompileError, match=message):
        frit.onnx.compile(parse(f"net (float[2, 3] x) => (y) {{ {nodes} }}", opset))


def test_a_recursive_function_is_refused():
    model = parse("""net (float[2] x) => (y) { y = local.F(x) }
        <domain: "local", opset_import: ["local" : 1]> F (a) => (b) { b = local.F(a) }""")
    with pytest.raises(frit.CompileError, match="nest more than"):
        frit.onnx.compile(model)


def test_without_onnx_the_import_says_what_to_install():
    code = "import sys; sys.modules['onnx'] = None; import frit; import frit.onnx"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "pip install 'frit[onnx]'" in run.stderr


# Files.


def test_a_file_that_is_cut_short_is_refused():
    model = make_linear()
    del model.opset_import[1:]
    data = model.SerializeToString()
    for length in range(len(data)):
        with pytest.raises(frit.CompileError, match="cut short"):
            frit.onnx.compile(data[:length])


def test_a_damaged_file_is_refused_or_compiles():
    data, refused = make_linear().SerializeToString(), 0
    for position, bits in itertools.product(range(len(data)), (0x01, 0x80)):
        damaged = bytearray(data)
        damaged[position] ^= bits
        try:
            frit.onnx.compile(bytes(damaged))
        except frit.CompileError:
            refused += 1
    assert refused > 100


def make_sparse(places):
    model = parse("net (float[2, 3] x) => (y) { y = Add(x, w) }")
    values, places = np.float32([5, 7]), np.int64(places)
    parts = onnx.numpy_helper.from_array(values, "w"), onnx.numpy_helper.from_array(places)
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [2, 3]))
    return model


@pytest.mark.parametrize("places", [[1, 5], [[0, 1], [1, 2]]])
def test_a_sparse_weight(places):
    compare(make_sparse(places), dict(x=floats(2, 3)))


@pytest.mark.parametrize("places", [[-1, 2], [1, 6], [1], [[0, 1], [2, 0]], [[0], [1]]])
def test_a_damaged_sparse_weight(places):
    with pytest.raises(frit.CompileError, match="the tensor 'w' is damaged"):
        frit.onnx.compile(make_sparse(places))


@pytest.fixture
def external(tmp_path):
    """The path of a model whose weight is in another file."""
    path = tmp_path / "a b é" / "net.onnx"
    path.parent.mkdir()
    onnx.save(make_linear(), path, save_as_external_data=True, location="w.bin", size_threshold=0)
    return path


def test_external_data(external, tmp_path):
    x = floats(2, 8)
    expected = compare(str(external), dict(x=x))(x)
    # As a download cache lays them out.
    (tmp_path / "links").mkdir()
    for each in external.parent.iterdir():
        (tmp_path / "links" / each.name).symlink_to(each)
    np.testing.assert_array_equal(frit.onnx.compile(tmp_path / "links/net.onnx")(x), expected)
    with pytest.raises(frit.CompileError, match=r"'w' is stored in 'w.bin': pass the model's path"):
        frit.onnx.compile(external.read_bytes())


@pytest.mark.parametrize(
    ("location", "message"),
    [
        ("../other.bin", "outside the model's folder"),
        ("{}/other.bin", "outside the model's folder"),
        ("link.bin", "outside the model's folder"),
        ("up/other.bin", "outside the model's folder"),
        ("none.bin", "no such file"),
        ("loop.bin", "no such file"),
        pytest.param("w" * 300, "no such file", id="long"),
        ("short.bin", "160 bytes from 0 on, but the file has only 100"),
    ],
)
def test_external_data_comes_only_from_beside_the_model(external, tmp_path, location, message):
    (tmp_path / "other.bin").write_bytes(bytes(160))
    external.with_name("link.bin").symlink_to(tmp_path / "other.bin")
    external.with_name("up").symlink_to(tmp_path)
    external.with_name("loop.bin").symlink_to("loop.bin")
    external.with_name("short.bin").write_bytes(bytes(100))
    model = onnx.load(external, load_external_data=False)
    model.graph.initializer[0].external_data[0].value = location.format(tmp_path)
    external.write_bytes(model.SerializeToString())
    with pytest.raises(frit.CompileError, match=message):
        frit.onnx.compile(external)


def test_the_command_writes_two_files_that_frit_run_takes(external, tmp_path):
    module, x = tmp_path / "out.frit", floats(3, 8)
    subprocess.run([sys.executable, "-m", "frit.onnx", external, "-o", module], check=True)
    np.save(tmp_path / "x.npy", x)
    inputs = [f"--input={tmp_path}/out.safetensors", f"--input=x={tmp_path}/x.npy"]
    run_tool("frit-run", module, *inputs, f"--output={tmp_path}/y.npy")
    assert_close(np.load(tmp_path / "y.npy"), open_session(str(external)).run(None, dict(x=x))[0])


def test_the_command_writes_mlir(external, tmp_path, capsys):
    main([str(external), "--emit=mlir", "--size=batch=2"])
    main([str(external), "-o", str(tmp_path / "net.mlir"), "--size=batch=2"])
    text = capsys.readouterr().out
    assert text == (tmp_path / "net.mlir").read_text()
    assert repr(frit.compile(text)["main"]).startswith("main(x: float32[2, 8], w: float32[8, 5])")


def test_the_command_reports_errors_and_harms_no_file(external, tmp_path):
    with pytest.raises(SystemExit, match=r"error: .*No such file.*none.onnx"):
        main([str(tmp_path / "none.onnx")])
    weights = external.with_name("w.bin").rename(external.with_suffix(".safetensors"))
    model, data = onnx.load(external, load_external_data=False), weights.read_bytes()
    model.graph.initializer[0].external_data[0].value = weights.name
    external.write_bytes(model.SerializeToString())
    for arguments in [], ["-o", str(external)]:
        with pytest.raises(SystemExit, match="would replace"):
            main([str(external), *arguments])
    assert weights.read_bytes() == data
    with pytest.raises(SystemExit, match="2"):
        main([str(external), "-o", "-"])
