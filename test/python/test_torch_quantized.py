"""PyTorch's quantised products compile, and give what eager gives."""

import re

import pytest
import torch
import torch.nn.functional as F
from torch._higher_order_ops.out_dtype import out_dtype

from harness import emit
from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401

aten = torch.ops.aten
E4M3, E5M2 = torch.float8_e4m3fn, torch.float8_e5m2


def draw_factors(m, k, n, left=E4M3, right=E4M3):
    return torch.randn(m, k).to(left), torch.randn(n, k).to(right).t()


def test_scaled_products(target):
    def multiply(a, b, grad, whole, rows, columns, bias):
        return (
            torch._scaled_mm(a, b, whole, whole.view(1, 1), out_dtype=torch.float32),
            torch._scaled_mm(a, b, rows, columns, bias, out_dtype=torch.bfloat16),
            torch._scaled_mm(grad, b, whole, whole, out_dtype=torch.float16, use_fast_accum=True),
        )

    a, b = draw_factors(24, 64, 48)
    scales = torch.tensor(0.7), torch.rand(24, 1), torch.rand(1, 48)
    grad, bias = torch.randn(24, 64).to(E5M2), torch.randn(48).bfloat16()
    found = Compiled(multiply, target)(*(x.to(home(target)) for x in (a, b, grad, *scales, bias)))
    # On a CPU, eager has no scales for rows.
    y = a.float() @ b.float()
    by_rows, mixed = y * scales[1] * scales[2] + bias, grad.float() @ b.float() * 0.49
    assert_same(found, (y * 0.49, by_rows.bfloat16(), mixed.half()), tolerance=4e-3)


def test_a_result_of_8_bits_has_a_scale_of_its_own():
    def multiply(a, b, one, scale):
        return [torch._scaled_mm(a, b, one, one, None, scale, t) for t in (E4M3, E5M2, torch.half)]

    a, b = (x.float().round().to(E4M3) for x in draw_factors(5, 32, 16))
    check(multiply, a, b, torch.tensor(1.0), torch.tensor(4.0))


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32], ids=str)
def test_scales_for_blocks(dtype, target):
    """Eager has these only on CUDA."""
    a, b = draw_factors(20, 384, 272)
    rows, blocks = torch.rand(3, 20).t(), torch.rand(3, 3)
    wide = rows.repeat_interleave(128, 1), blocks.kron(torch.ones(128, 128))[:, :272]
    expected = (a.float() * wide[0]) @ (b.float() * wide[1])
    compiled = Compiled(lambda *x: torch._scaled_mm(*x, out_dtype=dtype), target)
    assert_same(compiled(*(x.to(home(target)) for x in (a, b, rows, blocks))), expected.to(dtype))


def test_scales_by_recipe():
    a, b = draw_factors(20, 64, 32)
    rows, columns, recipe = torch.rand(20, 1), torch.rand(1, 32), [F.ScalingType.RowWise.value]

    def multiply(a, b, x, y):
        return aten._scaled_mm_v2(a, b, [x], recipe, [], [y], recipe, [], None, torch.bfloat16)

    compiled = Compiled(multiply)
    assert_same(
        compiled(a, b, rows, columns), ((a.float() * rows) @ b.float() * columns).bfloat16()
    )


def test_scales_that_fit_no_factor_are_refused():
    compiled = Compiled(lambda *x: torch._scaled_mm(*x, out_dtype=torch.float32))
    # A later PyTorch refuses them by itself.
    with pytest.raises(
        Exception, match=r"expected scale_b that covers a factor|Invalid scaling conf"
    ):
        compiled(*draw_factors(4, 256, 512), torch.rand(4, 2), torch.rand(2, 3))


@pytest.mark.parametrize("rows", [1, 33])
def test_products_of_int8(rows, target):
    def multiply(a, x, weights, scales):
        return torch._int_mm(a, weights.t()), torch._weight_int8pack_mm(x, weights, scales)

    a, weights = (torch.randint(-128, 128, (n, 160), dtype=torch.int8) for n in (rows, 40))
    x, scales = torch.randn(rows, 160).bfloat16(), torch.rand(40).bfloat16()
    if target.startswith("cuda") and rows == 1:
        pytest.skip("PyTorch refuses _int_mm of few rows on CUDA")
    check(multiply, a, x, weights, scales, target=target)


def test_an_op_that_is_told_its_results_type(target):
    def multiply(a, b):
        ops = torch.ops.aten.mm.default, torch.ops.aten.mul.Tensor
        return [out_dtype(op, torch.int32, a, b) for op in ops]

    a, b = torch.randint(-128, 128, (2, 64, 64), dtype=torch.int8).unbind()
    check(multiply, a.clone(), b.clone(), target=target)


