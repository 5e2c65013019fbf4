"""The kernel dialect's device ops on Vulkan, in kernels written by hand."""

import numpy as np
import pytest

import frit
from harness import run, validate_spirv

THREADS = 64
DTYPES = {"i8": np.int8, "f16": np.float16, "i32": np.int32, "f32": np.float32, "f64": np.float64}


def program(body, dtype, size, blocks=1):
    """One launch of `body`, which reads %x and writes %y, and has its thread's number in %t."""
    tensor, buffer = f"tensor<{size}x{dtype}>", f"!kernel.buffer<{dtype}>"
    # The tools, which spirv-val is reached through, want a function to compile.
    return f"""
      func.func @unused(%x: tensor<f32>) -> tensor<f32> {{ return %x : tensor<f32> }}
      kernel.entry @body(%x: {buffer}, %y: {buffer} {{kernel.written}})
          attributes {{threads = {THREADS}}} {{
        %t = kernel.thread_id
        {body}
      }}
      kernel.program @main(%x: {buffer} {{frit.align = 16}}) attributes {{
          signature = ({tensor}) -> {tensor}, result_attrs = [{{frit.align = 16}}]}} {{
        %one = arith.constant 1 : index
        %size = arith.constant {size} : index
        %blocks = arith.constant {blocks} : index
        %y = kernel.result 0 sizes [%size] strides [%one] : <{dtype}>
        kernel.launch @body blocks %blocks (%x, %y) : {buffer}, {buffer}
      }}"""


@pytest.fixture
def abilities(vulkan):
    """The keys of the device's target."""
    device = next(device for device in frit.devices() if device.backend == vulkan)
    return dict(pair.split("=") for pair in device.target.split(",")[1:])


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("wide_write", [False, True])
def test_scratch_is_written_in_one_size_and_read_in_another(vulkan, dtype, wide_write):
    bytes = np.dtype(DTYPES[dtype]).itemsize
    lanes = 16 // bytes
    size, scratch = THREADS * lanes, f"<{dtype}, shared>"

    def copy(source, source_type, target, target_type, wide):
        step, what = (lanes, f"vector<{lanes}x{dtype}>") if wide else (1, dtype)
        access = f"[%at : i32] align {step * bytes} :"
        return f"""
          scf.for %i = %t to %count{step} step %threads : i32 {{
            %step = arith.constant {step} : i32
            %at = arith.muli %i, %step : i32
            %v = kernel.read {source}{access} {source_type} -> {what}
            kernel.write %v, {target}{access} {what} -> {target_type}
          }}"""

    body = f"""
      %threads = arith.constant {THREADS} : i32
      %count1 = arith.constant {size} : i32
      %count{lanes} = arith.constant {THREADS} : i32
      %s = kernel.shared {size} : !kernel.buffer{scratch}
      {copy("%x", f"<{dtype}>", "%s", scratch, wide_write)}
      kernel.barrier
      {copy("%s", scratch, "%y", f"<{dtype}>", not wide_write)}"""
    x = np.random.default_rng(0).uniform(-100, 100, size).astype(DTYPES[dtype])
    np.testing.assert_array_equal(run(program(body, dtype, size), vulkan, x)[0], x)


@pytest.mark.parametrize("dtype", ["i32", "f32", "f64"])
def test_a_shuffle_finds_the_thread_of_that_number(vulkan, abilities, dtype):
    bits, bytes = int(abilities["subgroup_size"]) - 1, np.dtype(DTYPES[dtype]).itemsize
    if bits == 0:
        pytest.skip("the device has no subgroups")
    body = f"""
      %v = kernel.read %x[%t : i32] align {bytes} : <{dtype}> -> {dtype}
      %w = kernel.shuffle %v xor {bits} : {dtype}
      kernel.write %w, %y[%t : i32] align {bytes} : {dtype} -> <{dtype}>"""
    x = np.random.default_rng(0).uniform(-1e6, 1e6, THREADS).astype(DTYPES[dtype])
    (got,) = run(program(body, dtype, THREADS), vulkan, x)
    np.testing.assert_array_equal(got, x[np.arange(THREADS) ^ bits])


