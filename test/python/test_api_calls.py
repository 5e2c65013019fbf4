"""Calling compiled functions on the tensors of NumPy, PyTorch, Frit and others."""

import functools
import gc
import re

import ml_dtypes
import numpy as np
import pytest
import torch

import frit


@functools.cache
def flip(target, shape="?x4", element="f32", argument="", result=""):
    """Reverses axis 0 of `x`. The last two are attributes."""
    tensor = f"tensor<{shape}x{element}>"
    argument, result = (f", {each}" if each else "" for each in (argument, result))
    return frit.compile(
        f"""func.func @f(%x: {tensor} {{frit.name = "x"{argument}}})
                -> ({tensor} {{frit.name = "y"{result}}}) {{
              %y = view.flip %x axes [0] : {tensor}
              return %y : {tensor}
            }}""",
        target,
    )


@functools.cache
def sum_and_difference(target):
    return frit.compile(
        """func.func @f(%a: tensor<?xf32> {frit.name = "a"}, %b: tensor<?xf32> {frit.name = "b"})
               -> (tensor<?xf32>, tensor<?xf32>) {
             %s, %d = pw.map (%x = %a, %y = %b) : (tensor<?xf32>, tensor<?xf32>)
                 -> (tensor<?xf32>, tensor<?xf32>) {
               %0 = arith.addf %x, %y : f32
               %1 = arith.subf %x, %y : f32
               pw.yield %0, %1 : f32, f32
             }
             return %s, %d : tensor<?xf32>, tensor<?xf32>
           }""",
        target,
    )


@functools.cache
def fill(element, attributes=""):
    return frit.compile(
        f"""func.func @f(%s: {element} {attributes}) -> (tensor<2x{element}> {attributes}) {{
              %y = pw.map () : () -> tensor<2x{element}> {{ pw.yield %s : {element} }}
              return %y : tensor<2x{element}>
            }}"""
    )


def matrix(rows=3):
    return np.arange(4 * rows, dtype=np.float32).reshape(rows, 4)


def refused(message):
    return pytest.raises(frit.ArgumentError, match=re.escape(message))


class Foreign:
    """The tensor of a library that Frit has never heard of."""

    def __init__(self, array):
        self.array = array

    def __dlpack__(self, **options):
        return self.array.__dlpack__(**options)

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


@pytest.mark.parametrize("rows", [0, 1, 3, 5000])
def test_results_are_of_the_callers_kind(target, rows):
    x, f = matrix(rows), flip(target)
    for argument in x, torch.from_numpy(x), frit.Tensor(x, target):
        y = f(argument)
        assert type(y) is type(argument)
        np.testing.assert_array_equal(np.asarray(y), x[::-1], strict=True)


@pytest.mark.parametrize(
    ("element", "dtype"),
    [
        ("bf16", "bfloat16"),
        ("f16", "float16"),
        ("f64", "float64"),
        ("i1", "bool"),
        ("i8", "int8"),
        ("i8", "uint8"),
        ("i64", "int64"),
    ],
)
def test_element_types(target, element, dtype):
    sign = "frit.unsigned" if dtype.startswith("u") else ""
    f = flip(target, "3x4", element, sign, sign)
    x = (matrix() % 5).astype(getattr(ml_dtypes, dtype, dtype))
    np.testing.assert_array_equal(f(x), x[::-1], strict=True)
    t = torch.from_numpy(matrix() % 5).to(getattr(torch, dtype))
    torch.testing.assert_close(f(t), t.flip(0), rtol=0, atol=0)
    torch.testing.assert_close(f(frit.Tensor(t, target)).torch(), t.flip(0), rtol=0, atol=0)


def test_a_foreign_tensor_gives_one_that_speaks_dlpack(target):
    y = flip(target)(Foreign(matrix()))
    assert y.device.backend == "cpu"
    np.testing.assert_array_equal(np.from_dlpack(y), matrix()[::-1])


def test_a_library_with_the_array_api_takes_its_results_over():
    class Standard(Foreign):
        def __array_namespace__(self):
            return self

        def from_dlpack(self, tensor):
            return Standard(np.from_dlpack(tensor))

    np.testing.assert_array_equal(flip("cpu")(Standard(matrix())).array, matrix()[::-1])


