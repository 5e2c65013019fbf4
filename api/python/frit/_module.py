"""Compiling, loading and saving modules."""

import ctypes
import dataclasses
import functools
import os
import threading
import warnings
from pathlib import Path
from types import MappingProxyType
from typing import Any

from frit import _cache, _streams, _tuning
from frit._call import Call
from frit._device import Device, find_device
from frit._errors import ArgumentError, CompileWarning, ModuleError
from frit._files import write_files
from frit._function import Function, Origin
from frit._instances import Instances
from frit._interrupts import run_interruptibly
from frit._kinds import current_stream
from frit._library import BACKENDS, CompileOptions, check, create, decode, lib, take_artifact
from frit._signature import Kernel

Source = str | bytes | os.PathLike[str]


class Module:
    """Compiled functions. Calling the module calls its only function, or `main`.

    A device is first needed by a call, so a module for any target can be
    inspected and saved anywhere.
    """

    def __init__(self, data: bytes, device: Device | str | None = None) -> None:
        self._data = bytes(data)
        chosen = None if device is None else find_device(device)
        self._instances = Instances(self._data, chosen)
        info = lib.fritModuleInfo(self._instances.module).contents
        self.target = decode(info.target)
        self.backend: str = BACKENDS[info.backend]

        if chosen and chosen.backend != self.backend:
            raise ArgumentError(f"a module for '{self.target}' cannot run on {chosen}")
        self._device = chosen
        functions = [
            Function(self._instances, index, each, self.backend, chosen.index if chosen else 0)
            for index, each in enumerate(info.functions[: info.num_functions])
        ]
        self.functions = MappingProxyType({function.name: function for function in functions})
        self._main = functions[0] if len(functions) == 1 else self.functions.get("main")
        #: The text of the plans that it follows, if it was given some or has been tuned.
        self.plans: str | None = None
        #: Calls may still be running on these.
        self._replaced: list[Instances] = []

    def __repr__(self) -> str:
        return f"frit.Module({', '.join(self.functions)} for {self.target})"

    def __getitem__(self, name: str) -> Function:
        if name not in self.functions:
            raise ArgumentError(f"no function {name!r}: the module has {list(self.functions)}")
        return self.functions[name]

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        """See `Function.__call__`."""
        return (self._main or self["main"])(*arguments, **options)

    @property
    def kernels(self) -> tuple[Kernel, ...]:
        """Those of all functions."""
        return tuple(kernel for each in self.functions.values() for kernel in each.kernels)

    def report(self) -> str:
        """Lists each kernel: its source ops, formula and bytes, and why it ended there."""
        return "\n\n".join(function.report() for function in self.functions.values())

    def synchronize(self, stream: int | None = None) -> None:
        """Waits for a CUDA stream, and raises any fault of the calls on it.

        The stream defaults to PyTorch's current one, if PyTorch uses CUDA.
        """
        for device, instance in list(self._instances.items()):
            chosen = current_stream(device.location) if stream is None else stream
            check(lib.fritSynchronize(instance, chosen))
        _streams.release_passed(thoroughly=True)

    def _replace(self, other: "Module") -> None:
        """Takes the kernels of another compilation of the same source."""
        self._replaced.append(self._instances)
        self._data, self._instances, self.plans = other._data, other._instances, other.plans
        for name, function in self.functions.items():
            function._instances, function._launches = other._instances, None
            function.kernels = other[name].kernels

    def __bytes__(self) -> bytes:
        return self._data

    def __reduce__(self) -> tuple[Any, ...]:
        return Module, (self._data, self._device)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .frit file. If that fails, a file that was there is unharmed."""
        write_files({path: [self._data]})


def _encode(name: str, text: object) -> bytes:
    if not isinstance(text, str) or "\0" in text:
        raise ArgumentError(f"expected {name} as a str without NUL, found {text!r}")
    return text.encode(errors="backslashreplace")


def process(function: Any, source: Source, options: ctypes.Structure, *more: object) -> bytes:
    """The artifact that a function of frit.h makes of `source`."""
    if isinstance(source, os.PathLike):
        options.source_name, source = os.fsencode(source), Path(source).read_bytes()
    elif isinstance(source, str):
        if source.endswith(".mlir") and "\n" not in source:
            raise ArgumentError(f"a str is MLIR text; for a file, pass Path({source!r})")
        source = source.encode(errors="surrogateescape")
    elif not isinstance(source, bytes):
        raise ArgumentError(f"expected MLIR as str, bytes or Path, found {type(source).__name__}")
    data, text = run_interruptibly(
        lambda: take_artifact(create(function, source, len(source), options, *more))
    )
    if text:
        warnings.warn(text, CompileWarning, stacklevel=4)
    return data


def _make_options(target: str, form: str, pipeline_options: str) -> CompileOptions:
    return CompileOptions(
        _encode("the target", target),
        form.encode(),
        None,
        _encode("the pipeline's options", pipeline_options),
    )


def _compile(
    source: Source, target: str, form: str, pipeline_options: str, plans: str | None = None
) -> bytes:
    options = _make_options(target, form, pipeline_options)
    if isinstance(plans, os.PathLike) or (isinstance(plans, str) and plans.endswith(".json")):
        raise ArgumentError(f"plans are text; for a file, pass Path({str(plans)!r}).read_text()")
    given = None if plans is None else _encode("the plans", plans)
    return process(lib.fritCompileWithPlans, source, options, given)


def _load(module: Module) -> None:
    assert module._device is not None
    module._instances.on(module._device)


def _tune(
    module: Module, lock: threading.Lock, function: Function, device: Device, call: Call
) -> None:
    """Gives the module the plans that suit this call, from the cache if it has them."""
    origin = function.origin
    assert origin is not None
    source = origin.source
    text = source if isinstance(source, bytes) else source.encode(errors="surrogateescape")

    def make() -> bytes:
        options = _make_options(module.target, "module", origin.pipeline_options)
        before = None if module.plans is None else module.plans.encode()
        plans = _tuning.search(text, options, before, device, call.pack(function._index))
        data = _compile(text, module.target, "module", origin.pipeline_options, plans.decode())
        return plans + b"\0" + data

    def open(entry: bytes) -> Module:
        plans, _, data = entry.partition(b"\0")
        tuned = Module(data, device)
        tuned.plans = decode(plans)
        return tuned

    with lock:
        if function._tuner:
            described = (function.name, module.target, origin.pipeline_options, module.plans or "")
            # Extents that round up to the same powers of two share a search.
            powers = bytes(max(each - 1, 0).bit_length() for each in call.list_extents())
            request = [b"tuned", *map(str.encode, described), powers.hex().encode(), text]
            module._replace(_cache.recall(device, request, make, open, _load))
            function._tuner = None


def _set_origin(module: Module, origin: Origin) -> Module:
    tuner = functools.partial(_tune, module, threading.Lock())
    for function in module.functions.values():
        function.origin = dataclasses.replace(origin, derivatives={})
        function._tuner = tuner if origin.is_tuned else None
    return module


def compile(
    source: Source,
    target: Device | str = "cpu",
    *,
    pipeline_options: str = "",
    tune: bool = False,
    plans: str | None = None,
) -> Module:
    """Compiles MLIR text, bytecode, or the file at a `Path`.

    `target` is a target spec, such as "cpu", "cuda", "cuda:sm_80" or "vulkan",
    or the `Device` to compile for and run on. A module may have several specs, separated by ";".
    With `tune`, each function's first call searches for quicker plans of its kernels.
    `plans` is the text of those that a search has found, as `Module.plans` gives it.
    """
    spec, device = (target.target, target) if isinstance(target, Device) else (target, None)
    module = Module(_compile(source, spec, "module", pipeline_options, plans), device)
    if tune and ";" in spec:
        raise ArgumentError(f"expected one target to tune for, found {spec!r}")
    module.plans = plans
    text = Path(source).read_bytes() if isinstance(source, os.PathLike) else source
    return _set_origin(module, Origin(text, target, pipeline_options, tune))


def compile_cached(source: str, device: Device, tune: bool = False) -> Module:
    """Compiles `source` for `device`, unless this build of the compiler has done so before."""
    make = functools.partial(_compile, source, device.target, "module", "")
    module = _cache.recall(device, [source.encode()], make, lambda x: Module(x, device), _load)
    module._instances.prepare(device)
    return _set_origin(module, Origin(source, device, "", tune))


def emit(source: Source, form: str, target: str = "cpu", *, pipeline_options: str = "") -> str:
    """The compiler's output as text. `form` is "mlir", "llvm", "asm" or "ptx"."""
    if form not in ("mlir", "llvm", "asm", "ptx"):
        raise ArgumentError(f"expected the form 'mlir', 'llvm', 'asm' or 'ptx', found {form!r}")
    return decode(_compile(source, target, form, pipeline_options))


def load(path: str | os.PathLike[str], device: Device | str | None = None) -> Module:
    """Loads a .frit file. It holds machine code: trust it as you would a shared library."""
    try:
        return Module(Path(path).read_bytes(), device)
    except ModuleError as failure:
        raise ModuleError(f"{os.fspath(path)}: {failure}") from None
