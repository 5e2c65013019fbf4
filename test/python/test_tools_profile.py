"""frit-run --profile: the figures agree with each other, whatever the times are."""

import json
import re

import pytest

from harness import run_tool


def two_kernels(name="f", rows="2000"):
    """With --no-fuse, a kernel that moves 8 bytes an element and one that moves 12."""
    tensor = f"tensor<{rows}x300xf32>"
    return f"""func.func @"{name}"(%x: {tensor}) -> {tensor} {{
      %y = pw.map (%a = %x) : ({tensor}) -> {tensor} {{
        %r = math.exp %a : f32
        pw.yield %r : f32
      }}
      %z = pw.map (%a = %x, %b = %y) : ({tensor}, {tensor}) -> {tensor} {{
        %r = arith.addf %a, %b : f32
        pw.yield %r : f32
      }}
      return %z : {tensor}
    }}"""


def profile(source, *flags):
    """The bandwidth in GB/s, and the first three columns of each row."""
    said = run_tool("frit-run", "-", "--no-fuse", *flags, source=source).stdout
    copy, _, *rows = said.splitlines()
    return float(re.match(r"copy: (\S+) GB/s on .", copy)[1]), [row.split()[:3] for row in rows]


def test_floors_are_bytes_over_the_bandwidth(target):
    speed, rows = profile(two_kernels(), "--profile", f"--target={target}")
    for (time, floor, ratio), each in zip(rows, [8, 8, 12], strict=True):
        assert each * 600_000 / float(floor) / 1e3 == pytest.approx(speed, rel=0.02, abs=0.06)
        assert float(ratio) == pytest.approx(float(time) / float(floor), rel=0.02, abs=0.01)


def test_run_time_sizes_leave_only_the_floor_of_the_call():
    _, rows = profile(two_kernels(rows="?"), "--profile")
    assert [floor == "-" for _, floor, _ in rows] == [False, True, True]


def test_the_trace_lays_the_kernels_end_to_end_under_their_function(tmp_path):
    path = tmp_path / "a trace é.json"
    _, rows = profile(two_kernels(name=r"a \22b\22"), f"--profile={path}")
    call, first, second = json.loads(path.read_text(encoding="utf-8"))["traceEvents"]
    assert call["name"] == 'a "b"'
    assert [event["ph"] for event in (call, first, second)] == ["X"] * 3
    assert (call["ts"], first["ts"], second["ts"]) == (0, 0, first["dur"])
    assert call["dur"] == pytest.approx(first["dur"] + second["dur"])
    assert [first["dur"], second["dur"]] == pytest.approx([float(r[0]) for r in rows[1:]], abs=0.01)
