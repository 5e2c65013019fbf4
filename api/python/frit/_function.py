"""A compiled function, callable on the tensors of any library."""

import ctypes
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from frit import _dlpack
from frit._call import Call
from frit._device import Device, get_device
from frit._errors import ArgumentError
from frit._instances import Instances
from frit._interrupts import check_call
from frit._kinds import KINDS, NUMPY, Layout, TorchKind
from frit._library import (
    CHECK_FAILED,
    INDEX_OUT_OF_RANGE,
    INTERRUPTED,
    OK,
    FunctionInfo,
    check,
    decode,
    lib,
)
from frit._placement import place
from frit._signature import Parameter, read_kernel, read_parameter
from frit._tracking import is_tracked

if TYPE_CHECKING:
    from frit._launch import Launches

#: Describing a call costs as much as a few calls. So of those that repeat no
#: other, only the second is remembered, and then one in this many.
_PATIENCE = 32
#: The statuses of a call whose kernels have begun to run.
_STARTED = (OK, INDEX_OUT_OF_RANGE, CHECK_FAILED, INTERRUPTED)


@dataclass(frozen=True)
class Timing:
    """The device's seconds for one call, and for each of its kernels alone."""

    seconds: float
    kernels: dict[str, float]


@dataclass(frozen=True)
class Origin:
    """What a function was compiled from, and those of its derivatives that autograd has needed."""

    source: str | bytes
    target: Device | str
    pipeline_options: str
    is_tuned: bool = False
    derivatives: dict[Any, "Function"] = field(default_factory=dict)


def _get_static_layout(result: Parameter) -> Layout | None:
    shape = tuple(size for size in result.shape or () if size is not None)
    if shape != result.shape or result.strides is not None:
        return None
    return Layout(result.dtype, shape, _dlpack.row_major(shape), result.alignment)


def _mark_written(tensors: Iterable[Any]) -> None:
    for tensor in tensors:
        if kind := KINDS[type(tensor)]:
            kind.mark_written(tensor)


