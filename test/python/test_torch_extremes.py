"""NaN stays where eager has it, and no intermediate overflows or rounds where eager's does not."""

import math

import pytest
import torch
import torch.nn.functional as F

from harness.backend import Compiled, assert_same, check, fresh_backend, home  # noqa: F401

# NaN and the infinities


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
def test_grid_sample_reads_only_the_pixels_near_a_sample(mode, target):
    def function(image, grid):
        settings = (("zeros", False), ("border", True), ("reflection", False))
        return [F.grid_sample(image, grid, mode, *each) for each in settings]

    image = torch.randn(1, 2, 7, 9)
    image[..., 0, 0] = math.nan
    grid = torch.tensor([0.95, 0.95, 2.1, 1.7, 0.5, 0.45, -1.6, 0.8, -0.97, -0.98]).view(1, 1, 5, 2)
    check(function, image, grid, target=target)


def test_grid_sample_of_a_volume_of_run_time_size():
    def function(volume, grid):
        return F.grid_sample(volume, grid, padding_mode="reflection", align_corners=True)

    compiled = Compiled(function, dynamic=True)
    for n in (4, 7):
        check(function, torch.randn(2, 2, n, 5, 6), torch.randn(2, 2, 3, 2, 3), compiled=compiled)
    assert len(compiled.modules) == 1


def test_interpolation_keeps_an_infinity(target):
    def function(image):
        return (
            F.interpolate(image, (5, 11), mode="bilinear"),
            F.interpolate(image[0], scale_factor=1.7, mode="linear"),
        )

    image = torch.randn(1, 2, 7, 9)
    image[..., 3, 3:6] = -math.inf
    check(function, image, target=target)


def test_an_infinite_gradient_of_a_loss_reaches_only_its_class(target):
    def function(x, labels, scale):
        return F.nll_loss(x, labels, reduction="none") * scale

    x, labels = torch.randn(3, 4, requires_grad=True), torch.tensor([2, -100, 0])
    check(function, x, labels, torch.tensor([math.inf, math.nan, 1]), target=target)


# Range


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16, torch.float32, torch.float64])
def test_ldexp_is_exact_over_the_whole_range(dtype):
    info = torch.finfo(dtype)
    x = torch.tensor(
        [0.75, -info.max, info.tiny * info.eps * 3, 1 + info.eps, 0, math.inf], dtype=dtype
    )
    powers = torch.cat([torch.arange(-2200, 2200), torch.tensor([-(2**31), 2**31 - 1])])

    def scale(number, power):
        try:
            return math.ldexp(number, power)
        except OverflowError:
            return math.copysign(math.inf, number)

    expected = [[scale(number, power) for power in powers.tolist()] for number in x.tolist()]
    found = Compiled(torch.ldexp)(x[:, None], powers.int())
    assert torch.equal(found, torch.tensor(expected, dtype=torch.float64).to(dtype))


@pytest.mark.parametrize("scale", [1e30, 1e-30])
def test_a_deviation_whose_square_is_out_of_range(scale):
    def function(x):
        return x.std(), x.std(1, correction=0), torch.std_mean(x, (0, -1), keepdim=True)

    check(function, torch.randn(3, 9, 2) * scale)


def test_a_mean_loss_in_float16_may_have_a_sum_that_overflows(target):
    x = torch.full((4000, 2), -100, dtype=torch.float16, device=home(target))
    labels = torch.zeros(4000, dtype=torch.int64, device=home(target))
    assert Compiled(F.nll_loss, target)(x, labels).item() == 100


def test_a_float16_weight_whose_norm_overflows(target):
    v, g = torch.full((2, 16), 30000.0).half(), torch.full((2, 1), 8.0).half()
    found = Compiled(torch._weight_norm, target)(v.to(home(target)), g.to(home(target)))
    assert found.eq(2).all()


# Rounding to 16 bits


def test_the_gradient_of_dropout_rounds_once(target):
    def function(grad, keep):
        return torch.ops.aten.native_dropout_backward(grad, keep, 1 / 0.9)

    check(function, torch.randn(99).bfloat16(), torch.rand(99) > 0.1, target=target, tolerance=0)


