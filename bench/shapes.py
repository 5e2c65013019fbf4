"""Sweeps the simple kernels over awkward shapes and layouts, beside the best of PyTorch's."""

import argparse
import fnmatch
import functools
import statistics
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import torch

import frit
from bench import page, programs, timing
from bench.measure import relative_error, require_vectorised_inductor
from bench.tracing import trace


class Kernel(NamedTuple):
    """One function of a matrix, said twice. Every result is row-major."""

    in_torch: Callable[..., torch.Tensor]
    in_frit: Callable[..., Any]
    #: The rank of a second argument, which has the matrix's last axes.
    other: int = 0


KERNELS = {
    "map": Kernel(lambda x, y: (y * x).contiguous(), lambda x, y: y * x, other=2),
    "map_row": Kernel(lambda x, row: (x + row).contiguous(), lambda x, row: x + row, other=1),
    "transpose": Kernel(lambda x: x.T.clone(memory_format=torch.contiguous_format), lambda x: x.mT),
    "row_sum": Kernel(lambda x: x.sum(1), lambda x: x.sum(1)),
    "softmax": Kernel(lambda x: x.softmax(1).contiguous(), lambda x: x.softmax(1)),
    "column_sum": Kernel(lambda x: x.sum(0), lambda x: x.sum(0)),
}
#: Row lengths by layout. These matrices have as many rows as make up the sweep's elements.
LENGTHS = {
    "plain": [3, 13, 100, 1021, 4096, 50021, 1_000_000],
    "transposed": [13, 4099],
    "misaligned": [100, 4096],
}
FEW_ROWS = [(2, 1_000_000), (5, 65537), (32, 4099)]
ELEMENTS = {"cpu": 1 << 22, "cuda": 1 << 26}
DTYPES = {name: dtype for dtype, name in programs.DTYPES.items() if dtype.is_floating_point}


class Point(NamedTuple):
    kernel: str
    rows: int
    length: int
    layout: str = "plain"

    def __str__(self) -> str:
        return f"{self.kernel}/{self.layout}/{self.rows}x{self.length}"


def sweep(elements: int) -> Iterator[Point]:
    for kernel in KERNELS:
        for layout, lengths in LENGTHS.items():
            yield from (Point(kernel, max(elements // n, 1), n, layout) for n in lengths)
        yield from (Point(kernel, *shape) for shape in FEW_ROWS)


def make_arguments(point: Point, device: str, dtype: torch.dtype) -> list[torch.Tensor]:
    rand = functools.partial(torch.randn, device=device, dtype=dtype)
    shape = (point.rows, point.length)
    if point.layout == "transposed":
        x = rand(shape[::-1]).T
    elif point.layout == "misaligned":
        x = rand(point.rows * point.length + 1)[1:].view(shape)
    else:
        x = rand(shape)
    rank = KERNELS[point.kernel].other
    return [x, rand(shape[-rank:])] if rank else [x]


def measure(point: Point, device: str, dtype: torch.dtype, inductor: bool) -> float:
    """Checks the point, prints its row, and returns Frit's time over the best peer's."""
    kernel, args = KERNELS[point.kernel], make_arguments(point, device, dtype)
    module = frit.compile(trace(kernel.in_frit, *map(programs.describe, args)), device)
    contenders: dict[str, Callable[..., Any]] = {"frit": module["main"], "eager": kernel.in_torch}
    if inductor:
        torch.compiler.reset()
        contenders["inductor"] = torch.compile(kernel.in_torch, dynamic=False)

    result, reference = module(*args), kernel.in_torch(*(x.double() for x in args))
    tolerance = max(3 * torch.finfo(dtype).eps, 1e-5)
    if result.shape != reference.shape or not relative_error(result, reference) <= tolerance:
        sys.exit(f"{point}: the result is wrong")
    del result, reference

    calls = {who: functools.partial(fn, *args) for who, fn in contenders.items()}
    for call in calls.values():
        call()
    times = timing.race(
        {who: timing.on_device(call, device) for who, call in calls.items()}, device
    )
    ratio = times["frit"] / min(time for who, time in times.items() if who != "frit")
    columns = "".join(f"{time * 1e6:10.1f}" for time in times.values())
    schedules = " ".join(each.schedule for each in module.kernels)
    print(f"{point!s:<36}{columns}{ratio:8.2f}  {schedules}", flush=True)
    return ratio


def parse_shard(text: str) -> slice:
    index, count = map(int, text.split("/"))
    if not 0 <= index < count:
        raise ValueError(text)
    return slice(index, None, count)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.shapes", description=__doc__)
    add = parser.add_argument
    add("patterns", nargs="*", help="parts of the points' names, such as softmax or '/plain/*x3'")
    add("--target", choices=ELEMENTS, default="cpu")
    add("--dtype", choices=DTYPES, help="default: f32, but bf16 on CUDA")
    add("--elements", type=int, help="in a matrix of many rows")
    add("--inductor", action=argparse.BooleanOptionalAction, default=True, help="time it too")
    add("--shard", type=parse_shard, default="0/1", metavar="I/N", help="every Nth point, from I")
    add("--warm", action="store_true", help="only fill Inductor's cache; shards may do so at once")
    options = parser.parse_args()

    device = options.target
    dtype = DTYPES[options.dtype or ("bf16" if device == "cuda" else "f32")]
    points = [
        point
        for point in sweep(options.elements or ELEMENTS[device])
        if any(fnmatch.fnmatch(str(point), f"*{each}*") for each in options.patterns or [""])
    ][options.shard]
    if not points:
        parser.error("no point matches")
    if options.inductor and device == "cpu":
        require_vectorised_inductor()
    if options.warm:
        for point in points:
            torch.compiler.reset()
            compiled = torch.compile(KERNELS[point.kernel].in_torch, dynamic=False)
            compiled(*make_arguments(point, device, dtype))
        return

    timing.keep_freed_memory()
    torch.manual_seed(0)
    names = ["frit", "eager", "inductor"][: 2 + options.inductor]
    print(f"{'point (µs)':<36}{''.join(f'{name:>10}' for name in names)}{'/best':>8}")
    ratios = {point: measure(point, device, dtype, options.inductor) for point in points}
    print(f"the worst is {max(ratios, key=ratios.__getitem__)}")
    summary = [len(ratios), statistics.geometric_mean(ratios.values()), max(ratios.values())]
    page.print_table(["Points", "Time over the best peer's, geometric mean", "Most"], [summary])


if __name__ == "__main__":
    main()
