"""Products of quantised factors are right on each of a GPU's paths, and which each takes."""

import itertools
import re

import pytest
import torch

from bench.formats import list_formats, trace_linear, trace_scaled
from frit import ops
from harness import check, emit, module, run, run_tool
from harness.simulator import each_architecture, function, simulate
from test_convolution_cuda import convolution

FORMATS = [name for name in list_formats(8, 128, "f16") if name != "plain"]
E4M3, E5M2 = "f8E4M3FN", "f8E5M2"
TILES = {"sm_80": r"mma\.sync", "sm_90a": r"wgmma\.mma_async"}


def report(text, target):
    return run_tool("frit-compile", "-", f"--target={target}", "--report", source=text).stdout


def thin_layers(step=1):
    """Each format has one vector or a few, and a depth that leaves some warps less to do."""
    sizes = [(1, "bf16"), (11, "f16"), (3, "bf16"), (2, "f32")]
    most = {"int4 in tiles": 8}
    return "".join(
        trace_linear(name, min(m, most.get(name, m)), 1152, 40, real)
        for name, (m, real) in zip(FORMATS[::step], itertools.cycle(sizes))
    )


def segmented_layers():
    """Rows are deep enough for several groups of lanes, or the vectors fill two fragments."""
    sizes = ("int4 signed", 1, 2176, 21), ("int8", 2, 1152, 21), ("int8", 27, 256, 40)
    return "".join(trace_linear(*each) for each in sizes)


def tiled_layers(step=1):
    """The tiles are ragged, and the K tiles outnumber the slots."""
    narrow = trace_linear("int4", 40, 896, 300)  # On wgmma, three producers take turns.
    return narrow + "".join(
        trace_linear(name, 72, 640, 72, ("f16", "bf16")[k % 2])
        for k, name in enumerate(FORMATS[::step])
    )


def byte_products(m):
    pairs = [(E4M3, E4M3), (E5M2, E4M3), ("i8", "i8")]
    return "".join(trace_scaled(m, 400, 200, *pair) for pair in pairs)


def test_formats(target):
    """Lavapipe compiles slowly, and takes every third format."""
    step = 3 if target.startswith("vulkan") else 1
    check(thin_layers(step) + segmented_layers() + tiled_layers(step), target)


def test_products_of_bytes(target):
    check(byte_products(5) + byte_products(136), target)


def test_thin_products_in_the_simulator():
    text = thin_layers() + segmented_layers()
    assert report(text, "cuda:sm_90a").count("thin contraction") == text.count("func.func")
    simulate(text, "sm_90a,processors=1")


def test_weights_are_prefetched_before_the_wait_unless_data_chooses_them():
    def layers(x, w, experts, chosen):
        expert = experts.gather(0, chosen.reshape(1, 1, 1)).reshape(8, 1024)
        return linear(linear(x, w), expert.to("bf16"))

    text = module({"f": (layers, "1x1024xbf16", "1024x1024xbf16", "3x8x1024xi8", "1xi32")})
    assert report(text, "cuda:sm_90a").count("thin contraction") == 2
    plain, gathered = emit(text, "cuda:sm_90a", "ptx").split(".entry")[1:]
    assert plain.rindex("prefetch") < plain.index("griddepcontrol.wait") < plain.index("ld.global")
    assert "prefetch" not in gathered
    simulate(text, "sm_90a")


def test_exact_constants_keep_arithmetic_on_codes_narrow():
    def shifted(by):
        return lambda w: (w.to("f32") - by).to("bf16")

    text = module({"exact": (shifted(7.5), "512xbf16"), "inexact": (shifted(0.1), "512xbf16")})
    exact, inexact = emit(text, "cuda:sm_90a", "ptx").split(".entry")[1:]
    assert ".f32" not in exact and ".f32" in inexact
    simulate(text, "sm_90a")


@each_architecture
def test_tiles_in_the_simulator(arch):
    simulate(tiled_layers(), f"{arch},processors=1", uses=[TILES[arch]])