@pytest.mark.parametrize(("blocks", "groups"), [(9, 8), (511, 8), (1100, 8), (70000, 65535)])
def test_each_block_runs_once(vulkan, blocks, groups):
    """One element past the blocks' own shows whether too many ran."""
    body = """
      %b = kernel.block_id
      %zero = arith.constant 0 : i32
      %one = arith.constant 1 : i32
      %first = arith.cmpi eq, %t, %zero : i32
      %v = kernel.read %y[%b : i32] if %first : i1 align 4 : <i32> -> i32
      %w = arith.addi %v, %one : i32
      kernel.write %w, %y[%b : i32] if %first : i1 align 4 : i32 -> <i32>"""
    text = program(body, "i32", blocks + 1, blocks)
    x = np.zeros(blocks + 1, np.int32)
    y = frit.Tensor(x, vulkan)
    frit.compile(text, f"{vulkan},max_groups={groups}")(x, out=y)
    np.testing.assert_array_equal(y.numpy(), [1] * blocks + [0])


def test_a_negative_base_with_a_constant_offset(vulkan):
    body = """
      %four = arith.constant 4 : i32
      %shift = arith.constant 128 : i32
      %at = arith.muli %t, %four : i32
      %base = arith.subi %at, %shift : i32
      %again = arith.addi %base, %shift : i32
      %v = kernel.read %x[%again : i32] align 16 : <f32> -> vector<4xf32>
      kernel.write %v, %y[%at : i32] align 16 : vector<4xf32> -> <f32>"""
    x = np.arange(4 * THREADS, dtype=np.float32)
    np.testing.assert_array_equal(run(program(body, "f32", x.size), vulkan, x)[0], x)


@pytest.mark.parametrize("transposed", [False, True])
def test_a_product_of_fragments(vulkan, abilities, transposed):
    """The halves of a 16 x 32 matrix are multiplied twice over, by every subgroup."""
    lhs, rhs, total = (f"!kernel.fragment<{it}>" for it in ("lhs, f16", "rhs, f16", "sum, f32"))
    constants = [f"%c{n} = arith.constant {n} : i32" for n in (0, 1, 2, 4, 8, 16)]
    body = f"""
      {" ".join(constants)}
      %tile = kernel.shared 512 : !kernel.buffer<f16, shared>
      %sums = kernel.shared 256 : !kernel.buffer<f32, shared>
      %eights = arith.muli %t, %c8 : i32
      %v = kernel.read %x[%eights : i32] align 16 : <f16> -> vector<8xf16>
      kernel.write %v, %tile[%eights : i32] align 16 : vector<8xf16> -> <f16, shared>
      kernel.barrier
      %zero = kernel.fragment_zero : {total}
      %sum = scf.for %k = %c0 to %c2 step %c1 iter_args(%c = %zero) -> {total} : i32 {{
        %a = kernel.fragment_read %tile[%c0] stride 32 : <f16, shared> -> {lhs}
        %b = kernel.fragment_read %tile[%c16] stride 32 {"transposed" * transposed}
            : <f16, shared> -> {rhs}
        %d = kernel.mma %a, %b, %c : {lhs}, {rhs}, {total}
        scf.yield %d : {total}
      }}
      kernel.fragment_write %sum, %sums[%c0] stride 16 : {total} -> <f32, shared>
      kernel.barrier
      %fours = arith.muli %t, %c4 : i32
      %wide = kernel.read %sums[%fours : i32] align 16 : <f32, shared> -> vector<4xf32>
      %w = arith.truncf %wide : vector<4xf32> to vector<4xf16>
      kernel.write %w, %y[%fours : i32] align 8 : vector<4xf16> -> <f16>"""
    text = program(body, "f16", 512)
    validate_spirv(text, "vulkan:nvidia")
    if abilities["matrix_f16"] != "true":
        pytest.skip("the device has no cooperative matrices")
    x = np.random.default_rng(0).integers(-4, 5, (16, 32)).astype(np.float16)
    a, b = x[:, :16], x[:, 16:]
    (got,) = run(text, vulkan, x.ravel())
    np.testing.assert_array_equal(got[:256].reshape(16, 16), 2 * a @ (b.T if transposed else b))
