"""The simulator finds faults that are planted in the PTX of kernels that are right."""

import ctypes
import re

import pytest

import frit
from harness import ROOT, run_tool
from harness.simulator import attention, function, product, softmax

HOPPER_PRODUCT = product(128, 648, 256), "sm_90a,processors=1"
CLUSTER_PRODUCT = product(256, 648, 256), "sm_90a,processors=2"
AMPERE_PRODUCT = product(128, 328, 128), "sm_80,processors=1"
GRADIENT = frit.vjp(attention(256, 256, 128, flags="", heads=1)), "sm_90a,processors=2"
ATTENTION = attention(256, 520, 64, flags="", heads=1), "sm_90a,processors=1"
CLUSTER_ROWS = softmax("3x20000xf32"), "sm_90a,max_threads=128"
NORM = function("norm", "fused.rms_norm %0", ["5x1000xf32"], "5x1000xf32"), "sm_80"

LAST_WAIT_FOR_STORES = r"cp\.async\.bulk\.wait.*(?!(?s:.*)cp\.async\.bulk\.wait)"

THREAD = r"block \d+, thread \d+, line \d+ "
FAULT = r"kernel '\w+', " + THREAD


def checksum(data):
    xxh3 = ctypes.CDLL("libxxhash.so.0").XXH3_64bits
    xxh3.argtypes, xxh3.restype = [ctypes.c_char_p, ctypes.c_size_t], ctypes.c_uint64
    return xxh3(data, len(data)).to_bytes(8, "little")


@pytest.fixture
def plant(tmp_path):
    """What `frit-run --check` says of a program once `pattern` is replaced in its PTX."""

    def run(program, pattern, replacement, count=0, status=1):
        source, compiled = tmp_path / "source.mlir", tmp_path / "planted.frit"
        source.write_text(program[0])
        flags = [f"--target=cuda:{program[1]}", "--pipeline-options=split-threshold=1000000000"]
        run_tool("frit-compile", source, *flags, "-o", compiled)
        file = compiled.read_bytes()
        start, end = re.search(rb"\.version .*\n}\n", file, re.S).span()
        # The PTX must keep its length. It has room for more once its indentation is gone.
        ptx = re.sub(r"[ \t]+", " ", file[start:end].decode()).replace("\n ", "\n")
        planted, replaced = re.subn(pattern, replacement, ptx, count=count)
        assert replaced > 0 and len(planted) <= end - start
        body = file[16:start] + planted.ljust(end - start).encode() + file[end:]
        compiled.write_bytes(file[:8] + checksum(body) + body)
        done = run_tool("frit-run", compiled, "--simulate", f"--check={source}", status=status)
        return done.stdout + done.stderr

    return run


def race(later, earlier, lacking="barrier or wait"):
    """The report of a race between two instructions, given how each starts."""
    first, second = (rf"`(@\S+ )?{re.escape(start)}[^`]*`" for start in (later, earlier))
    return rf"{FAULT}{first}: race: .* no {lacking} orders that after the \w+ by {THREAD}{second}"


@pytest.mark.parametrize(
    "program", [HOPPER_PRODUCT, CLUSTER_PRODUCT, AMPERE_PRODUCT, ATTENTION, CLUSTER_ROWS, NORM]
)
def test_the_programs_are_right_without_a_fault(plant, program):
    assert ": ok" in plant(program, "ret;", "exit;", status=0)


def test_a_missing_wait_on_an_mbarrier(plant):
    last_before_a_product = r"mbarrier\.try_wait\S+ (%p\d+).*(?=(?s:(?!try_wait).)*wgmma\.mma)"
    said = plant(HOPPER_PRODUCT, last_before_a_product, r"mov.pred \1, 1;", count=1)
    assert re.search(race("wgmma.mma_async", "cp.async.bulk.tensor"), said)


@pytest.mark.parametrize("program", [HOPPER_PRODUCT, CLUSTER_PRODUCT])
def test_a_stage_that_is_released_too_early(plant, program):
    """The product that reads the stage may still run when the next load overwrites it."""
    said = plant(program, r"(wgmma\.wait_group\S+) 1;", r"\1 2;")
    assert re.search(race("cp.async.bulk.tensor", "wgmma.mma_async"), said)


def test_a_wrong_swizzle_in_the_descriptors(plant):
    """Their top two bits ask for rows of 64 bytes in the place of 128."""
    program = product(128, 136, 128, rhs_transposed=True), "sm_90a"
    said = plant(program, r"\b46116\d{14}\b", lambda bits: str(int(bits[0]) ^ 3 << 62))
    assert "MISMATCH" in said


def test_a_wrong_swizzle_in_the_stores(plant):
    """Two chunks of each row change places on their way to TMA."""
    said = plant(
        HOPPER_PRODUCT,
        r"(xor\.b32 %r\d+, %r\d+), (8|16|32);",
        lambda found: f"{found[1]}, { {'8': 16, '16': 8, '32': 32}[found[2]] };",
    )
    assert "MISMATCH" in said