def test_an_exported_tensor_shares_its_memory_and_keeps_it():
    tensor = frit.Tensor(torch.ones(2, 3, dtype=torch.bfloat16).T)
    shared = torch.from_dlpack(tensor)
    shared[2, 1] = 5
    assert tensor.torch()[2, 1] == 5
    del tensor
    gc.collect()
    others = [frit.Tensor(torch.zeros(3, 2, dtype=torch.bfloat16)) for _ in range(50)]
    assert len(others) == 50
    assert (shared.dtype, shared.stride(), shared.sum()) == (torch.bfloat16, (1, 3), 10)


def test_tensors_stay_on_the_device_between_calls(target):
    f, tensor = flip(target), frit.Tensor(matrix(), target)
    for _ in range(3):
        tensor = f(tensor)
        assert tensor.device.backend == target
    np.testing.assert_array_equal(tensor.numpy(), matrix()[::-1])


def test_kinds_mix_and_the_first_decides(target):
    a, b = np.float32([5, 7]), np.float32([1, 2])
    total, difference = sum_and_difference(target)(torch.from_numpy(a), frit.Tensor(b, target))
    assert (total.tolist(), difference.tolist()) == ([6, 9], [4, 5])
    total, _ = sum_and_difference(target)(frit.Tensor(a, target), b)
    assert total.numpy().tolist() == [6, 9]


def test_out_is_written_and_returned(target):
    a, b, total = np.float32([5, 7]), np.float32([1, 2]), torch.zeros(2)
    first, second = sum_and_difference(target)(a, b, out=(total, None))
    assert first is total
    assert (total.tolist(), second.tolist()) == ([6, 9], [4, 5])
    with refused("f: expected `out` to hold one tensor for each of 2 results, found 1"):
        sum_and_difference(target)(a, b, out=total)


def test_an_unfit_out_is_refused_and_left_alone(target):
    x, f = matrix(), flip(target)
    with refused("f: result 'y': it is written, and overlaps argument 'x'"):
        f(x, out=x)
    with refused("f: result 'y': expected shape [3, 4], found [2, 4]"):
        f(x, out=matrix(2))
    frozen = matrix()
    frozen.flags.writeable = False
    for out in frozen, Foreign(frozen):
        with pytest.raises(frit.ArgumentError, match=r"result 'y': it is written, .* read-only"):
            f(x, out=out)
    np.testing.assert_array_equal(x, matrix())
    np.testing.assert_array_equal(f(frozen), x[::-1])


def test_arguments_may_be_named():
    a, b, f = np.float32([5]), np.float32([1]), sum_and_difference("cpu")
    assert f(b=b, a=a)[1] == f(a, b=b)[1] == 4
    with refused("f: argument 'b' is missing"):
        f(a)
    with refused("f: argument 'a' is given twice"):
        f(a, a=a)
    with refused("f: argument 'c' does not exist"):
        f(a, b, c=b)
    with refused("f: expected 2 arguments, found 3"):
        f(a, b, b)


