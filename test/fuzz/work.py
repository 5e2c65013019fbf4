"""Holds the work of a function's kernels to a multiple of the least that its ops need.

Both come from the report, so nothing is timed. A rewrite that raises the order of the work, as one
that multiplies inserted zeros does, exceeds any such multiple at large enough strides or counts.
"""

import re
from typing import NamedTuple

#: The factor by which kernels may exceed the least. It covers selects at borders, cheap maps that
#: are computed again where they are read, and intermediates that are stored between kernels.
FACTOR = 8


class Work(NamedTuple):
    operations: int
    bytes: int

    def __str__(self) -> str:
        return f"{self.operations} operations on {self.bytes} bytes"


#: The work that any function may add. Fusion takes on this many operations to save one launch:
#: see `getLaunchCost` in passes/fusion/CostModel.h.
CPU_ALLOWANCE = Work(operations=1 << 17, bytes=1 << 18)
GPU_ALLOWANCE = Work(operations=1 << 21, bytes=1 << 18)

_HEAD = re.compile(r"^@(\w+): \d+ kernels?\n((?:  .*\n)*)", re.MULTILINE)
_WORK = r"(\d+) operations on (\d+) bytes"
_KERNEL = re.compile(rf"formula: +(.*)\n.*\n +work: +{_WORK}.*; its ops need {_WORK}(.*)")
_SEEDED = re.compile(r"(?:tensor<(\S*)> \{.*seed\.shape = \[(.*?)\]|index \{seed\.value = (\d+))")


def read_work(reports: str) -> dict[str, tuple[Work, Work]]:
    """What each function does and needs, unless a size without a hint makes that a guess."""
    functions = {}
    for name, report in _HEAD.findall(reports):
        # The variants of a kernel, and the launches that it takes, repeat its report.
        kernels = set(_KERNEL.findall(report))
        if kernels and not any("guessed" in kernel[-1] for kernel in kernels):
            sums = [sum(int(kernel[i]) for kernel in kernels) for i in (1, 2, 3, 4)]
            functions[name] = Work(*sums[:2]), Work(*sums[2:])
    return functions


def is_excessive(done: Work, needed: Work, allowance: Work = CPU_ALLOWANCE) -> bool:
    return any(a > FACTOR * b + c for a, b, c in zip(done, needed, allowance, strict=True))


def add_hints(declaration: str) -> str:
    """Hints the run-time sizes of an argument at those that it is seeded with."""
    if not (seeded := _SEEDED.search(declaration)):
        return declaration
    type_, shape, value = seeded.groups()
    if not value:
        pairs = zip(type_.split("x"), shape.split(", "), strict=False)
        value = ", ".join(size for extent, size in pairs if extent == "?")
    return f"{declaration.removesuffix('}')}, frit.hints = array<i64: {value}>}}"
