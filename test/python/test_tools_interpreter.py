"""The interpreter's primitives equal NumPy, and Python's own integers."""

import itertools
import math

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from harness import run_tool

NAMES = {"float16": "f16", "float32": "f32", "float64": "f64", "bool": "i1"}
RANDOM = np.random.default_rng(0)


def element(array):
    return NAMES.get(array.dtype.name, f"i{8 * array.itemsize}")


def tensor(array):
    return "tensor<" + "".join(f"{n}x" for n in array.shape) + element(array) + ">"


def normal(*shape, dtype=np.float32):
    return RANDOM.standard_normal(shape).astype(dtype)


class Batch:
    """Functions with their arguments and expected results, for one run of frit-run."""

    def __init__(self, folder):
        self.folder, self.text, self.inputs, self.expected = folder, "", {}, {}

    def add(self, body, arguments, expected, rtol=0.0):
        """`body` makes %y from %a, %b, %c. In it $a, $b, $c and $y are their types."""
        name, expected = f"f{len(self.expected)}", np.asarray(expected)
        arrays = dict(zip("abc", map(np.asarray, arguments), strict=False))
        signature = ", ".join(f"%{key}: ${key}" for key in arrays)
        text = f"func.func @{name}({signature}) -> $y {{\n{body}\nreturn %y : $y\n}}\n"
        for key, array in (arrays | {"y": expected}).items():
            text = text.replace(f"${key}", tensor(array))
        self.text += text
        self.inputs |= {f"{name}.arg{i}": a.copy() for i, a in enumerate(arrays.values())}
        self.expected[name] = (expected, rtol, body)

    def add_map(self, body, arguments, expected, rtol=0.0):
        """`body` makes the scalar %r from %p, %q, %s."""
        count = len(arguments)
        bound = ", ".join(["%p = %a", "%q = %b", "%s = %c"][:count])
        types = ", ".join(["$a", "$b", "$c"][:count])
        result = element(np.asarray(expected))
        text = f"%y = pw.map ({bound}) : ({types}) -> $y {{ {body}\npw.yield %r : {result} }}"
        self.add(text, arguments, expected, rtol)

    def check(self, *flags):
        files = [self.folder / "in.safetensors", self.folder / "out.safetensors"]
        save_file(self.inputs, files[0])
        flags = ["--target=interpreter", f"--input={files[0]}", f"--output={files[1]}", *flags]
        run_tool("frit-run", "-", *flags, source=self.text)
        results = load_file(files[1])
        for name, (expected, rtol, body) in self.expected.items():
            found = results[f"{name}.result0" if len(self.expected) > 1 else "result0"]
            if rtol:
                np.testing.assert_allclose(found, expected, rtol, err_msg=body, strict=True)
                continue
            np.testing.assert_array_equal(found, expected, err_msg=body, strict=True)
            if expected.dtype.kind == "f":
                assert (np.signbit(found) == np.signbit(expected))[expected == 0].all(), body


@pytest.fixture
def batch(tmp_path):
    with np.errstate(all="ignore"):
        yield Batch(tmp_path)


def wrap(values, bits):
    return np.array([v % 2**bits for v in values], f"uint{bits}").view(f"int{bits}")