@pytest.mark.parametrize("arch", ["sm_80", "sm_89", "sm_90a"])
def test_bytes_on_matrix_units(arch):
    """Ampere widens 8-bit floats to f16."""
    floats = [r"f32\.f16\.f16"] if arch == "sm_80" else [r"e4m3\.e4m3", r"e5m2\.e4m3|e4m3\.e5m2"]
    for m, instruction in (5, r"mma\.sync"), (136, TILES.get(arch, "ldmatrix")):
        uses = [f"{instruction}(?s:.*)({types})" for types in (*floats, r"s32\.s8\.s8")]
        simulate(byte_products(m), f"{arch},processors=1", uses=uses)


@pytest.mark.parametrize(("m", "arch"), [(1, "sm_89"), (24, "sm_89"), (24, "sm_90a")])
def test_long_sums_of_8_bit_floats_do_not_drift(m, arch):
    """All terms are positive, so the bits that tensor cores drop would add up."""
    a, b = (f"{rows}x2016x{E4M3} {{seed.range = [0.5, 1.0]}}" for rows in (m, 24))
    simulate(function("main", "axis.contract %0, %1 over [1] x [1]", [a, b], f"{m}x24xf32"), arch)


def linear(x, w):
    return ops.contract(x, w, lhs_over=len(x.shape) - 1, rhs_over=1)


def scale(codes, scales):
    return codes.to(scales.dtype) * scales


def uncommon_products(m):
    """Quantised factors in every place, beside views, and at sizes that suit no vector."""
    int4 = list_formats(24, 256, "bf16", group=32)["int4"]
    x, codes, scales = f"{m}x256xbf16", "24x256xi8", "24x1xbf16"

    def gated(x, *tensors):
        gate, up = (linear(x, int4[1](*tensors[k : k + 2]).reshape(24, 256)) for k in (0, 2))
        return gate.apply("silu") * up

    def experts(x, w, s, chosen):
        w, s = (each.gather(0, chosen.reshape(2, 1, 1)) for each in (w, s))
        return ops.contract(x, scale(w, s), lhs_batch=0, rhs_batch=0, lhs_over=2, rhs_over=2)

    def look_up(x, w, book):
        return linear(x, book.gather(0, (w.to("i32") - 1).reshape(-1)).reshape(21, 200))

    def on_codes(x, w):
        return linear(x, w.to("f16"))

    return {
        "gated": (gated, x, *int4[0] * 2),
        "three layers": (lambda x, *ws: [linear(x, w.to("bf16")) for w in ws], x, *[codes] * 3),
        "weights first": (lambda x, w, s: linear(scale(w, s), x), x, codes, scales),
        "both": (
            lambda a, s, b, t: linear(scale(a, s), scale(b, t)),
            *(f"{m}x256x{E4M3}", f"{m}x1xbf16", codes, scales),
        ),
        "experts": (experts, f"2x{m}x256xbf16", f"5x{codes}", f"5x{scales}", "2xi32"),
        "odd": (on_codes, f"{m}x139xf16", "21x139xi8"),
        "ragged depth": (
            lambda x, w, s: linear(x, (w.to("f16") + 3) / s),
            *(f"{m}x200xf16", "21x200xu8", "1x200xf16 {seed.range = [1.0, 2.0]}"),
        ),
        "no code is zero": (look_up, f"{m}x200xf16", "21x200xu8 {seed.range = [1, 9]}", "9xf16"),
        "misaligned": (on_codes, f"{m}x256xf16", f"{codes} {{frit.align = 1}}"),
        "flipped": (lambda x, w: on_codes(x, w.flip(1)), f"{m}x256xf16", codes),
        "padded": (lambda x, w: on_codes(x, w.pad([3, 5], [1, 3])), f"{m}x256xf16", "20x248xi8"),
        "booleans": (on_codes, f"{m}x256xf16", "24x256xi1"),
        "unsigned": (
            lambda a, b: ops.contract(a, b, lhs_over=1, rhs_over=1, dtype="u32"),
            *(f"{m}x256xu8", "24x256xu8"),
        ),
        "wrapping": (linear, f"{m}x256xi8", codes),
        "bytes across the depth": (
            lambda a, b: ops.contract(a, b, lhs_over=0, rhs_over=0, dtype="i32"),
            *(f"256x{m}xi8", "256x48xi8"),
        ),
    }


