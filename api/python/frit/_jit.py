"""`frit.jit`: traces a Python function, and compiles it for each kind of call."""

import functools
import inspect
import reprlib
import threading
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple, overload

import numpy as np

from frit import _dlpack
from frit._device import Device, get_device
from frit._errors import ArgumentError
from frit._graph import Graph, Node, spell_dtype
from frit._kinds import KINDS, is_misaligned
from frit._module import Module, compile
from frit._tensor import Tensor
from frit._variants import GENERAL, Variant, Variants

Dynamic = bool | Mapping[str, Sequence[int]]


class _TensorKind(NamedTuple):
    dtype: str
    shape: tuple[int | None, ...]
    strided: bool


class _Fixed(NamedTuple):
    """An argument that the trace sees as it is. Its type tells 1 from True."""

    type: type
    value: Any


class _Group(NamedTuple):
    """A list, a tuple, or a named tuple of tensors."""

    #: Makes what the trace sees, from its items.
    make: Callable[[Iterable[Any]], Any]
    items: tuple[Hashable, ...]


class _WithinTrace(ArgumentError):
    """An argument is a node, so the caller is itself being traced."""


def _is_strided(tensor: Any) -> bool:
    if isinstance(tensor, np.ndarray):
        return not tensor.flags.c_contiguous
    if isinstance(tensor, Tensor):
        return not _dlpack.is_row_major(tensor.shape, tensor.strides)
    return hasattr(tensor, "is_contiguous") and (
        not tensor.is_contiguous() or is_misaligned(tensor)
    )