@pytest.mark.parametrize(
    ("argument", "message"),
    [
        (matrix().astype(np.float64), "expected elements of type f32, found f64"),
        (matrix().astype(">f4"), "Frit has no elements of type >f4"),
        (matrix().astype(object), "Frit has no elements of type object"),
        (matrix().ravel(), "expected shape [?, 4], found [12]"),
        (matrix(4).T, "expected row-major strides [4, 1], found [1, 4]"),
        (matrix()[::-1], "found [-4, 1]"),
        (matrix().tolist(), "expected a tensor, found list"),
        (None, "expected a tensor, found NoneType"),
        (torch.ones(3, 4)._neg_view(), "the tensor is a lazy negation"),
        (torch.ones(3, 4, device="meta"), "meta"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_argument_is_named(target, argument, message):
    with pytest.raises(frit.ArgumentError, match=f"^f: argument 'x': .*{re.escape(message)}"):
        flip(target)(argument)


def test_sizes_that_must_agree_are_checked(target):
    with pytest.raises(frit.ArgumentError, match=r"found (2 and 3|3 and 2)"):
        sum_and_difference(target)(np.ones(2, np.float32), np.ones(3, np.float32))


def test_declared_layouts(target):
    f = flip(target, "3x4", "f32", "frit.layout = strided<[?, ?]>, frit.align = 4",
             "frit.layout = strided<[1, 5]>, frit.align = 256")  # fmt: skip
    x = np.arange(100, dtype=np.float32)[1:].reshape(9, 11).T[:3, :8:2]
    y = f(x)
    assert (y.strides, y.ctypes.data % 256) == ((4, 20), 0)
    np.testing.assert_array_equal(y, x[::-1])
    assert f(torch.from_numpy(x)).data_ptr() % 256 == 0

    memory = np.full(100, -1, np.float32)
    padded = memory[-memory.ctypes.data % 256 // 4 :][:20].reshape(4, 5)
    f(x, out=padded.T[:3])
    np.testing.assert_array_equal(padded.T[:3], x[::-1])
    assert (padded.T[3:] == -1).all()


def test_a_parameter_may_be_read_but_not_written():
    weight = torch.nn.Parameter(torch.from_numpy(matrix()))
    flip("cpu")(weight)[0].sum().backward()
    assert weight.grad[-1].eq(1).all() and weight.grad[:-1].eq(0).all()
    with refused("it is written, but the tensor requires a gradient"):
        flip("cpu")(matrix(), out=weight)


def test_scalars():
    assert fill("f32")(np.float64(0.1))[0] == np.float32(0.1)
    assert fill("f32")(10**30)[0] == np.float32(1e30)
    assert fill("bf16")(3).tolist() == [3, 3]
    assert fill("i1")(np.True_).tolist() == [True, True]
    assert fill("i8")(np.int64(-128)).tolist() == [-128, -128]
    assert fill("i64", "{frit.unsigned}")(2**64 - 1).tolist() == [2**64 - 1] * 2
    for f, value, message in [
        (fill("i8"), 128, "expected an i8 from -128 to 127, found 128"),
        (fill("i8"), 1.0, "expected an integer (i8), found the float 1"),
        (fill("i64", "{frit.unsigned}"), -1, "-1 does not fit uint64"),
        (fill("f32"), "1", "expected a number, found str"),
        (fill("f32"), np.str_("1"), "expected a number, found str_"),
        (fill("f32"), np.complex64(1j), "expected a number, found complex64"),
    ]:
        with refused(f"f: argument 'arg0': {message}"):
            f(value)


def test_constants_reach_the_device(target):
    f = frit.compile(
        """func.func @f() -> (tensor<3xi1>, tensor<3xf16>, tensor<2xi32>) {
             %a = arith.constant dense<[true, false, true]> : tensor<3xi1>
             %b = arith.constant dense<[1.5, 2.0, -3.0]> : tensor<3xf16>
             %c = arith.constant dense<7> : tensor<2xi32>
             return %a, %b, %c : tensor<3xi1>, tensor<3xf16>, tensor<2xi32>
           }""",
        target,
    )
    assert [each.tolist() for each in f()] == [[True, False, True], [1.5, 2, -3], [7, 7]]


def test_an_index_out_of_range_is_reported_once(target):
    f = frit.compile(
        """func.func @f(%x: tensor<3xf32>, %i: tensor<2xi32>) -> tensor<2xf32> {
             %y = view.gather %x[%i] axes [0] : (tensor<3xf32>, tensor<2xi32>) -> tensor<2xf32>
             return %y : tensor<2xf32>
           }""",
        target,
    )
    x, out = np.float32([1, 2, 3]), np.zeros(2, np.float32)
    with pytest.raises(frit.IndexRangeError, match="at <source>:2:19 has an index outside 0 to 2"):
        f(x, np.int32([0, 3]), out=out)
    assert out.tolist() == [1, 3]
    assert f(x, np.int32([2, 0])).tolist() == [3, 1]


def test_a_donated_argument_becomes_the_result(target):
    f = frit.compile(
        """func.func @f(%x: tensor<4xf32> {frit.donated}, %new: tensor<1xf32>, %at: index)
               -> tensor<4xf32> {
             %y = view.update %x with %new axis 0 start %at
                 : (tensor<4xf32>, tensor<1xf32>) -> tensor<4xf32>
             return %y : tensor<4xf32>
           }""",
        target,
    )
    x = np.zeros(4, np.float32)
    assert f(x, np.float32([5]), 2) is x
    assert x.tolist() == [0, 0, 5, 0]


def test_autograd_learns_what_a_call_has_written(target):
    double = frit.compile(
        """func.func @f(%x: tensor<4xf32> {frit.donated}) -> tensor<4xf32> {
             %y = pw.map (%a = %x) : (tensor<4xf32>) -> tensor<4xf32> {
               %b = arith.addf %a, %a : f32
               pw.yield %b : f32
             }
             return %y : tensor<4xf32>
           }""",
        target,
    )
    device = "cuda" if target.startswith("cuda") else "cpu"
    w, x = torch.ones(4, device=device, requires_grad=True), torch.ones(4, device=device)
    y = torch.ones(1, 4, device=device)
    for write in [lambda: double(x)] * 4 + [lambda: flip(target)(y, out=x[None])]:
        loss = (w * x).sum()
        write()
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()

    loss = (w * x).sum()
    double["f"].workspace_bytes(x)
    flip(target)(x[None])
    loss.backward()
    assert w.grad.tolist() == [1] * 4
    with torch.inference_mode():
        assert double(torch.ones(4, device=device)).tolist() == [2] * 4


def test_one_tensor_may_be_several_arguments(target):
    add = frit.jit(lambda a, b: a + b, target=target)
    x = torch.ones(3, device="cuda" if target.startswith("cuda") else "cpu")
    for other, total in [(x, 2), (x, 2), (x * 2, 3), (x, 2)]:
        assert add(x, other).tolist() == [total] * 3


def test_a_call_that_repeats_sees_each_change(target):
    f = frit.compile(
        """func.func @f(%x: tensor<?xf32>, %i: tensor<1xi32>, %s: f32) -> tensor<1xf32> {
             %y = view.gather %x[%i] axes [0] : (tensor<?xf32>, tensor<1xi32>) -> tensor<1xf32>
             %z = pw.map (%a = %y) : (tensor<1xf32>) -> tensor<1xf32> {
               %b = arith.mulf %a, %s : f32
               pw.yield %b : f32
             }
             return %z : tensor<1xf32>
           }""",
        target,
    )
    device = "cuda" if target.startswith("cuda") else "cpu"
    x, i = torch.arange(64.0, device=device), torch.tensor([2], dtype=torch.int32, device=device)
    results = [f(x[4 * k :][:4], i, 2) for k in range(12)]
    assert torch.cat(results).tolist() == [8 * k + 4 for k in range(12)]

    assert f(x[:4], i, 3).item() == 6
    assert f(x[:9], i + 6, 2).item() == 16
    for arguments, message in [
        ((x[:4].double(), i, 2), "expected elements of type f32"),
        ((x[:8:2], i, 2), "stride"),
        ((torch._neg_view(x[:4]), i, 2), "lazy negation"),
        ((x[:4], i, "2"), "expected a number"),
        ((x[:4], 2, 2), "expected a tensor"),
        ((x[:4], i), "is missing"),
    ]:
        with refused(message):
            f(*arguments)
    # On CUDA this ends the context, so test_api_cuda.py does it in a process of its own.
    if device == "cpu":
        with pytest.raises(frit.IndexRangeError):
            f(x[:4], i + 2, 2)


def test_cuda_runs_on_torchs_stream_and_in_its_graphs(cuda):
    f, x = flip(cuda), torch.zeros(1 << 16, 4, device="cuda")
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**8)
        y = f(x.add_(1))
        assert y.is_cuda
        assert y.min() == 1

    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        y = f(x)
    x.normal_()
    graph.replay()
    assert torch.equal(y, x.flip(0))

    shared = torch.from_dlpack(f(frit.Tensor(matrix(), cuda)))
    assert shared.is_cuda
    np.testing.assert_array_equal(shared.cpu(), matrix()[::-1])
    with refused("f: argument 'b': expected a tensor on cuda:0, found one on cpu"):
        sum_and_difference(cuda)(torch.ones(2, device="cuda"), torch.ones(2))
