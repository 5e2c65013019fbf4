"""One imported function, compiled for each layout of arguments and each class of sizes.

PyTorch's guards do not cover where a tensor starts, and nothing checks the
strides of what an eager op returns. So a call looks at the tensors themselves.
"""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from frit._function import Function
from frit._interrupts import Job
from frit._launch import Launch, Launches
from frit._module import Module, compile_cached
from frit._variants import GENERAL, Variant, Variants, round_hints
from frit.torch._builder import Builder, Parameter
from frit.torch._layouts import is_dense
from frit.torch._options import Options
from frit.torch._threads import lend_threads
from frit.torch._types import Size, same

#: The alignment, in bytes, that lets a GPU read whole vectors.
_ALIGNMENT = 16
#: None for row-major. A stride of None is read at run time.
Strides = tuple[int | None, ...] | None
#: A tensor's strides, and whether it is less aligned than the target would assume.
Layout = tuple[Strides, bool]
_PLAIN: Layout = (None, False)
#: What one module is compiled for.
Key = tuple[tuple[Layout, ...], Variant]
#: The likely value of a size that depends on data.
_GUESS = 512


def _describe(parameter: Parameter, layout: Layout) -> dict[str, Any]:
    """The layout as the graph takes it."""
    strides, misaligned = layout
    return dict(strides=strides, align=parameter.itemsize if misaligned else None)


def _get_strides(parameter: Parameter, tensor: torch.Tensor) -> Strides:
    """The strides to compile for. Those that vary with run-time sizes stay open."""
    return tuple(
        stride if stride == traced or (parameter.is_static and traced is not None) else None
        for stride, traced in zip(tensor.stride(), parameter.strides or (), strict=True)
    )


def _get_traced_layout(parameter: Parameter, example: torch.Tensor | None, mask: int) -> Layout:
    if example is None:
        return _PLAIN
    is_empty = any(same(size, 0) for size in example.shape)
    is_row_major = is_empty or is_dense(example, list(range(example.ndim)))
    offset: Any = example.storage_offset()
    offset = offset if isinstance(offset, int) else offset.node.hint or 0
    return None if is_row_major else parameter.strides, offset * example.itemsize & mask != 0


def _get_hints(sizes: Sequence[Size]) -> list[int]:
    """The values that the sizes have in a call, or had when they were traced."""
    hints = (size if isinstance(size, int) else size.node.hint for size in sizes)
    return [_GUESS if hint is None else int(hint) for hint in hints]


def _materialize(value: Any) -> Any:
    """Copies a tensor whose elements a kernel cannot read at its address.

    Autograd hands on lazy negations and zeros, and a mapped file may hold a tensor at any byte.
    """
    if not isinstance(value, torch.Tensor):
        return value
    is_lazy = value.is_neg() or value._is_zerotensor()
    return value.clone() if is_lazy or value.data_ptr() % value.itemsize else value