def _holds_tensor(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return any(map(_holds_tensor, value))
    is_tensor = KINDS[type(value)] is not None and not isinstance(value, np.generic)
    return is_tensor or isinstance(value, Node)


def _find_target(tensors: Sequence[Any]) -> Device | str:
    """The first GPU that holds one of the tensors, or else the CPU."""
    for tensor in tensors:
        if isinstance(tensor, Tensor):
            if tensor.device.backend != "cpu":
                return tensor.device
        elif (kind := KINDS[type(tensor)]) and (place := kind.locate(tensor))[0] == _dlpack.CUDA:
            return get_device("cuda", place[1])
    return "cpu"


class Trace:
    """A traced function, and its module for each class of run-time sizes."""

    def __init__(self, graph: Graph, tensors: list[Node], returned: Any) -> None:
        self._graph, self._tensors = graph, tensors
        self.is_tuple = isinstance(returned, list | tuple)
        self._results: Sequence[Node] = returned if self.is_tuple else [returned]
        self._variants = Variants(
            [[axis for axis, size in enumerate(x.extents) if size is None] for x in tensors]
        )
        self._is_static = all(None not in x.extents for x in tensors)
        self._modules: dict[Variant, Module] = {}
        self._lock = threading.Lock()

    def get_module(self, passed: Sequence[Any], target: Device | str, tune: bool = False) -> Module:
        if self._is_static and self._modules:
            return self._modules[GENERAL]
        with self._lock:
            variant = self._variants.choose([x.shape for x in passed if type(x) is not float])
            if variant not in self._modules:
                hinted = zip(self._tensors, self._variants.list_hints(variant), strict=True)
                for x, (hints, _) in hinted:
                    self._graph.set_hints(x, hints)
                source = self._graph.source(*self._results)
                self._modules[variant] = compile(source, target, tune=tune)
            return self._modules[variant]


class Jitted:
    """What `frit.jit` makes of a function."""

    def __init__(
        self,
        function: Callable[..., Any],
        target: Device | str | None,
        dynamic: Dynamic,
        tune: bool,
    ) -> None:
        functools.update_wrapper(self, function)
        self._function, self._target, self._dynamic = function, target, dynamic
        self._tune = tune
        self._signature = inspect.signature(function)
        self._traces: dict[Hashable, Trace] = {}
        if not isinstance(dynamic, int | Mapping | None):
            raise ArgumentError(f"expected True or {{'x': [0]}} as `dynamic`, found {dynamic!r}")
        for name, axes in dynamic.items() if isinstance(dynamic, Mapping) else ():
            if name not in self._signature.parameters:
                raise ArgumentError(f"`dynamic` names {name!r}, which is no parameter")
            if isinstance(axes, int | str):
                raise ArgumentError(f"{name}: expected a list of axes in `dynamic`, found {axes!r}")

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self if instance is None else functools.partial(self, instance)

    def _classify(self, name: str, value: Any, passed: list[Any]) -> Hashable:
        """What the compiled code depends on. Adds to `passed` what it takes at run time."""
        is_record = isinstance(value, tuple) and hasattr(value, "_make") and _holds_tensor(value)
        if is_record or type(value) in (list, tuple):
            items = tuple(self._classify(name, each, passed) for each in value)
            return _Group(value._make if is_record else tuple, items)
        if isinstance(value, float):
            passed.append(float(value))
            return float
        if KINDS[type(value)] is None:
            if isinstance(value, Node):
                raise _WithinTrace(f"{name}: expected a tensor, found {value!r}")
            try:
                hash(value)
            except TypeError:
                raise ArgumentError(
                    f"{name}: expected a tensor or a hashable value, found {reprlib.repr(value)}"
                ) from None
            return _Fixed(type(value), value)
        passed.append(value)
        shape: list[int | None] = list(value.shape)
        if isinstance(self._dynamic, Mapping):
            for axis in self._dynamic.get(name, ()):
                if not -len(shape) <= axis < len(shape):
                    raise ArgumentError(f"{name}: `dynamic` names axis {axis} of {len(shape)}")
                shape[axis] = None
        elif self._dynamic:
            shape = [1 if extent == 1 else None for extent in shape]
        return _TensorKind(spell_dtype(value.dtype), tuple(shape), _is_strided(value))

    def _trace(self, kinds: Mapping[str, Any], is_wide: bool) -> Trace:
        graph = Graph()
        tensors: list[Node] = []

        def declare(name: str, kind: Any) -> Any:
            if kind is float:
                return graph.scalar(name, "f64" if is_wide else "f32")
            if isinstance(kind, _TensorKind):
                tensors.append(graph.input(name, kind.dtype, kind.shape, strided=kind.strided))
                return tensors[-1]
            if isinstance(kind, _Fixed):
                return kind.value
            return kind.make(declare(f"{name}[{i}]", each) for i, each in enumerate(kind.items))

        bound = self._signature.bind_partial()
        bound.arguments.update({name: declare(name, kind) for name, kind in kinds.items()})
        return Trace(graph, tensors, self._function(*bound.args, **bound.kwargs))

    def _prepare(self, arguments: Any, options: Any) -> tuple[Module, bool, list[Any]]:
        bound = self._signature.bind(*arguments, **options)
        passed: list[Any] = []
        kinds = {name: self._classify(name, each, passed) for name, each in bound.arguments.items()}
        target = self._target or _find_target(passed)
        key = (target, *kinds.items())
        if key not in self._traces:
            is_wide = any(spell_dtype(getattr(each, "dtype", "")) == "f64" for each in passed)
            self._traces[key] = self._trace(kinds, is_wide)
        trace = self._traces[key]
        return trace.get_module(passed, target, self._tune), trace.is_tuple, passed

    def compile(self, /, *arguments: Any, **options: Any) -> Module:
        """The module for such a call. It takes the tensors and the floats, in their order."""
        return self._prepare(arguments, options)[0]

    def __call__(self, /, *arguments: Any, **options: Any) -> Any:
        try:
            module, is_tuple, passed = self._prepare(arguments, options)
        except _WithinTrace:
            return self._function(*arguments, **options)
        results = module(*passed)
        return (results,) if is_tuple and not isinstance(results, tuple) else results


@overload
def jit(
    function: Callable[..., Any],
    *,
    target: Device | str | None = None,
    dynamic: Dynamic = False,
    tune: bool = False,
) -> Jitted: ...
@overload
def jit(
    *, target: Device | str | None = None, dynamic: Dynamic = False, tune: bool = False
) -> Callable[[Callable[..., Any]], Jitted]: ...
def jit(
    function: Callable[..., Any] | None = None,
    *,
    target: Device | str | None = None,
    dynamic: Dynamic = False,
    tune: bool = False,
) -> Any:
    """Compiles a function of nodes when it is called with tensors.

    Tensors and floats, also in lists and tuples, become the inputs of a graph. Any other
    argument is fixed in the compiled code. `target` is by default where the tensors are.
    `dynamic` is True to leave all extents but those of 1 to run time, or names the axes to leave:
    `{"x": [0]}`. One trace then serves all sizes, and is compiled for a few classes of them.
    `tune` is as for `frit.compile`.
    """
    if function is None:
        return lambda each: Jitted(each, target, dynamic, tune)
    return Jitted(function, target, dynamic, tune)
