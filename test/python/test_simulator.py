"""CUDA kernels run in the simulator, and agree with the interpreter there."""

import itertools
from pathlib import Path

import pytest

import frit
import test_scatter
import test_sort
from fuzz.campaign import Campaign
from fuzz.runner import Runner
from harness import ROOT, emit, module, run_tool, tool
from harness.simulator import attention, each_architecture, function, product, simulate, softmax
from test_scan import matrix_scans, one_kernel_programs
from test_scatter import scatter_rows

TMA_LOAD = r"cp\.async\.bulk\.tensor\.\dd\.shared::cluster"
TMA_STORE = r"cp\.async\.bulk\.tensor\.\dd\.global"
FAST_PATH = {
    "sm_80": [r"cp\.async\.cg", "ldmatrix", r"mma\.sync"],
    "sm_90a": [TMA_LOAD, r"wgmma\.mma_async"],
}


@each_architecture
@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.mlir")), ids=lambda p: p.stem)
def test_examples(arch, example):
    simulate(example.read_text(encoding="utf-8"), arch)


def test_a_vector_may_end_in_an_unused_element_past_its_buffer():
    text = """func.func @main(%x: tensor<3xf32>) -> tensor<1xf32> {
      %0 = view.narrow %x axis 0 start 0 size 1 : tensor<3xf32> -> tensor<1xf32>
      %1 = view.narrow %x axis 0 start 1 size 1 : tensor<3xf32> -> tensor<1xf32>
      %2 = view.narrow %x axis 0 start 2 size 1 : tensor<3xf32> -> tensor<1xf32>
      %y = pw.map (%a = %0, %b = %1, %c = %2)
          : (tensor<1xf32>, tensor<1xf32>, tensor<1xf32>) -> tensor<1xf32> {
        %sum = math.fma %a, %b, %c : f32
        pw.yield %sum : f32
      }
      return %y : tensor<1xf32>
    }"""
    simulate(text, "sm_90a", uses=[r"ld\.global\.nc\.v4"])


@each_architecture
@pytest.mark.parametrize("layout", [*itertools.product([False, True], repeat=2)], ids=str)
def test_products_in_each_layout(arch, layout):
    """One block takes all tiles, of which the last are ragged on every side."""
    for size, dtype in [((264, 328, 376), "bf16"), ((72, 72, 40), "f16")]:
        stores = [TMA_STORE] * (arch == "sm_90a")
        text = product(*size, dtype, *layout)
        simulate(text, f"{arch},processors=1", uses=FAST_PATH[arch] + stores)


def test_blocks_of_a_cluster_share_a_factor():
    uses = [*FAST_PATH["sm_90a"], "multicast::cluster", "setmaxnreg"]
    simulate(product(512, 328, 504), "sm_90a,processors=4", uses=uses)
    simulate(product(256, 328, 512, "f16", True, True), "sm_90a,processors=2", uses=uses)


def test_a_long_log_sum_exp_streams_its_row():
    row, column = "tensor<4x33001xf32>", "tensor<4xf32>"
    text = f"""func.func @main(%x: {row}) -> ({column}, {column}) {{
      %top = axis.reduce max %x axes [1] : ({row}) -> {column}
      %kept = view.reshape %top to [4, 1] : {column} -> tensor<4x1xf32>
      %shift = view.expand %kept to [4, 33001] : tensor<4x1xf32> -> {row}
      %e = pw.map (%a = %x, %b = %shift) : ({row}, {row}) -> {row} {{
        %d = arith.subf %a, %b : f32
        %w = math.exp %d : f32
        pw.yield %w : f32
      }}
      %sum = axis.reduce sum %e axes [1] : ({row}) -> {column}
      return %top, %sum : {column}, {column}
    }}"""
    simulate(text, "sm_90a,processors=2")
    assert "cluster" not in emit(text, "cuda:sm_90a,processors=2", "ptx")


def product_and_epilogue(m, n, narrow="bf16", wide="bf16"):
    """Gives a rounded product with a bias, and the same gated and added to a residual."""
    p, y, z = (f"tensor<{m}x{n}x{each}>" for each in ("f32", narrow, wide))
    a, b, bias = f"tensor<{m}x136x{narrow}>", f"tensor<{n}x136x{narrow}>", f"tensor<{n}xf32>"
    rows = "%m" if m == "?" else m
    widened = f"arith.extf %g : {narrow} to {wide}" if wide != narrow else f"arith.negf %g : {wide}"
    return f"""func.func @main(%a: {a}, %b: {b}, %bias: {bias}, %gate: {y}, %residual: {z})
        -> ({y}, {z}) {{
      %c0 = arith.constant 0 : index
      %m = tensor.dim %a, %c0 : {a}
      %p = axis.contract %a, %b over [1] x [1] : ({a}, {b}) -> {p}
      %spread = view.expand %bias to [{rows}, {n}] : {bias} -> {p}
      %y, %z = pw.map (%i = %p, %j = %spread, %k = %gate, %l = %residual)
          : ({p}, {p}, {y}, {z}) -> ({y}, {z}) {{
        %sum = arith.addf %i, %j : f32
        %rounded = arith.truncf %sum : f32 to {narrow}
        %t = math.tanh %k : {narrow}
        %g = arith.mulf %rounded, %t : {narrow}
        %w = {widened}
        %r = arith.addf %w, %l : {wide}
        pw.yield %rounded, %r : {narrow}, {wide}
      }}
      return %y, %z : {y}, {z}
    }}"""