def run_time_sizes():
    def multiply(x, w, s):
        return linear(x, scale(w, s))

    def multiply_bytes(a, b):
        return ops.contract(a, b, lhs_over=1, rhs_over=1, dtype="i32")

    return {
        "any": (multiply, "?x?xbf16", "?x?xi8", "?x1xbf16"),
        "hinted": (multiply, "?x256xbf16 {frit.hints = [2]}", "24x256xi8", "24x1xbf16"),
        "bytes": (multiply_bytes, "?x256xi8", "?x256xi8"),
    }


def convolutions():
    def convolve(x, w, s):
        return convolution()(x, scale(w, s))

    def embed(image, w):
        return ops.convolution(image.to("f16") / 255, w, strides=[8, 8])

    def convolve_bytes(x, w):
        windows = x.pad([0, 1, 1, 0], [0, 1, 1, 0]).window(1, 3).window(2, 3)
        return ops.contract(windows, w, lhs_over=[4, 5, 3], rhs_over=[1, 2, 3], dtype="i32")

    return {
        "integers": (convolve_bytes, "1x9x9x112xi8", "24x3x3x112xi8"),
        "quantised filters": (convolve, "1x9x9x48xbf16", "24x3x3x48xi8", "24x1x1x1xbf16"),
        "an image of bytes": (embed, "2x3x40x32xu8", "24x3x8x8xf16"),
    }


@pytest.mark.parametrize("m", [2, 48])
def test_uncommon_products(m, target):
    check(module(uncommon_products(m)), target)


@pytest.mark.parametrize(("m", "arch"), [(2, "sm_90a"), (48, "sm_80"), (48, "sm_90a")])
def test_uncommon_products_in_the_simulator(m, arch):
    simulate(module(uncommon_products(m)), f"{arch},processors=1")


def test_run_time_sizes_and_convolutions(target):
    check(module(run_time_sizes() | convolutions()), target, "--size=136")


@each_architecture
def test_run_time_sizes_and_convolutions_in_the_simulator(arch):
    simulate(module(run_time_sizes() | convolutions()), f"{arch},processors=2", "--size=144")
    simulate(module(run_time_sizes()), f"{arch},processors=2", "--size=19")


def exact_products(real):
    """Sums of small integers are exact, so a code that is off by one shows."""

    def multiply(unpack):
        def body(x, w):
            codes = unpack(w).reshape(16, -1).to(real)
            return ops.contract(x.to(real), codes, lhs_over=1, rhs_over=1, dtype="f32").to("i32")

        return body, "2x512xi8 {seed.range = [1, 9]}"

    def halves(w):
        return ops.stack([w & 255, w >> 8 & 255], 2)

    def across_bytes(w):
        return ops.stack([w >> shift & 7 for shift in range(3, 27, 3)], 2)

    u8, i8 = "16x512xu8 {seed.range = [0, 255]}", "16x512xi8 {seed.range = [-128, 127]}"
    pairs, words = i8.replace("512", "256"), "16x64xi32 {seed.range = [-2147483648, 2147483647]}"
    programs = {
        "signed": (lambda w: w, i8),
        "unsigned": (lambda w: w, u8),
        "centred": (lambda w: w.to("i32") - 128, u8),
        "rounded": (lambda w: w.to("i32") + 63, u8),
        "wraps": (lambda w: w + 9, i8),
        "seven bits": (lambda w: (w >> 1) - 50, i8),
        "nibbles": (lambda w: ops.stack([w << 4 >> 4, w >> 4], 2), pairs),
        "mixed signs": (lambda w: ops.stack([w & 15, w >> 4], 2), pairs),
        "less zeros": (lambda w: w.to("i32") - w.narrow(1, 3, 1).to("i32"), u8),
        "halves": (halves, "16x256xi16 {seed.range = [-32768, 32767]}"),
        "across bytes": (across_bytes, words),
        "top of a word": (lambda w: ops.stack([w << 4 * k >> 28 for k in range(8)], 2), words),
    }
    return module({name: (*multiply(unpack), codes) for name, (unpack, codes) in programs.items()})


def test_codes_widen_exactly(target):
    """Only CUDA has a way of its own for each type."""
    for real in ["bf16", "f16", "f32"] if target.startswith("cuda") else ["bf16"]:
        check(exact_products(real), target)