def test_a_remainder_rounds_a_number_first():
    def function(x):
        return x % 0.3, x.fmod(torch.tensor(0.3)), 100.3 % x

    check(function, torch.linspace(1, 50, 40).bfloat16(), tolerance=0)


def test_a_loss_on_logits_has_its_targets_type():
    check(F.binary_cross_entropy_with_logits, torch.randn(9), torch.rand(9).bfloat16())


def test_16_bit_sums_at_indices_are_rounded_once(target):
    def function(ones, index):
        zeros = ones.new_zeros(2)
        return (
            zeros.index_add(0, index, ones, alpha=2),
            zeros.index_put((index,), ones, accumulate=True),
            zeros.scatter_reduce(0, index, ones * 3, "mean", include_self=False),
            zeros.half().index_reduce(0, index, ones.half() * 100, "mean", include_self=False),
        )

    ones = torch.ones(1024, dtype=torch.bfloat16, device=home(target))
    found = Compiled(function, target)(ones, ones.long())
    assert [each.tolist() for each in found] == [[0, 2048], [0, 1024], [0, 3], [0, 100]]


def test_the_gradient_of_a_16_bit_row_that_is_read_often(target):
    def function(table, index):
        return F.embedding(index, table), table[index], table.index_select(0, index)

    table = torch.ones(2, 3, dtype=torch.bfloat16, device=home(target), requires_grad=True)
    rows = Compiled(function, target)(table, torch.ones(1024, device=home(target)).long())
    sum(each.sum() for each in rows).backward()
    assert table.grad.tolist() == [[0] * 3, [3072] * 3]


# Types that an argument names


def test_norms_of_a_list_in_a_wider_type(target):
    def function(*tensors):
        return torch._foreach_norm(tensors, 2, dtype=torch.float32), torch._foreach_norm(tensors, 1)

    check(function, torch.randn(3, 4).bfloat16(), torch.randn(5).bfloat16(), target=target)


def test_an_exponent_of_rank_0_takes_the_type_of_its_base():
    x = torch.tensor([3, 200, 255], dtype=torch.uint8)
    check(lambda x, a, b: (x**a, x**b), x, torch.tensor(257), torch.tensor(-1))


@pytest.mark.parametrize(
    "op", ["x.clamp(max=300)", "x.clamp(min=300)", "x.clamp(min=-1)", "x.clamp(max=-1)", "x**257"]
)
def test_a_number_that_the_type_cannot_hold_counts_as_in_eager(op):
    function, x = eval(f"lambda x: {op}"), torch.tensor([3, 200], dtype=torch.uint8)
    try:
        expected = function(x)
    except RuntimeError:
        with pytest.raises(Exception, match=r"uint8 can hold|outside the representable range"):
            Compiled(function)(x)
    else:
        assert_same(Compiled(function)(x), expected)


@pytest.mark.skipif(torch.__version__ < "2.15", reason="older releases take only int8")
def test_a_product_of_unsigned_and_signed_bytes():
    a, b = torch.randint(256, (20, 16)).byte(), torch.randint(-128, 128, (16, 8)).char()
    assert_same(Compiled(torch._int_mm)(a, b), a.int() @ b.int())


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_scale_that_leaves_a_size_as_it_is(dynamic):
    def function(x):
        return [
            F.interpolate(each, scale_factor=scale, mode=mode)
            for each, modes in ((x, ["nearest", "bilinear"]), (x[0], ["linear"]))
            for mode in modes
            for scale in (1.2, 2.2)
        ]

    compiled = Compiled(function, dynamic=dynamic)
    for height in (3, 7):
        check(function, torch.randn(2, 2, height, 4, requires_grad=True), compiled=compiled)


def test_resizing_by_one_scale_and_pooling_to_nothing():
    def function(x):
        stretched = torch.ops.aten.upsample_bilinear2d(x, [3, 7], False, 1.3, None)
        return stretched, F.adaptive_max_pool2d(x, (0, 2)), F.adaptive_avg_pool2d(x, (2, 0))

    check(function, torch.randn(1, 2, 2, 4))


def test_only_a_decomposed_op_on_16_bits_divides_approximately():
    x = torch.linspace(-4, 4, 33).bfloat16()
    assert "afn" in check(F.hardswish, x).sources[0]
    assert "afn" not in check(lambda x: (x.float() / 6).bfloat16(), x).sources[0]