def draw_int4(columns, depth, group, dtype):
    """Codes, their scales and zeros, and the weights that they stand for."""
    codes = torch.randint(0, 16, (columns, depth), dtype=torch.int32)
    table = (torch.rand(depth // group, columns, 2) - 0.3).to(dtype)
    scale, zero = table.float().permute(2, 1, 0).repeat_interleave(group, 2)
    return codes, table, (codes - 8) * scale + zero


@pytest.mark.parametrize("columns", [16, 128, 112])
@pytest.mark.parametrize("rows", [1, 9])
def test_int4_packed_for_a_cpu(rows, columns):
    if torch.backends.cpu.get_cpu_capability() not in ("AVX2", "AVX512"):
        pytest.skip("PyTorch packs otherwise for this CPU")
    dtype = torch.bfloat16 if rows == 1 else torch.float32
    codes, table, _ = draw_int4(columns, 256, 64, dtype)
    packed = aten._convert_weight_to_int4pack_for_cpu(codes, 1)
    x = torch.randn(rows, 256, dtype=dtype)
    check(aten._weight_int4pack_mm_for_cpu, x, packed, 64, table)


def pack_for_cuda(codes, tiles):
    """As `_convert_weight_to_int4pack` does: each word is two of a lane's fragments of B."""
    if torch.cuda.is_available():
        pairs = (codes[:, ::2] << 4 | codes[:, 1::2]).to("cuda", torch.uint8)
        return aten._convert_weight_to_int4pack(pairs, tiles).cpu()
    shape = len(codes) // 8, codes.shape[1] // (16 * tiles), 32, tiles // 2
    tile, block, lane, word = torch.meshgrid(*map(torch.arange, shape), indexing="ij")
    first = 16 * (block * tiles + 2 * word) + lane % 4 * 2
    steps = enumerate((0, 8, 16, 24, 1, 9, 17, 25))
    return sum(codes[8 * tile + lane // 4, first + k] << 4 * nibble for nibble, k in steps)


@pytest.mark.parametrize("rows, tiles, group", [(1, 8, 128), (5, 2, 32), (40, 4, 256)])
def test_int4_packed_for_cuda(rows, tiles, group, target):
    codes, table, weights = draw_int4(24, 512, group, torch.bfloat16)
    x = torch.randn(rows, 512).bfloat16()
    compiled = Compiled(lambda x, w, table: aten._weight_int4pack_mm(x, w, group, table), target)
    found = compiled(*(each.to(home(target)) for each in (x, pack_for_cuda(codes, tiles), table)))
    assert_same(found, (x.float() @ weights.t()).bfloat16())


def test_a_group_that_does_not_divide_the_depth_is_refused():
    codes, table, _ = draw_int4(8, 128, 32, torch.bfloat16)
    compiled = Compiled(lambda x, w, table: aten._weight_int4pack_mm(x, w, 48, table))
    with pytest.raises(Exception, match="groups of 48 do not divide 128"):
        compiled(torch.randn(1, 128).bfloat16(), pack_for_cuda(codes, 8), table)


#: For each of torchao's forms, the type in which Hopper's tensor cores multiply.
TORCHAO = {
    "int8": ("bf16", lambda ao: ao.Int8WeightOnlyConfig()),
    "fp8": ("bf16", lambda ao: ao.Float8WeightOnlyConfig()),
    "int4": ("bf16", lambda ao: ao.IntxWeightOnlyConfig(torch.int4, ao.PerGroup(32))),
    "dynamic int8": ("s8", lambda ao: ao.Int8DynamicActivationInt8WeightConfig()),
    "dynamic fp8": ("e4m3", lambda ao: ao.Float8DynamicActivationFloat8WeightConfig()),
}


@pytest.mark.parametrize("form", TORCHAO)
def test_torchao(form, device, monkeypatch):
    ao = pytest.importorskip("torchao.quantization")
    # Its dynamic fp8 asks for a GPU, though a CPU has all the ops.
    monkeypatch.setattr(ao.quant_api, "_check_hardware_support", lambda _: None)
    factor, configure = TORCHAO[form]
    layer = torch.nn.Linear(512, 1024, dtype=torch.bfloat16, device=device)
    ao.quantize_(layer, configure(ao))
    x, compiled = torch.randn(512, 512).to(device, torch.bfloat16), Compiled(layer)
    with torch.no_grad():
        assert_same(compiled(x), layer(x))
    ptx = emit(compiled.sources[0], "cuda:sm_90a", "ptx")
    assert re.search(rf"wgmma\S*\.{factor}\.{factor}", ptx)
    # A dynamic form first quantises its input.
    assert "dynamic" in form or ptx.count(".entry") == 1