@pytest.mark.parametrize(
    ("program", "removed", "report"),
    [
        (AMPERE_PRODUCT, r"cp\.async\.wait_group.*", race("ldmatrix", "cp.async.cg")),
        (AMPERE_PRODUCT, r"bar\.sync.*", race("ldmatrix", "cp.async.cg")),
        (NORM, r"bar\.sync.*", race("ld.shared", "st.shared") + "|" + race("st.sh", "ld.sh")),
        (HOPPER_PRODUCT, r"bar\.warp\.sync.*", race("cp.async.bulk.tensor", "st.shared")),
        (HOPPER_PRODUCT, r"cp\.async\.bulk\.wait.*", race("st.shared", "cp.async.bulk.tensor")),
        (
            HOPPER_PRODUCT,
            r"fence\.proxy\.async.*",
            race("cp.async.bulk.tensor", "st.shared", lacking="fence.proxy.async"),
        ),
        (HOPPER_PRODUCT, r"wgmma\.wait_group\S+ 0;", FAULT + ".*race: it uses the sums of a wgmma"),
        (HOPPER_PRODUCT, r"wgmma\.fence.*", FAULT + ".*race: no wgmma.fence"),
        (HOPPER_PRODUCT, r"bar\.sync.*", FAULT + "`mbarrier.*race: no mbarrier.init"),
        (CLUSTER_ROWS, r"barrier\.cluster.*", FAULT + "`st.shared::cluster.*race: .* the start of"),
        (HOPPER_PRODUCT, LAST_WAIT_FOR_STORES, FAULT + ".*race: .* before the end of block 0"),
        (HOPPER_PRODUCT, r"mbarrier\.arrive\.shared.*", f"deadlock: {THREAD}`mbarrier.try_wait"),
        (ATTENTION, r"bar\.arrive.*", f"deadlock: .*{THREAD}`bar.sync"),
        (ATTENTION, r"setmaxnreg\.dec.*", f"deadlock: .*{THREAD}`setmaxnreg.inc"),
    ],
    ids=lambda value: re.sub(r"\W+", "_", value)[:24] if isinstance(value, str) else value[1],
)
def test_an_instruction_that_is_missing(plant, program, removed, report):
    said = plant(program, removed, "")
    assert re.search(report, said), said


def test_bytes_that_never_arrive(plant):
    said = plant(HOPPER_PRODUCT, r"(mbarrier\.arrive\.expect_tx.*\]), \S+;", r"\1, 999999;")
    assert re.search(rf"kernel '\w+', deadlock: .*{THREAD}`mbarrier\S+.*waits for the bytes", said)


def test_global_memory_before_the_earlier_launch_has_ended(plant):
    several_kernels = (ROOT / "examples/lora_matmul.mlir").read_text(encoding="utf-8"), "sm_90a"
    said = plant(several_kernels, r"griddepcontrol\.wait;", "")
    assert re.search(FAULT + ".*race: .* before griddepcontrol.wait", said)


def test_two_blocks_that_write_one_place(plant):
    said = plant(NORM, r"%ctaid\.x", "0")
    assert re.search(race("st.global", "st.global"), said), said
    assert "block 1, thread" in said and "by block 0, thread" in said


def test_a_read_only_load_of_what_the_kernel_has_written(plant):
    store = r"(@%p\d+ )?st\.global(\S+) (\[.*\]), (\{.*\});"
    assert ": ok" in plant(NORM, store, r"\g<0> \1ld.global\2 \4, \3;", status=0)
    said = plant(NORM, store, r"\g<0> \1ld.global.nc\2 \4, \3;")
    assert re.search(FAULT + "`[^`]*ld.global.nc.*race: .* after the write by", said), said


@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        (r"@%p\d+ (ld\.global)", r"\1", "out of bounds: 16 bytes at byte 20000 of parameter 0"),
        (r"(st\.global\S+ \[%rd\d+)\]", r"\1+-16]", "out of bounds: 16 bytes at byte -16 of"),
        (
            r"(st\.shared\S+ \[%r\d+)\]",
            r"\1+4096]",
            r"out of bounds: 4 bytes at byte 4\d+ of shared",
        ),
        (r"(ld\.global.*\[%rd\d+)\]", r"\1+4]", "misaligned: .* parameter 0 is no multiple of 16"),
        (
            r"(st\.shared\S+ \[%r\d+)\]",
            r"\1+-2]",
            "misaligned: .* shared memory is no multiple of 4",
        ),
        (r"\[(\w+_param_)1\]", r"[\g<1>0]", "it writes parameter 0, which is declared read-only"),
    ],
)
def test_a_stray_access(plant, pattern, replacement, report):
    said = plant(NORM, pattern, replacement)
    assert re.search(f"{FAULT}`[^`]*`: {report}", said), said


@pytest.mark.parametrize(
    ("pattern", "replacement", "report"),
    [
        (r"shfl\.sync\.bfly", "shfl.sync.up", "the simulator does not know this instruction"),
        (r"mul\.rn\.f32", "mul.rz.f32", "the simulator does not know the modifier .rz"),
        (r"%tid\.x", "%clock", "the simulator expected a register that it knows.* '%clock'"),
        (r"bar\.sync 0", "bar.sync 0, 32, 1", "the simulator expected fewer operands"),
    ],
)
def test_what_it_does_not_know_is_an_error(plant, pattern, replacement, report):
    said = plant(NORM, pattern, replacement)
    assert re.search(rf"kernel 'norm_0', line \d+ `[^`]*`: {report}", said), said


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"ld\.acquire\.gpu\.global\.b32 (%r\d+), \[.*\];", r"mov.b32 \1, 1000;"),
        (r"cp\.async\.bulk\.wait_group 0;", ""),
    ],
    ids=["no wait for the turn", "a turn passed on before the sums are written"],
)
def test_sums_of_blocks_that_nothing_orders(plant, pattern, replacement):
    said = plant(GRADIENT, pattern, replacement)
    assert re.search(r"bulk.*: race: it writes .* of parameter .* after the write by .*bulk", said)