@pytest.mark.parametrize("real", ["f16", "bf16", "f32"])
def test_codes_widen_exactly_in_the_simulator(real):
    simulate(exact_products(real), "sm_90a" if real == "f16" else "sm_80", uses=["lop3"])


@each_architecture
def test_split_sums_of_quantised_factors(arch):
    text = trace_scaled(24, 2176, 24, "i8") + trace_linear("int4", 24, 2176, 24)
    assert report(text, f"cuda:{arch}").count("partial results") == 2
    simulate(text, arch)


@pytest.mark.parametrize("name", ["uint8 with zeros", "int4 signed", "int4 in tiles"])
def test_codes_are_loaded_in_vectors_and_widened_without_a_conversion(name):
    ptx = emit(trace_linear(name, 1, 4096, 4096), "cuda:sm_90a", "ptx")
    assert "ld.global.nc.v" in ptx and not re.search(r"cvt\.rn\.\w+\.[su]\d", ptx)


@pytest.mark.parametrize("m", [1, 8, 64, 512])
def test_no_format_is_stored_or_copied_or_misses_the_matrix_units(m):
    text = "".join(trace_linear(name, m, 4096, 14336) for name in FORMATS)
    entries = emit(text, "cuda:sm_90a", "schedule")
    assert entries.count("kernel.entry") == entries.count("contraction on") == len(FORMATS)
    assert entries.count("on mma.sync" if m <= 16 else "on wgmma") == len(FORMATS)


def test_weights_are_widened_once_for_thousands_of_rows():
    text = "".join(trace_linear(name, 4096, 4096, 14336) for name in FORMATS)
    said = report(text, "cuda:sm_90a")
    products = re.findall(r"contraction on wgmma.*\n.*\n *formula: (.*)", said)
    assert len(products) == len(FORMATS) and "missed" not in said
    assert all(re.search(r"\] \* tmp\d+\[[^]]*\] for", each) for each in products)


def test_layers_widen_their_weights_in_turn():
    def layers(x, *codes):
        for w in codes:
            x = linear(x, (w.to("bf16") - 3) * 0.25)
        return x

    text = module({"main": (layers, "1024x8192xbf16", *["8192x8192xi8"] * 8)})
    launches = re.findall(r"kernel.launch @(\w+)", emit(text, "cuda:sm_90a", "schedule"))
    assert launches == ["main_0", "main_1"] * 8


def test_the_codes_of_a_word_go_to_one_tile():
    ptx = emit(trace_linear("int4 words along N", 64, 4096, 14336), "cuda:sm_90a", "ptx")
    assert "st.global.b16" not in ptx and "ld.global.nc.b16" not in ptx


def test_costly_weights_and_keys_are_stored_for_many_rows():
    def attend(q, k, v):
        return ops.attention(q, k.to("bf16"), v.to("bf16"))

    def costly(x, w):
        return linear(x, w.to("bf16").exp())

    keys = "1x8x2048x64xi8"
    programs = {
        "attend": (attend, "1x8x2048x64xbf16", keys, keys),
        "costly": (costly, "2048x1024xbf16", "1024x1024xi8"),
    }
    said = report(module(programs), "cuda:sm_90a")
    assert said.count(": map") >= 2 and said.count("on wgmma") == 2 and "missed" not in said


def test_a_mask_on_windows_is_no_quantised_factor():
    """This is how a gradient passes a relu and reaches a convolution."""

    def convolve(grad, mask, w):
        return convolution()(ops.where(mask == 0, 0, grad).to("bf16"), w)

    program = convolve, "8x32x32x64xf32", "8x32x32x64xi8", "128x3x3x64xbf16"
    said = report(module({"convolve": program}), "cuda:sm_90a")
    assert ": map" in said and "on wgmma" in said


def test_integers_of_24_bits_or_more_round_to_bf16_once(target):
    """f32 would round the first of these to a tie. Codes need no such care."""
    text = module({"main": (lambda x: ((x & 0x1FFFFFF) + 1).to("bf16"), "3xi32")})
    x = torch.tensor([0x1010000, 0x100FFFF, 5], dtype=torch.int32)
    assert run(text, target, x)[0].tolist() == [0x1020000, 0x1000000, 6]