#: The barrier at which the consumers meet three epilogue warps, or four.
THREE_WARPS, FOUR_WARPS = (rf"bar\S*\.arrive\s+\S+, {threads};" for threads in (352, 384))
EPILOGUES = {
    "ragged": (FOUR_WARPS, 264, 376, "f16", "f32"),
    "odd": (FOUR_WARPS, 500, 331, "bf16", "f32"),
    "run_time": (FOUR_WARPS, "?", 384),
}


@pytest.mark.parametrize("case", EPILOGUES)
def test_other_warps_take_over_a_long_epilogue(case):
    barrier, *shape = EPILOGUES[case]
    simulate(product_and_epilogue(*shape), "sm_90a,processors=2", "--size=392", uses=[barrier])


def test_other_warps_take_over_the_stores_of_odd_rows():
    text = product(256, 136, 1021, rhs_transposed=True)
    simulate(text, "sm_90a,processors=2", uses=[THREE_WARPS])


@each_architecture
@pytest.mark.parametrize("size", [0, 1, 77, 136])
def test_products_of_run_time_sizes(arch, size):
    """Only the last size is aligned, and so takes the fast variant."""
    text = product("?", "?", "?") + product("?", 136, 72, "f16", result="f32")
    simulate(text, f"{arch},processors=3", f"--size={size}", uses=FAST_PATH[arch])


@each_architecture
def test_products_without_tensor_cores_or_with_odd_sizes(arch):
    programs = [product(151, 67, 131, dtype) for dtype in ("f32", "bf16")]
    programs += [product(35, 48, 40, dtype) for dtype in ("f64", "i8", "i64")]
    simulate("".join([*programs, product(1, 300, 70), product(70, 300, 1)]), arch)


def test_tf32():
    """The factors are small integers, which TF32 holds exactly."""
    text = """func.func @main(%a: tensor<72x200xi8>, %b: tensor<200x136xi8>) -> tensor<72x136xf32> {
      %x = pw.map (%i = %a) : (tensor<72x200xi8>) -> tensor<72x200xf32> {
        %f = arith.sitofp %i : i8 to f32
        pw.yield %f : f32
      }
      %y = pw.map (%i = %b) : (tensor<200x136xi8>) -> tensor<200x136xf32> {
        %f = arith.sitofp %i : i8 to f32
        pw.yield %f : f32
      }
      %z = axis.contract %x, %y over [1] x [0]
          : (tensor<72x200xf32>, tensor<200x136xf32>) -> tensor<72x136xf32>
      return %z : tensor<72x136xf32>
    }"""
    simulate(text, "sm_80,tf32=true", uses=[r"mma\.sync.*tf32"])


@each_architecture
def test_split_sums(arch):
    for text in (product(72, 3072, 16, "f16", True), attention(1, 2000, 32, flags="")):
        simulate(text, arch)
        report = run_tool("frit-compile", "-", f"--target=cuda:{arch}", "--report", source=text)
        assert "partial results" in report.stdout


@each_architecture
@pytest.mark.parametrize(
    "shape",
    [(300, 520, 64), (200, 136, 80, "f16", ""), (136, 264, 128, "bf16", "causal window 70")],
    ids=str,
)
def test_attention(arch, shape):
    simulate(attention(*shape), f"{arch},processors=2", uses=FAST_PATH[arch])


@each_architecture
def test_one_thread_stores_each_result_of_a_lone_query(arch):
    simulate(attention(1, 2000, 32, flags="", heads=1) + attention(1, 40, 32, heads=1), arch)


def test_blocks_take_several_heads_in_turn_where_that_evens_their_work():
    """Head by head, two blocks would take 16 and 11 steps. The last group has one head."""
    simulate(attention(384, 384, 16, heads=3), "sm_90a,processors=2", uses=FAST_PATH["sm_90a"])


@each_architecture
@pytest.mark.parametrize("size", [1, 150])
def test_attention_of_run_time_lengths(arch, size):
    text = attention("?", "?", 64)
    simulate(text, f"{arch},processors=2", f"--size={size}", uses=FAST_PATH[arch])


@each_architecture
def test_attention_in_registers(arch):
    simulate(attention(67, 131, 19, "f32") + attention(5, 7, 3), arch)


@each_architecture
@pytest.mark.parametrize("length", [200, "?"])
def test_the_gradient_of_attention(arch, length):
    text = frit.vjp(attention(length, length, 64))
    simulate(text, f"{arch},processors=2", "--size=136", uses=FAST_PATH[arch])


