"""Times Frit beside PyTorch. Each result is checked first; a wrong one gives exit status 1."""

import argparse
import dataclasses
import fnmatch
import json
import os
import sys
from pathlib import Path

import torch

import frit
from bench import page, report, timing
from bench.measure import Problem, Setting, get_route, measure, require_vectorised_inductor
from bench.programs import PROGRAMS
from bench.workloads import FAMILY

HALVES = {"bf16": torch.bfloat16, "f16": torch.float16}


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    add = parser.add_argument
    add(
        "names",
        nargs="*",
        help="workloads, patterns, or families: memory, matrix, layer, scan, extra",
    )
    add("--target", action="append", help="a target spec; repeat it for several (default: cpu)")
    add("--size", choices=["test", "cpu", "gpu"], help="default: gpu where PyTorch has the GPU too")
    add("--half", choices=HALVES, help="default: bf16, but f16 for matrix work on Vulkan")
    add("--route", choices=["torch", "mlir"], default="mlir", help="how a workload reaches Frit")
    add("--inductor", action=argparse.BooleanOptionalAction, default=False, help="time it too")
    add("--kernels", action="store_true", help="time each of Frit's kernels alone too")
    add("--pipeline-options", default="", metavar="OPTIONS", help="as for frit-compile")
    add("--json", type=Path, metavar="FILE", help="write the measurements there, in seconds")
    add("--chart", type=Path, metavar="FILE", help="draw the speedups there, as SVG or PNG")
    add("--print", action="store_true", help="only print each program's MLIR")
    options = parser.parse_args()

    options.target = list(dict.fromkeys(options.target or ["cpu"]))
    if (
        any(target.startswith("cuda") for target in options.target)
        and not torch.cuda.is_available()
    ):
        parser.error("--target=cuda: PyTorch finds no CUDA device")
    routes = {"mlir" if options.print else get_route(options.route, t) for t in options.target}
    if "torch" in routes and (options.kernels or options.pipeline_options):
        parser.error("--kernels and --pipeline-options need --route=mlir")
    known = PROGRAMS if "mlir" in routes else FAMILY
    chosen = []
    for pattern in options.names or ["*"]:
        found = [
            name for name in known if fnmatch.fnmatch(name, pattern) or FAMILY[name] == pattern
        ]
        if not found:
            parser.error(f"no workload matches '{pattern}'; there are {', '.join(known)}")
        chosen += found
    options.names = list(dict.fromkeys(chosen))
    return options


def settings(name: str, options: argparse.Namespace) -> dict[Setting, list[str]]:
    """Groups the targets by the arguments that they get."""
    groups: dict[Setting, list[str]] = {}
    for target in options.target:
        on_gpu = not target.startswith("cpu") and torch.cuda.is_available()
        # Vulkan's cooperative matrices have no bf16.
        half = "f16" if target.startswith("vulkan") and FAMILY[name] != "memory" else "bf16"
        size = options.size or ("gpu" if on_gpu else "cpu")
        setting = Setting(size, "cuda" if on_gpu else "cpu", HALVES[options.half or half])
        groups.setdefault(setting, []).append(target)
    return groups


def main() -> int:
    options = parse_arguments()
    work = [(name, *group) for name in options.names for group in settings(name, options).items()]
    if options.print:
        print("\n".join(Problem(name, setting).source for name, setting, _ in work))
        return 0

    timing.keep_freed_memory()
    os.environ["FRIT_CACHE_BYTES"] = "0"
    devices = {str(device): device.name for device in frit.devices()}
    used = sorted({setting.device for _, setting, _ in work})
    if options.inductor and "cpu" in used:
        require_vectorised_inductor()
    copy = {device: timing.copy_bandwidth(device) for device in used}
    print(*(f"{address}: {name}" for address, name in devices.items()), sep="\n")
    print(f"PyTorch {torch.__version__}, {torch.get_num_threads()} threads")
    print(*(f"copy on {device}: {rate / 1e9:.0f} GB/s" for device, rate in copy.items()), sep="\n")
    print(f"\n{report.header(options.inductor)}")

    rows: list[report.Row] = []
    for name, setting, targets in work:
        problem = Problem(name, setting)
        new = measure(
            problem,
            targets,
            options.route,
            options.pipeline_options,
            options.inductor,
            options.kernels,
        )
        print(*(report.line(row, options.inductor) for row in new), sep="\n", flush=True)
        rows += new
        if options.json:
            host = {"devices": devices, "torch": torch.__version__, "copy_bandwidth": copy}
            record = {**host, "rows": [dataclasses.asdict(row) for row in rows]}
            options.json.write_text(json.dumps(record, indent=1) + "\n")
    print(f"\n{report.summary(rows)}")
    if options.chart:
        from bench import chart  # Only this needs Matplotlib.

        chart.draw(rows, options.chart)
    page.print_table(report.COLUMNS, (report.cells(row) for row in rows if not row.failure))
    return int(any(row.failure for row in rows))


if __name__ == "__main__":
    sys.exit(main())
