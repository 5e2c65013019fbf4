"""The 8-bit floats are exact on every target, and pass through every layer."""

import ml_dtypes
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

import frit
from harness import check, emit, load, run_tool
from harness.backend import check as check_torch
from harness.backend import fresh_backend  # noqa: F401
from harness.simulator import function, product, simulate

FP8 = {"f8E4M3FN": "float8_e4m3fn", "f8E5M2": "float8_e5m2"}
each_type = pytest.mark.parametrize("fp8", FP8)
#: Each of these converts in a way of its own.
PLAIN_TARGETS = ["cpu:x86-64", "vulkan:minimal"]
SIMULATED = ["cuda:sm_80", "cuda:sm_89", "cuda:sm_90a"]


def list_all(fp8):
    return torch.arange(256, dtype=torch.uint8).view(getattr(torch, FP8[fp8]))


def list_boundaries(fp8):
    """Each number, each tie, and the floats next to those; in f64, also the next doubles."""
    numbers = list_all(fp8).double()
    numbers = numbers[numbers.isfinite() & (numbers >= 0)].unique()
    numbers = torch.cat([numbers, 2 * numbers[-1:] - numbers[-2:-1]])
    points = torch.cat([numbers, (numbers[1:] + numbers[:-1]) / 2])
    near = [points * (1 + step) for step in (0, 2**-23, -(2**-23), 2**-50, -(2**-50))]
    far = torch.tensor([1e-40, 1e-10, 1e6, 3e38, torch.inf, torch.nan])
    return torch.cat([sign * torch.cat([*near, far]) for sign in (1, -1)])


def round_exactly(x, fp8):
    """By a search among all numbers, after which comes the overflow."""
    table = list_all(fp8).double()[:128]
    last = int(table.isfinite().sum())
    ladder = torch.cat([table[:last], 2 * table[last - 1 : last] - table[last - 2 : last - 1]])
    a, ties = x.double().abs(), (ladder[1:] + ladder[:-1]) / 2
    down, up = (torch.searchsorted(ties, a, right=right) for right in (False, True))
    rounded = table[torch.where(down % 2 == 0, down, up)].copysign(x)
    return torch.where(x.isnan(), torch.nan, rounded)


def assert_identical(found, expected):
    found, expected = found.double(), expected.double()
    torch.testing.assert_close(found, expected, rtol=0, atol=0, equal_nan=True)
    assert (found.signbit() == expected.signbit())[expected == 0].all()


def check_casts(fp8, folder, *flags):
    """All values to each wider float, and all boundaries back. Odd lengths take scalar code."""
    wider = {"f16": torch.half, "bf16": torch.bfloat16, "f32": torch.float, "f64": torch.double}
    if "--target=vulkan:minimal" in flags:
        del wider["f64"]
    inputs, types, casts, expected = {}, {}, {}, {}
    for name, dtype in wider.items():
        edges = list_boundaries(fp8).to(dtype)
        for tail in (0, 1):
            up, down = f"up_{name}_{tail}", f"down_{name}_{tail}"
            inputs[up] = list_all(fp8).repeat(2)[: 256 + tail].clone()
            inputs[down] = edges.repeat(2)[: 4096 + tail].clone()
            casts[up], casts[down] = ("extf", fp8, name), ("truncf", name, fp8)
            expected[up], expected[down] = inputs[up], round_exactly(inputs[down], fp8)
    body = ""
    for key, (op, source, to) in casts.items():
        types[key] = x, y = [f"tensor<{len(inputs[key])}x{each}>" for each in (source, to)]
        body += f"""%{key}_cast = pw.map (%a = %{key}) : ({x}) -> {y} {{
          %b = arith.{op} %a : {source} to {to}
          pw.yield %b : {to}
        }}\n"""
    arguments = ", ".join(f'%{key}: {x} {{frit.name = "{key}"}}' for key, (x, _) in types.items())
    results = ", ".join(f'{y} {{frit.name = "{key}_cast"}}' for key, (_, y) in types.items())
    names, plain = ", ".join(f"%{k}_cast" for k in types), ", ".join(y for _, y in types.values())
    text = f"func.func @main({arguments}) -> ({results}) {{ {body} return {names} : {plain} }}"
    given, made = folder / "in.safetensors", folder / "out.safetensors"
    save_file(inputs, given)
    run_tool("frit-run", "-", f"--input={given}", f"--output={made}", *flags, source=text)
    found = load_file(made)
    for key, values in expected.items():
        assert_identical(found[f"{key}_cast"], values)


@each_type
def test_casts_are_exact(fp8, target, tmp_path):
    check_casts(fp8, tmp_path, f"--target={target}", "--check")


@each_type
@pytest.mark.parametrize("spec", [*PLAIN_TARGETS, *SIMULATED])
def test_each_way_to_cast_is_exact(fp8, spec, tmp_path, request):
    if spec.startswith("vulkan"):
        request.getfixturevalue("vulkan")
    check_casts(fp8, tmp_path, f"--target={spec}", *["--simulate"] * (spec in SIMULATED))