def truncating(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


# Of the signed operands a and b, the unsigned ones u and v, and the width n.
INTEGER_OPS = {
    "arith.addi %p, %q": lambda a, b, u, v, n: a + b,
    "arith.subi %p, %q": lambda a, b, u, v, n: a - b,
    "arith.muli %p, %q": lambda a, b, u, v, n: a * b,
    "arith.divsi %p, %q": lambda a, b, u, v, n: b and truncating(a, b),
    "arith.divui %p, %q": lambda a, b, u, v, n: v and u // v,
    "arith.floordivsi %p, %q": lambda a, b, u, v, n: b and a // b,
    "arith.ceildivsi %p, %q": lambda a, b, u, v, n: b and -(-a // b),
    "arith.ceildivui %p, %q": lambda a, b, u, v, n: v and (u + v - 1) // v,
    "arith.remsi %p, %q": lambda a, b, u, v, n: a - b * truncating(a, b) if b else a,
    "arith.remui %p, %q": lambda a, b, u, v, n: u % v if v else u,
    "arith.andi %p, %q": lambda a, b, u, v, n: a & b,
    "arith.ori %p, %q": lambda a, b, u, v, n: a | b,
    "arith.xori %p, %q": lambda a, b, u, v, n: a ^ b,
    "arith.shli %p, %q": lambda a, b, u, v, n: a << v if v < n else 0,
    "arith.shrsi %p, %q": lambda a, b, u, v, n: a >> v,
    "arith.shrui %p, %q": lambda a, b, u, v, n: u >> v,
    "arith.maxsi %p, %q": lambda a, b, u, v, n: max(a, b),
    "arith.minsi %p, %q": lambda a, b, u, v, n: min(a, b),
    "arith.maxui %p, %q": lambda a, b, u, v, n: max(u, v),
    "arith.minui %p, %q": lambda a, b, u, v, n: min(u, v),
    "math.absi %p": lambda a, b, u, v, n: abs(a),
    "math.ctlz %p": lambda a, b, u, v, n: n - u.bit_length(),
    "math.cttz %p": lambda a, b, u, v, n: (u & -u).bit_length() - 1 if u else n,
    "math.ctpop %p": lambda a, b, u, v, n: bin(u).count("1"),
    "math.ipowi %p, %q": lambda a, b, u, v, n: pow(a, v, 2**n) if b >= 0 or abs(a) == 1 else 0,
}


@pytest.mark.parametrize("n", [8, 16, 32, 64])
def test_integer_ops(batch, n):
    values = [0, 1, -1, 2, 3, -7, n - 1, n, 100, 2 ** (n - 1) - 1, -(2 ** (n - 1))]
    rows = [(a, b, a % 2**n, b % 2**n, n) for a, b in itertools.product(values, values)]
    x, y = wrap([row[0] for row in rows], n), wrap([row[1] for row in rows], n)
    for op, formula in INTEGER_OPS.items():
        batch.add_map(f"%r = {op} : i{n}", [x, y], wrap([formula(*row) for row in rows], n))

    signed, unsigned = [a * b >> n for a, b, *_ in rows], [u * v >> n for *_, u, v, _ in rows]
    batch.add_map(f"%l, %r = arith.mulsi_extended %p, %q : i{n}", [x, y], wrap(signed, n))
    batch.add_map(f"%l, %r = arith.mului_extended %p, %q : i{n}", [x, y], wrap(unsigned, n))
    carries = [u + v >= 2**n for *_, u, v, _ in rows]
    batch.add_map(f"%l, %r = arith.addui_extended %p, %q : i{n}, i1", [x, y], carries)
    u, v = x.view(f"uint{n}"), y.view(f"uint{n}")
    for predicate, holds in {"eq": x == y, "slt": x < y, "sge": x >= y, "ugt": u > v}.items():
        batch.add_map(f"%r = arith.cmpi {predicate}, %p, %q : i{n}", [x, y], holds)
    batch.check()


def test_booleans(batch):
    x, y = np.array([False, False, True, True]), np.array([False, True, False, True])
    for op, expected in {"andi": x & y, "ori": x | y, "xori": x ^ y, "addi": x ^ y}.items():
        batch.add_map(f"%r = arith.{op} %p, %q : i1", [x, y], expected)
    batch.add_map("%r = arith.cmpi slt, %p, %q : i1", [x, y], x & ~y)
    batch.add_map("%r = arith.extui %p : i1 to i32", [x], x.astype(np.int32))
    batch.add_map("%r = arith.extsi %p : i1 to i32", [x], -x.astype(np.int32))
    batch.add_map("%r = arith.uitofp %p : i1 to f32", [x], x.astype(np.float32))
    batch.add_map("%r = arith.trunci %p : i8 to i1", [np.int8([2, 3])], [False, True])
    a, b = normal(4), normal(4)
    batch.add_map("%r = arith.select %p, %q, %s : f32", [x, a, b], np.where(x, a, b))
    batch.check()


EXACT_OPS = {
    "arith.addf %p, %q": np.add,
    "arith.subf %p, %q": np.subtract,
    "arith.mulf %p, %q": np.multiply,
    "arith.divf %p, %q": np.divide,
    "arith.remf %p, %q": np.fmod,
    "math.copysign %p, %q": np.copysign,
    "arith.negf %p": np.negative,
    "math.absf %p": np.abs,
    "math.sqrt %p": np.sqrt,
    "math.ceil %p": np.ceil,
    "math.floor %p": np.floor,
    "math.trunc %p": np.trunc,
    "math.roundeven %p": np.rint,
    "math.isnan %p": np.isnan,
    "math.isinf %p": np.isinf,
    "math.isfinite %p": np.isfinite,
    "arith.cmpf olt, %p, %q": np.less,
    "arith.cmpf une, %p, %q": np.not_equal,
}
SAME_NAME = "cbrt cos cosh exp exp2 expm1 log log10 log1p log2 sin sinh tan tanh"
INEXACT_OPS = {
    **{f"math.{name} %p": getattr(np, name) for name in SAME_NAME.split()},
    **{
        f"math.a{name} %p": getattr(np, f"arc{name}")
        for name in ("cos", "cosh", "sin", "sinh", "tan", "tanh")
    },
    "math.atan2 %p, %q": np.arctan2,
    "math.powf %p, %q": np.power,
    "math.erf %p": np.vectorize(math.erf),
    "math.erfc %p": np.vectorize(math.erfc),
    "math.rsqrt %p": lambda x: 1 / np.sqrt(x),
}


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_float_ops(batch, dtype):
    info = np.finfo(dtype)
    special = [0, -0.0, 1, -1, 0.5, -2.5, 3.5, np.inf, -np.inf, np.nan, info.max, info.tiny / 4]
    values = np.array([*special, *normal(12, dtype=dtype)], dtype)
    x, y = (grid.ravel() for grid in np.meshgrid(values, values))
    for op, formula in EXACT_OPS.items():
        batch.add_map(f"%r = {op} : {element(x)}", [x, y], formula(*[x, y][: op.count("%")]))
    for op, formula in INEXACT_OPS.items():
        expected = formula(*np.float64([x, y][: op.count("%")])).astype(dtype)
        batch.add_map(f"%r = {op} : {element(x)}", [x, y], expected, rtol=max(info.eps, 1e-14))
    normals = np.isfinite(x) & (abs(x) >= info.tiny)
    batch.add_map(f"%r = math.isnormal %p : {element(x)}", [x], normals)
    batch.check()


def test_extrema_and_fma(batch):
    x, y = np.float32([np.nan, 1, 0, -0.0, 2]), np.float32([1, np.nan, -0.0, 0, 3])
    batch.add_map("%r = arith.maximumf %p, %q : f32", [x, y], np.float32([np.nan, np.nan, 0, 0, 3]))
    lowest = np.float32([np.nan, np.nan, -0.0, -0.0, 2])
    batch.add_map("%r = arith.minimumf %p, %q : f32", [x, y], lowest)
    batch.add_map("%r = arith.maxnumf %p, %q : f32", [x[:2], y[:2]], np.float32([1, 1]))
    batch.add_map("%r = math.round %p : f32", [np.float32([2.5, -0.5])], np.float32([3, -1]))
    a = np.float32([1 + 2**-12])
    batch.add_map("%r = math.fma %p, %q, %s : f32", [a, a, -a * a], np.float32([2**-24]))
    batch.check()


def test_casts(batch):
    x = np.float32([1.9, -1.9, 300, -300, np.inf, -np.inf, np.nan, 2.0**63])
    batch.add_map(
        "%r = arith.fptosi %p : f32 to i8", [x], np.int8([1, -1, *[127, -128] * 2, 0, 127])
    )
    batch.add_map("%r = arith.fptoui %p : f32 to i8", [x], np.int8([1, 0, -1, 0, -1, 0, 0, -1]))
    top = 2**63 - 1
    expected = np.int64([1, -1, 300, -300, top, -top - 1, 0, top])
    batch.add_map("%r = arith.fptosi %p : f32 to i64", [x], expected)
    # By way of f64, the first would round twice, and down.
    long = np.int64([2**60 + 2**36 + 1, -(2**63), -1])
    batch.add_map(
        "%r = arith.sitofp %p : i64 to f32", [long], np.float32([2**60 + 2**37, -top, -1])
    )
    batch.add_map("%r = arith.uitofp %p : i64 to f64", [long], long.view(np.uint64).astype(float))
    near = np.float32([1.0001, -1.0001])
    batch.add_map("%r = arith.truncf %p upward : f32 to f16", [near], np.float16([1 + 2**-10, -1]))
    batch.check()


def test_every_16_bit_float_keeps_its_bits_and_rounds_to_even(batch):
    bits = np.arange(-(2**15), 2**15).astype(np.int16)
    for kind in ("f16", "bf16"):
        there_and_back = (
            f"%f = arith.bitcast %p : i16 to {kind}\n%r = arith.bitcast %f : {kind} to i16"
        )
        batch.add_map(there_and_back, [bits], bits)
    halves = bits.view(np.float16)
    batch.add_map("%r = arith.extf %p : f16 to f32", [halves], halves.astype(np.float32))

    # Ties, and their neighbours, of both formats at every exponent.
    low = [tie + offset for tie in (0x1000, 0x3000, 0x8000) for offset in (-1, 0, 1)]
    words = (bits.astype(np.int32)[::7, None] << 16 | np.int32(low)).ravel()
    words = words[np.isfinite(words.view(np.float32))]
    x = words.view(np.float32)
    batch.add_map("%r = arith.truncf %p : f32 to f16", [x], x.astype(np.float16))
    narrow = "%f = arith.truncf %p : f32 to bf16\n%r = arith.bitcast %f : bf16 to i16"
    batch.add_map(narrow, [x], ((words + 0x7FFF + (words >> 16 & 1)) >> 16).astype(np.int16))
    batch.check()


@pytest.mark.parametrize(("flags", "expected"), [([], 0), (["--f64"], 1)])
def test_each_op_rounds_unless_in_f64(batch, flags, expected):
    body = "%t = arith.addf %p, %q : f16\n%r = arith.subf %t, %p : f16"
    batch.add_map(body, [np.float16([4096]), np.float16([1])], np.float16([expected]))
    batch.check(*flags)


def test_views(batch):
    x, z, row = normal(3, 4, 5), normal(3, 2, 5), normal(4, 1)
    i, j = RANDOM.integers(0, 3, (2, 4, 7), np.int8), RANDOM.integers(0, 5, (2, 4, 7))
    windows = np.lib.stride_tricks.sliding_window_view(x, 3, axis=2)[:, :, ::2, ::2]
    updated = np.concatenate([x[:, :1], z, x[:, 3:]], 1)
    fill = "%c = arith.constant 9.0 : f32\n"
    for op, arguments, expected in [
        ("reshape %a to [6, 10] : $a -> $y", [x], x.reshape(6, 10)),
        ("expand %a to [2, 4, 3] : $a -> $y", [row], np.broadcast_to(row, (2, 4, 3))),
        ("permute %a [2, 0, 1] : $a -> $y", [x], x.transpose(2, 0, 1)),
        ("flip %a axes [0, 2] : $a", [x], x[::-1, :, ::-1]),
        ("narrow %a axis 2 start 1 size 2 step 3 : $a -> $y", [x], x[..., 1::3]),
        ("narrow %a axis 1 start 4 size 0 : $a -> $y", [x], x[:, 4:]),
        ("narrow %a axis 1 start (%b : $b) size 2 : $a -> $y", [x, np.int32(2)], x[:, 2:]),
        ("concat %a, %b, %a axis 1 : ($a, $b, $a) -> $y", [x, z], np.concatenate([x, z, x], 1)),
        ("stack %a, %b axis 2 : ($a, $b) -> $y", [x, -x], np.stack([x, -x], 2)),
        ("window %a axis 2 size 2 stride 2 dilation 2 : $a -> $y", [x], windows),
        ("update %a with %b axis 1 start 1 : ($a, $b) -> $y", [x, z], updated),
        (
            "gather %a[%b, %c] axes [0, 2] : ($a, $b, $c) -> $y",
            [x, i, j],
            x[i, np.arange(4)[:, None], j],
        ),
    ]:
        batch.add(f"%y = view.{op}", arguments, expected)
    padded = np.pad(x, [(1, 0), (0, 2), (0, 0)], constant_values=9)[:, 1:, :-2]
    pad = "%y = view.pad %a low [1, -1, 0] high [0, 2, -2] fill %c : $a -> $y"
    batch.add(fill + pad, [x], padded)
    batch.add("%y = pw.iota [2, 300] axis 1 : $y", [], np.tile(np.arange(300), (2, 1)).astype("i1"))
    batch.add("%y = arith.constant dense<[true, false, true]> : $y", [], [True, False, True])
    batch.add("%y = arith.constant dense<0.1> : $y", [], np.float16([0.1, 0.1]))
    batch.check()


def test_reductions(batch):
    x, i = normal(3, 4, 5, dtype=float), RANDOM.integers(-128, 128, (3, 4, 5), np.int8)
    u, flags, empty = i.view(np.uint8), i > 100, normal(2, 0)
    ties = np.float32([[1, 3, 3, 0], [1, np.nan, np.inf, np.nan]])
    for combiner, axes, source, expected in [
        ("sum", [0, 2], i, i.sum((0, 2), np.int8)),
        ("sum", [1], i, i.sum(1, np.int32)),
        ("product", [2], i, i.prod(2, np.int16)),
        ("max", [0, 1, 2], x, x.max()),
        ("min", [1], i, i.min(1)),
        ("umax", [1], i, u.max(1).astype(np.int32)),
        ("umin", [1], i, u.min(1).view(np.int8)),
        ("any", [2], flags, flags.any(2)),
        ("all", [2], ~flags, (~flags).all(2)),
        ("argmax", [1, 2], x, x.reshape(3, 20).argmax(1)),
        ("argmin", [0], i, i.argmin(0)),
        ("uargmax", [0], i, u.argmax(0)),
        ("uargmin", [0], i, u.argmin(0)),
        ("max", [1], ties, ties.max(1)),
        ("argmax", [1], ties, [1, 1]),
        ("argmin", [1], ties, [3, 1]),
        ("sum", [1], empty, np.float32([0, 0])),
        ("product", [1], empty, np.float32([1, 1])),
        ("max", [1], empty, np.float32([-np.inf, -np.inf])),
        ("min", [1], empty.astype(np.int8), np.int8([127, 127])),
        # Added in f16 this would stop at 2048.
        ("sum", [0], np.ones(5000, np.float16), np.float16(5000)),
    ]:
        batch.add(f"%y = axis.reduce {combiner} %a axes {axes} : ($a) -> $y", [source], expected)
    batch.add("%y = axis.reduce sum %a axes [0, 2] : ($a) -> $y", [x], x.sum((0, 2)), 1e-12)
    batch.add("%y = axis.reduce product %a axes [1] : ($a) -> $y", [x], x.prod(1), 1e-12)
    long = np.full(10**6, 0.1, np.float32)
    batch.add("%y = axis.reduce sum %a axes [0] : ($a) -> $y", [long], np.float32(1e5), 1e-5)
    batch.check()


def test_contractions(batch):
    a, b = normal(2, 3, 4, 5, dtype=float), normal(5, 6, 3, 2, dtype=float)
    contract = "%y = axis.contract %a, %b {} : ($a, $b) -> $y".format
    axes = "batch [1] x [2] over [3, 0] x [0, 3]"
    batch.add(contract(axes), [a, b], np.einsum("lbmk,knbl->bmn", a, b), 1e-11)
    i, j = RANDOM.integers(-128, 128, (2, 200, 200), np.int8)
    batch.add(contract("over [1] x [0]"), [i, j], i.astype(np.int32) @ j)
    batch.add(contract("over [1] x [0]"), [i, j], i @ j)
    batch.add(contract("over [] x []"), [i[0], j[0]], np.outer(i[0], j[0]))
    batch.add(contract("over [1] x [0]"), [normal(2, 0), normal(0, 3)], np.zeros((2, 3), "f4"))
    ones = np.ones(5000, np.float16)
    batch.add(contract("over [0] x [0]"), [ones, ones], np.float16(5000))
    batch.check()


def test_scans_and_scatters(batch):
    scan = """{} = axis.scan {} axis 1 (%t = %a) init (%s = %b) : ($a, $b) -> ($a, $b) {{
      %n = pw.map (%p = %s, %q = %t) : ($b, $b) -> $b {{
        %r = arith.addi %p, %q : i64
        pw.yield %r : i64
      }}
      axis.yield %n, %n : $b, $b
    }}""".format
    x, start = RANDOM.integers(-9, 9, (3, 6)), np.int64([100, 200, 300])
    batch.add(scan("%y, %z", ""), [x, start], x.cumsum(1) + start[:, None])
    batch.add(scan("%y, %z", "reverse"), [x, start], x[:, ::-1].cumsum(1)[:, ::-1] + start[:, None])
    batch.add(scan("%z, %y", ""), [x, start], x.sum(1) + start)
    batch.add(scan("%y, %z", ""), [x[:, :0], start], x[:, :0])
    batch.add(scan("%z, %y", ""), [x[:, :0], start], start)

    i, updates = RANDOM.integers(0, 3, (8, 6)), RANDOM.integers(-9, 9, (8, 6))
    for combiner, combine in {"": lambda _, new: new, "sum": np.add, "max": max}.items():
        expected = x.copy()
        for (_, column), row, new in zip(np.ndindex(8, 6), i.flat, updates.flat, strict=True):
            expected[row, column] = combine(expected[row, column], new)
        body = f"%y = axis.scatter {combiner} %a[%b] axes [0] with %c : ($a, $b, $c) -> $y"
        batch.add(body, [x, i, updates], expected)
    batch.check()