@each_architecture
@pytest.mark.parametrize(("dtype", "steps", "rows"), [("bf16", 6, 35), ("f32", "?", "?")])
def test_matrix_scans(arch, dtype, steps, rows):
    text = module(matrix_scans(dtype, steps, rows))
    simulate(text, arch, uses=[r"mma\.sync"] * (dtype != "f32"))


@each_architecture
def test_gated_delta_in_chunks(arch):
    q, v, gates = (f"tensor<1x300x2x{shape}bf16>" for shape in ("40x", "72x", ""))
    text = f"""func.func @main(%q: {q}, %k: {q} {{seed.std = 0.08}}, %v: {v},
        %g: {gates} {{seed.range = [-0.2, 0.0]}}, %beta: {gates} {{seed.range = [0.0, 1.0]}})
        -> ({v}, tensor<1x2x40x72xf32>) {{
      %y, %m = fused.gated_delta_net %q, %k, %v, %g, %beta
          : ({q}, {q}, {v}, {gates}, {gates}) -> ({v}, tensor<1x2x40x72xf32>)
      return %y, %m : {v}, tensor<1x2x40x72xf32>
    }}"""
    assert "scf.for" not in emit(text, f"cuda:{arch}", "rangeify")
    simulate(text, arch, uses=[r"mma\.sync"])


@each_architecture
def test_rows_and_columns(arch):
    shapes = ["3x20000xf32", "3x40008xbf16", "37x1001xf16", "?x?xf64"]
    text = "".join(map(softmax, shapes)) + softmax("701x24xf32", axis=0)
    uses = ["shfl"] + [r"st\.shared::cluster"] * (arch == "sm_90a")
    simulate(text, f"{arch},max_threads=128", uses=uses, options="split-threshold=1000000000")


@each_architecture
def test_the_totals_of_a_norms_gradient(arch):
    operands = ["300x200xf32", "200xf32"]
    norm = function("norm", "fused.rms_norm %0 gamma %1", operands, operands[0])
    simulate(frit.vjp(norm), f"{arch},processors=2", options="split-threshold=2")


@pytest.mark.parametrize("dtype", ["i8", "bf16", "f32", "i64"])
def test_transposes(dtype):
    text = ""
    for m, n in [(256, 128), (131, 77)]:
        given, turned = f"{m}x{n}x{dtype}", f"{n}x{m}x{dtype}"
        op = f"view.permute %0 [1, 0] : tensor<{given}> -> tensor<{turned}>"
        text += function(f"turn{m}", op, [given], turned)
    simulate(text, "sm_90a", uses=[r"st\.shared"])


@pytest.mark.parametrize("steps", [35, "?"])
def test_scans(steps):
    text = module(one_kernel_programs(steps))
    simulate(text, "sm_90a", "--size=19", uses=[r"cp\.async\.cg"])


def test_scatters():
    programs = {
        f"by {combiner}": (scatter_rows(combiner), f"9x40x{dtype}", f"300x40x{dtype}", "300x1xi32")
        for combiner, dtype in [("", "i8"), ("sum", "f32"), ("max", "bf16")]
    }
    simulate(module(programs), "sm_90a")


def test_an_index_out_of_range_is_reported_as_on_a_device():
    text = module({"main": (scatter_rows("sum"), "9x40xf32", "30x40xf32", "30x1xi32")})
    flags = ["--simulate", "--check", "--range=arg2=0:20"]
    said = run_tool("frit-run", "-", *flags, source=text, status=1).stdout
    assert "has an index outside 0 to 8 (the clamped results agree)" in said


@pytest.mark.parametrize(("arch", "seeds"), [("sm_80", range(16)), ("sm_90a", range(16, 48))])
def test_random_programs(arch, seeds):
    campaign = Campaign(Runner(Path(tool("frit-run")), ["--simulate", f"--target=cuda:{arch}"]))
    for _, reproducer in campaign.run(seeds):
        pytest.fail(reproducer, pytrace=False)
    assert campaign.checked == len(seeds)


def test_a_module_that_is_compiled_already(tmp_path):
    source, compiled = ROOT / "examples/attention.mlir", tmp_path / "attention.frit"
    run_tool("frit-compile", source, "--target=cpu", "--target=cuda:sm_90a", "-o", compiled)
    assert ": ok" in run_tool("frit-run", compiled, "--simulate", f"--check={source}").stdout


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--target=cpu", "--simulate needs the target cuda, found cpu"),
        ("--target=interpreter", "--simulate needs the target cuda, found interpreter"),
        ("--bench", "--bench, --profile and --tune need a device, not --simulate"),
    ],
)
def test_flags_that_do_not_go_with_it(flag, message):
    done = run_tool("frit-run", ROOT / "examples/softmax.mlir", "--simulate", flag, status=1)
    assert message in done.stderr


def test_sorts():
    simulate(module(test_sort.PATHS), "sm_90a")


def test_scatters_of_many_steps():
    simulate(module(test_scatter.PATHS), "sm_90a", uses=[r"atom\S*\.shared", r"atom\S*\.global"])