@each_type
def test_the_interpreter_casts_exactly(fp8, tmp_path):
    check_casts(fp8, tmp_path, "--target=interpreter")


def programs(fp8):
    """Those in which a type without infinities could go wrong, and products."""
    row, long = f"5x77x{fp8}", f"300007x{fp8} {{seed.range = [-9.0, -1.0]}}"
    empty = f"3x?x{fp8} {{seed.shape = [3, 0]}}"
    other = next(each for each in FP8 if each != fp8)
    contract = "axis.contract %0, %1 over [1] x [1]"
    return "".join(
        function(*each)
        for each in [
            ("sum", "axis.reduce sum %0 axes [1]", [row], f"5x{fp8}"),
            ("padded_max", "axis.reduce max %0 axes [0]", [long], fp8),
            ("padded_argmax", "axis.reduce argmax %0 axes [0]", [long], "i64"),
            ("no_max", "axis.reduce max %0 axes [1]", [f"3x0x{fp8}"], f"3x{fp8}"),
            ("no_min", "axis.reduce min %0 axes [1]", [empty], f"3x{fp8}"),
            ("product", contract, [row, f"40x77x{fp8}"], "5x40xbf16"),
            ("mixed", contract, [f"70x64x{fp8}", f"40x64x{other}"], "70x40xbf16"),
            ("vector", contract, [f"1x64x{fp8}", f"40x64x{other}"], "1x40xf32"),
        ]
    )


@each_type
def test_axis_ops(fp8, target):
    check(programs(fp8), target)


@each_type
def test_axis_ops_in_the_simulator(fp8):
    for arch in ("sm_80", "sm_90a"):
        simulate(programs(fp8), arch)


def test_the_gradient_of_a_product_does_not_round_its_cotangent_to_8_bits():
    operands = ["2x1xf8E4M3FN", "1x2xf8E5M2"]
    text = function("main", "axis.contract %0, %1 over [1] x [0]", operands, "2x2xf32")
    x = np.full((2, 1), 1 / 64, ml_dtypes.float8_e4m3fn)
    w = np.full((1, 2), 1 / 32, ml_dtypes.float8_e5m2)
    _, *gradients = frit.compile(frit.vjp(text))(x, w, np.full((2, 2), 1024, np.float32))
    assert [each.astype(np.float32).tolist() for each in gradients] == [[[64], [64]], [[32, 32]]]


def test_the_softmax_of_linalg_is_computed_in_f32():
    kind = "tensor<4xf8E4M3FN>"
    softmax = f"linalg.softmax dimension(0) ins(%x : {kind}) outs(%x : {kind}) -> {kind}"
    text = f"func.func @main(%x: {kind}) -> {kind} {{ %y = {softmax} return %y : {kind} }}"
    found = load(text, "cpu")(np.array([448, 0, 448, -448], ml_dtypes.float8_e4m3fn))
    assert found.astype(np.float32).tolist() == [0.5, 0, 0.5, 0]


def test_the_version_of_ptx_suits_the_last_kernel_of_a_large_module():
    """Such a module is compiled in parts, of which only the last has 8-bit floats."""
    text = "".join(product(256, 256, 256 + 64 * k, "f32") for k in range(6))
    assert ".version 7.8" in emit(text, "cuda:sm_89", "ptx")
    text += function("last", "axis.reduce sum %0 axes [0]", ["64xf8E4M3FN"], "f8E4M3FN")
    assert ".version 8.4" in emit(text, "cuda:sm_89", "ptx")


@each_type
def test_nan_sorts_last_whatever_its_sign(fp8, target):
    x = list_all(fp8)
    row = f"tensor<256x{fp8}>"
    text = f"""func.func @main(%x: {row}) -> tensor<256xi64> {{
      %values, %positions = axis.sort %x axis 0 : {row} -> {row}, tensor<256xi64>
      return %positions : tensor<256xi64>
    }}"""
    assert torch.equal(load(text, target)(x), x.float().argsort(stable=True))


@each_type
def test_numpy_arrays_scalars_and_constants(fp8, target):
    dtype = getattr(ml_dtypes, FP8[fp8])
    x = np.arange(256, dtype=np.uint8).view(dtype)
    table = np.roll(x, 40)
    found = frit.jit(lambda x, s: x * s + table, target=target)(x, dtype(1.5))
    with np.errstate(all="ignore"):
        expected = x * dtype(1.5) + table
    assert found.dtype == dtype
    np.testing.assert_array_equal(found.astype(np.float32), expected.astype(np.float32))


@each_type
def test_pytorch_overflows_as_eager_does(fp8, target):
    dtype = getattr(torch, FP8[fp8])

    def convert(x, y):
        rounded = [x.to(dtype), x.float().to(dtype), x.bfloat16().to(dtype)]
        moved = torch.cat([y, torch.full_like(y, 2.5)]).view(2, -1).t().contiguous()
        return *rounded, y.view(torch.uint8), y.half(), y.to(torch.float8_e4m3fn), moved

    check_torch(convert, list_boundaries(fp8), list_all(fp8), target=target, tolerance=0)
