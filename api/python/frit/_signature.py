"""What a module tells of its functions: their parameters and their kernels."""

from dataclasses import dataclass

from frit._library import DYNAMIC, KernelInfo, ParameterInfo, decode

Sizes = tuple[int | None, ...]


@dataclass(frozen=True)
class Parameter:
    """An argument or a result. A size or stride of None is known only at run time."""

    name: str
    #: As NumPy and PyTorch name it: "float32", "bfloat16", "bool".
    dtype: str
    #: None for a scalar argument.
    shape: Sizes | None
    #: In elements; None for row-major.
    strides: Sizes | None
    alignment: int
    donated: bool
    #: For a result: the position of the donated argument that it is computed in.
    reuses: int | None

    def __str__(self) -> str:
        if self.shape is None:
            return f"{self.name}: {self.dtype}"
        extents = ", ".join("?" if extent is None else str(extent) for extent in self.shape)
        return f"{self.name}: {self.dtype}[{extents}]"


@dataclass(frozen=True)
class Kernel:
    """One kernel, and why it is what it is."""

    name: str
    schedule: str
    #: The source ops that were fused into it.
    ops: tuple[str, ...]
    formula: str
    #: The bytes that it reads and writes, as text: run-time sizes may decide them.
    bytes: str
    #: Why fusion ended here.
    boundary: str
    threads: int
    scratch_bytes: int
    #: The fastest path that the schedule could not take, and why; or empty.
    missed: str = ""
    #: Its operations and bytes beside the least that its ops need; empty in an older module.
    work: str = ""

    def __str__(self) -> str:
        rows = {
            "ops": ", ".join(self.ops),
            "formula": self.formula,
            "bytes": self.bytes,
            "work": self.work,
            "boundary": self.boundary,
            "missed": self.missed,
        }
        lines = [f"  {label:<9}{text}" for label, text in rows.items() if text]
        return "\n".join([f"{self.name} ({self.schedule})", *lines])


def _read_sizes(sizes: list[int]) -> Sizes:
    return tuple(None if size == DYNAMIC else size for size in sizes)


def read_parameter(info: ParameterInfo) -> Parameter:
    return Parameter(
        name=decode(info.name),
        dtype=info.dtype.name,
        shape=None if info.rank < 0 else _read_sizes(info.shape[: info.rank]),
        strides=_read_sizes(info.strides[: info.rank]) if info.strides else None,
        alignment=info.alignment,
        donated=bool(info.donated),
        reuses=None if info.reuses < 0 else info.reuses,
    )


def read_kernel(info: KernelInfo) -> Kernel:
    schedule, _, missed = decode(info.schedule).partition("\n")
    moved, _, work = decode(info.bytes).partition("\n")
    return Kernel(
        name=decode(info.name),
        schedule=schedule,
        missed=missed,
        ops=tuple(decode(op) for op in info.ops[: info.num_ops]),
        formula=decode(info.formula),
        bytes=moved,
        work=work,
        boundary=decode(info.boundary),
        threads=info.threads,
        scratch_bytes=info.scratch_bytes,
    )