class Program:
    """Callable on PyTorch's tensors and Python's numbers. It returns a sequence of tensors.

    A result that replaces an argument is that argument, if the compiler found
    a way to compute it there, and otherwise a new tensor.
    """

    def __init__(
        self,
        builder: Builder,
        results: Sequence[Parameter],
        device: torch.device,
        options: Options,
    ) -> None:
        self._graph = builder
        arguments = list(builder.arguments)
        self._results = results
        self._options = options
        self._device = options.choose_device(device)
        self._home = device
        if self._device.backend == "cpu":
            lend_threads()
        self._extra: tuple[torch.Tensor, ...] = ()
        # Results go where the tensor arguments are, so there must be one.
        if all(each.strides is None for each in arguments):
            arguments.append(Parameter(builder.input("", torch.int64, [0]), strides=(1,)))
            with unset_fake_temporarily():
                self._extra = (torch.empty(0, dtype=torch.int64, device=device),)
        self._tensors = {i: x for i, x in enumerate(arguments) if x.strides is not None}
        #: The layout that the graph has for each tensor, and whether it is donated there.
        self._declared = dict.fromkeys(self._tensors, (_PLAIN, False))
        self._masks = [
            (_ALIGNMENT if device.type == "cuda" else each.itemsize) - 1
            for each in self._tensors.values()
        ]
        self._variants = Variants(
            [
                [axis for axis, size in enumerate(each.node.extents) if size is None]
                for each in self._tensors.values()
            ],
            builder.find_fixed_extents(),
        )
        self._functions: dict[Key, Function] = {}
        self._expected: Key = ((), GENERAL)
        #: The strides of the tensors that were traced.
        self._expected_strides: list[Sequence[int]] = []
        #: The text that was prepared, and what gives its module, until a call needs them.
        self._prepared: dict[Key, tuple[str, Callable[[], Module]]] = {}
        self._choosing = threading.Lock()
        self._compiling = threading.Lock()
        self._launches = Launches()

    def expect(self, examples: Sequence[torch.Tensor | None]) -> None:
        """Notes the layouts and the sizes of the arguments as they were traced."""
        examples = [*examples, None]
        pairs = zip(self._tensors.items(), self._masks, strict=True)
        layouts = tuple(_get_traced_layout(x, examples[i], mask) for (i, x), mask in pairs)
        shapes = [_get_hints(each.shape) for each in self._tensors.values()]
        self._expected = layouts, self._variants.choose(shapes)
        traced = (examples[i] for i in self._tensors)
        self._expected_strides = [() if x is None else _get_hints(x.stride()) for x in traced]

    def prepare(self) -> None:
        """Compiles for those. A GPU's driver does its part while PyTorch builds its guards."""
        source = self._write_for(self._expected, self._expected_strides)
        module = self._compile(source)
        # Dynamo can suppress only the errors that come now.
        if torch._dynamo.config.suppress_errors:
            module._instances.on(self._device)
        self._prepared[self._expected] = source, lambda: module

    def start_preparing(self) -> None:
        """Like `prepare`, but on another thread. The call raises any error of the compile."""
        with self._compiling:
            source = self._write_for(self._expected, self._expected_strides)
            self._prepared[self._expected] = source, Job(lambda: self._compile(source)).finish

    def __call__(self, *values: Any) -> Sequence[torch.Tensor]:
        values += self._extra
        results = self._launches.repeat(values)
        return self._call_anew(values) if results is None else results

    def _call_anew(self, values: Sequence[Any]) -> Sequence[torch.Tensor]:
        values = [*map(_materialize, values)]
        function = self._get_function([values[i] for i in self._tensors])
        detached = (x.detach() if torch.is_tensor(x) else x for x in values)
        if self._device.backend != self._home.type:
            returned = function(*detached)
            return list(returned) if len(self._results) > 1 else [returned]
        if function._tuner:
            function.tune(*detached)
        launch = Launch(function, self._device, values, self._masks)
        results = launch.run(values)
        assert results is not None
        self._launches.add(launch)
        return results

    def _get_function(self, tensors: Sequence[torch.Tensor]) -> Function:
        layouts = tuple(
            (
                None if tensor.is_contiguous() else _get_strides(parameter, tensor),
                tensor.data_ptr() & mask != 0,
            )
            for parameter, tensor, mask in zip(
                self._tensors.values(), tensors, self._masks, strict=True
            )
        )
        with self._choosing:
            key = layouts, self._variants.choose([tensor.shape for tensor in tensors])
        if key not in self._functions:
            with self._compiling:
                if key not in self._functions:
                    source, module = self._obtain(key, tensors)
                    if self._options.on_compile:
                        self._options.on_compile(source, module)
                    self._functions[key] = module["main"]
        return self._functions[key]

    def _obtain(self, key: Key, tensors: Sequence[torch.Tensor]) -> tuple[str, Module]:
        if key in self._prepared:
            source, finish = self._prepared.pop(key)
            return source, finish()
        source = self._write_for(key, [each.stride() for each in tensors])
        return source, self._compile(source)

    def _compile(self, source: str) -> Module:
        return compile_cached(source, self._device, self._options.tune)

    def _write_for(self, key: Key, strides: Sequence[Sequence[int]]) -> str:
        layouts = dict(zip(self._tensors, key[0], strict=True))
        donated = {each.replaces for each in self._results if each.replaces is not None}
        self._declare_layouts(layouts, donated)
        self._declare_hints(key, strides)
        return self._write(layouts)

    def _declare_layouts(self, layouts: dict[int, Layout], donated: set[int]) -> None:
        for i, each in self._tensors.items():
            if (wanted := (layouts[i], i in donated)) != self._declared[i]:
                self._graph.set_layout(each.node, donated=wanted[1], **_describe(each, wanted[0]))
                self._declared[i] = wanted

    def _declare_hints(self, key: Key, strides: Sequence[Sequence[int]]) -> None:
        layouts, variant = key
        hinted = self._variants.list_hints(variant)
        for each, (declared, _), given, (hints, fixed) in zip(
            self._tensors.values(), layouts, strides, hinted, strict=True
        ):
            if not each.is_static:
                unknown = [given[i] for i, x in enumerate(declared or ()) if x is None and hints]
                self._graph.set_hints(
                    each.node, hints, strides=round_hints(unknown), fixed_axes=fixed
                )

    def _write(self, layouts: dict[int, Layout]) -> str:
        results = []
        for each in self._results:
            layout: Layout = (each.strides, False)
            if each.replaces is not None:
                strides = layouts[each.replaces][0]
                # A result can declare only strides that are static, as its shape must then be.
                if strides is None or (each.is_static and None not in strides):
                    layout = layouts[each.replaces]
            # Under its argument's name, a result is the only one that may take that memory.
            name = "" if each.replaces is None else f"arg{each.replaces}"
            results.append(self._graph.output(each.node, name, **_describe(each, layout)))
        return self._graph.source(*results)