class Function:
    """One function of a module. Any number of threads may call it at once."""

    def __init__(
        self, instances: Instances, index: int, info: FunctionInfo, backend: str, device: int
    ) -> None:
        self.name = decode(info.name)
        self.arguments = tuple(map(read_parameter, info.arguments[: info.num_arguments]))
        self.results = tuple(map(read_parameter, info.results[: info.num_results]))
        self.kernels = tuple(map(read_kernel, info.kernels[: info.num_kernels]))

        #: None for a function that was loaded.
        self.origin: Origin | None = None

        #: Gets the first call, and its device, before it runs.
        self._tuner: Callable[[Function, Device, Call], None] | None = None
        self._instances = instances
        self._index = index
        self._backend = backend
        self._device = device
        self._tensors = [i for i, each in enumerate(self.arguments) if each.shape is not None]
        self._donated = [i for i, each in enumerate(self.arguments) if each.donated]
        layouts = [layout for each in self.results if (layout := _get_static_layout(each))]
        self._static_layouts = layouts if len(layouts) == len(self.results) else None
        self._total_rank = sum(len(each.shape or ()) for each in self.results)
        self._launches: Launches | None = None
        self._novel_calls = 0
        #: Whether a launch has served since the last was added.
        self._repeats = False

    def __repr__(self) -> str:
        arguments, results = (", ".join(map(str, each)) for each in (self.arguments, self.results))
        return f"{self.name}({arguments}) -> ({results})"

    def report(self) -> str:
        """Lists each kernel: its source ops, formula and bytes, and why it ended there."""
        return "\n".join([repr(self), *map(str, self.kernels)])

    def __call__(self, /, *arguments: Any, **named: Any) -> Any:
        """Runs the function, and returns its one result or a tuple of them.

        Results are of the kind of the first tensor argument. `out=` gives tensors
        to write them to instead. `stream=` is the handle of a CUDA stream.
        """
        results = None
        if is_tracked((*arguments, *named.values()) if named else arguments):
            results = self._call_tracked(arguments, named)
        elif named:
            out = self._take_option("out", None, arguments, named)
            stream = self._take_option("stream", None, arguments, named)
            results = self._perform(lib.fritRunWith, arguments, named, out, stream)
        elif self._launches and len(arguments) == len(self.arguments):
            try:
                results = self._launches.repeat(arguments)
            except BaseException:
                _mark_written(arguments[i] for i in self._donated)
                raise
            if results is not None:
                self._repeats = True
                if self._donated:
                    _mark_written(arguments[i] for i in self._donated)
        if results is None:
            results = self._perform(lib.fritRunWith, arguments, named, None, None)
            self._novel_calls += 1
            if self._novel_calls % _PATIENCE == 2:
                self._remember(arguments)
        return results[0] if len(results) == 1 else tuple(results)

    def time(self, /, *arguments: Any, **named: Any) -> Timing:
        """Times `repeats=10` calls on the device, leaving out the host's share and any copies."""
        repeats = self._take_option("repeats", 10, arguments, named)
        if not 0 < repeats < 2**32:
            raise ArgumentError(f"expected a positive number of repeats, found {repeats}")
        if self._tuner:
            self.tune(*arguments, **named)
        seconds, each = ctypes.c_double(), (ctypes.c_double * len(self.kernels))()

        def measure(instance: int, call: bytes, options: bytes) -> int:
            return int(lib.fritTimeWith(instance, call, options, repeats, seconds, each))

        self._perform(measure, arguments, named, None, None)
        names = (kernel.name for kernel in self.kernels)
        return Timing(seconds.value, dict(zip(names, each, strict=True)))

    def workspace_bytes(self, /, *arguments: Any, **named: Any) -> int:
        """The memory that a call with these arguments takes for its intermediates. Nothing runs."""
        size = ctypes.c_size_t()

        def query(instance: int, call: bytes, options: bytes) -> int:
            return int(lib.fritQuery(instance, call, None, None, ctypes.byref(size)))

        self._perform(query, arguments, named, None, None, writes=False)
        return size.value

    def tune(self, /, *arguments: Any, **named: Any) -> None:
        """Makes now the search that `tune=True` leaves to the first call. No argument changes."""
        if not (self.origin and self.origin.is_tuned):
            raise ArgumentError(f"{self.name}: only a function compiled with tune=True is tuned")
        self._perform(lambda *_: OK, arguments, named, None, None, writes=False)

    def _call_tracked(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> list[Any]:
        """Makes the call a node of autograd's graph, if its results are PyTorch's tensors."""
        from frit._tracked_call import call_tracked  # It imports PyTorch.

        out = self._take_option("out", None, arguments, named)
        stream = self._take_option("stream", None, arguments, named)
        arguments = self._order(arguments, named)
        first = arguments[self._tensors[0]] if self._tensors else None
        if not (isinstance(KINDS[type(first)], TorchKind) and is_tracked(arguments)):
            return self._perform(lib.fritRunWith, arguments, {}, out, stream)
        places = [None] * len(self.results) if out is None else self._spread(out)
        return call_tracked(self, arguments, places, stream)

    def _remember(self, arguments: tuple[Any, ...]) -> None:
        """Makes ready to repeat a call, if it is on PyTorch's tensors and copies none."""
        tensors = [arguments[i] for i in self._tensors]
        kind = KINDS[type(tensors[0])] if tensors else None
        if (
            not isinstance(kind, TorchKind)
            or not all(kind.is_plain(each, self._backend) for each in tensors)
            or any(each.alignment > kind.ALIGNMENT for each in self.results)
        ):
            return
        from frit._launch import Launch, Launches  # It imports PyTorch.

        device = get_device(self._backend, kind.locate(tensors[0])[1])
        if not (self._launches and self._repeats):
            self._launches = Launches()
        self._repeats = False
        self._launches.add(Launch(self, device, arguments))

    def _take_option(
        self, name: str, default: Any, arguments: tuple[Any, ...], named: dict[str, Any]
    ) -> Any:
        """Removes a keyword from `named`, unless it is an argument that is still to be given."""
        if any(each.name == name for each in self.arguments[len(arguments) :]):
            return default
        return named.pop(name, default)

    def _perform(
        self,
        action: Callable[[int, bytes, bytes], int],
        arguments: tuple[Any, ...],
        named: dict[str, Any],
        out: Any,
        stream: int | None,
        writes: bool = True,
    ) -> list[Any]:
        if named or len(arguments) != len(self.arguments):
            arguments = self._order(arguments, named)
        results = [None] * len(self.results) if out is None else self._spread(out)
        given = [] if out is None else [each for each in results if each is not None]
        tensors = [arguments[i] for i in self._tensors]
        like = tensors[0] if tensors else given[0] if given else None
        kind = KINDS[type(like)] or NUMPY
        where = place(self._backend, self._device, kind, tensors or given, given, stream)
        instance = self._instances.on(where.device)

        call = Call(self.name, where.stream, where.staging)
        call.add_arguments(self.arguments, arguments)
        layouts = self._static_layouts or self._query(instance, call)
        for i, parameter in enumerate(self.results):
            if results[i] is None and parameter.reuses is not None:
                results[i] = arguments[parameter.reuses]
            defined = results[i] is not None
            if not defined:
                results[i] = where.allocate(kind, layouts[i])
            call.add_result(parameter, results[i], defined)
        donated = [arguments[i] for i in self._donated] if self._donated else []
        overwritten = given + donated if writes else []
        if overwritten:
            call.check_overlap()

        tensors += results
        options = where.prepare(tensors, donated + results, kind.adopts(like))
        if tuner := self._tuner:
            tuner(self, where.device, call)
            instance = self._instances.on(where.device)
        status = action(instance, call.pack(self._index), options)
        if writes and status in _STARTED:
            where.retain(tensors, call.owners)
            if overwritten:
                _mark_written(overwritten)
            if where.staging and status != INTERRUPTED:
                status = status or lib.fritSynchronize(instance, where.stream)
                # As on a CPU, a donated array gets no value that comes from a fault.
                if not (status and donated):
                    where.staging.finish()
        check_call(status)
        return kind.adopt(results, like)

    def _order(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> tuple[Any, ...]:
        """Puts the arguments that were passed by name after the others."""
        if len(arguments) > len(self.arguments):
            count = len(self.arguments)
            noun = "argument" if count == 1 else "arguments"
            raise ArgumentError(f"{self.name}: expected {count} {noun}, found {len(arguments)}")
        names = [parameter.name for parameter in self.arguments]
        rest = names[len(arguments) :]
        for name in named:
            if name not in rest:
                why = "is given twice" if name in names else "does not exist"
                raise ArgumentError(f"{self.name}: argument '{name}' {why}")
        for name in rest:
            if name not in named:
                raise ArgumentError(f"{self.name}: argument '{name}' is missing")
        return (*arguments, *(named[name] for name in rest))

    def _spread(self, out: Any) -> list[Any]:
        """One tensor, or None, for each result."""
        results = list(out) if isinstance(out, tuple | list) else [out]
        if len(results) != len(self.results):
            raise ArgumentError(
                f"{self.name}: expected `out` to hold one tensor for each of"
                f" {len(self.results)} results, found {len(results)}"
            )
        return results

    def _query(self, instance: int, call: Call) -> list[Layout]:
        """Asks the host program what the results are like."""
        total = self._total_rank
        sizes = (ctypes.c_int64 * (2 * total))()
        strides = ctypes.addressof(sizes) + 8 * total
        check(lib.fritQuery(instance, call.pack(self._index), sizes, strides, None))
        layouts, start = [], 0
        for result in self.results:
            end = start + len(result.shape or ())
            shape, steps = tuple(sizes[start:end]), tuple(sizes[total + start : total + end])
            layouts.append(Layout(result.dtype, shape, steps, result.alignment))
            start = end
        return layouts
