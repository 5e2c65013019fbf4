"""One imported function, compiled for each layout of arguments that it is called with.

PyTorch's guards do not cover where a tensor starts, and nothing checks the
strides of what an eager op returns. So a call looks at the tensors themselves.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily

from frit._cache import compile_cached
from frit._function import Function
from frit.torch._ir.builder import Parameter
from frit.torch._launch import Launch
from frit.torch._options import Options

#: The alignment, in bytes, that lets a GPU read whole vectors.
_ALIGNMENT = 16
#: How many kinds of call a program keeps ready.
_REMEMBERED = 64
#: None for row-major. A stride of None is read at run time.
Strides = tuple[int | None, ...] | None
#: A tensor's strides, and whether it is less aligned than the target would assume.
Layout = tuple[Strides, bool]


def _spell(parameter: Parameter, layout: Layout, donated: bool = False) -> str:
    strides, misaligned = layout
    attributes = []
    if strides is not None:
        listed = ", ".join("?" if each is None else str(each) for each in strides)
        attributes.append(f"frit.layout = strided<[{listed}]>")
    if misaligned:
        attributes.append(f"frit.align = {parameter.dtype.itemsize}")
    if not parameter.dtype.is_signed and parameter.dtype != torch.bool:
        attributes.append("frit.unsigned")
    if donated:
        attributes.append("frit.donated")
    return f"{parameter.type} {{{', '.join(attributes)}}}" if attributes else parameter.type


def _get_strides(parameter: Parameter, tensor: torch.Tensor) -> Strides:
    """The strides to compile for. Those that vary with run-time sizes stay open."""
    found = tensor.stride()
    if "?" not in parameter.type:
        return found
    pairs = zip(found, parameter.strides or (), strict=True)
    return tuple(stride if stride == traced else None for stride, traced in pairs)


def _align(value: Any) -> Any:
    """Copies a tensor whose address is no multiple of its element's size, as in a mapped file."""
    is_odd = isinstance(value, torch.Tensor) and value.data_ptr() % value.itemsize
    return value.clone() if is_odd else value


class Program:
    """Callable on PyTorch's tensors and Python's numbers. It returns a sequence of tensors.

    A result that replaces an argument is that argument, if the compiler found
    a way to compute it there, and otherwise a new tensor.
    """

    def __init__(
        self,
        arguments: Sequence[Parameter],
        body: str,
        results: Sequence[Parameter],
        device: torch.device,
        options: Options,
    ) -> None:
        self._arguments = list(arguments)
        self._body = body
        self._results = results
        self._options = options
        self._device = options.choose_device(device)
        self._tensors = [
            (i, each, _ALIGNMENT if device.type == "cuda" else each.dtype.itemsize)
            for i, each in enumerate(arguments)
            if each.strides is not None
        ]
        self._replaced = [each.replaces for each in results if each.replaces is not None]
        self._functions: dict[tuple[Layout, ...], Function] = {}
        self._is_on_host = device.type == "cpu"
        self._is_direct = self._device.backend == device.type
        self._launches: dict[object, Launch] = {}
        self._seen: set[object] = set()
        self._extra: tuple[torch.Tensor, ...] = ()
        # Results go where the tensor arguments are, so there must be one.
        if not self._tensors:
            self._arguments.append(Parameter("%place", "tensor<0xi64>"))
            with unset_fake_temporarily():
                self._extra = (torch.empty(0, dtype=torch.int64, device=device),)

    def __call__(self, *values: Any) -> Sequence[torch.Tensor]:
        values += self._extra
        addresses, kinds = [], list[object]()
        for each in values:
            if isinstance(each, torch.Tensor):
                addresses.append(address := each.data_ptr())
                kinds += each.shape, each.stride(), each.dtype, each.device, address % _ALIGNMENT
            else:
                kinds.append(repr(each))
        # A thread takes a launch out while it uses it.
        launch = self._launches.pop(key := tuple(kinds), None)
        if launch is None:
            return self._call_anew(values, key)
        results = launch(values, addresses)
        self._launches[key] = launch
        return results

    def _call_anew(self, values: tuple[Any, ...], key: object) -> Sequence[torch.Tensor]:
        layouts = tuple(
            (
                None if values[i].is_contiguous() else _get_strides(parameter, values[i]),
                values[i].data_ptr() % alignment != 0,
            )
            for i, parameter, alignment in self._tensors
        )
        if self._is_on_host and any(misaligned for _, misaligned in layouts):
            return self(*map(_align, values))
        function = self._functions.get(layouts)
        if function is None:
            function = self._functions[layouts] = self._compile(layouts)
        returned = function(*values)
        results: Sequence[torch.Tensor] = returned if len(self._results) > 1 else [returned]

        # Sizes that come only once, as in decoding, are not worth a launch.
        if self._is_direct and key in self._seen:
            self._launches[key] = Launch(function, self._device, values, results)
        elif len(self._seen) >= _REMEMBERED:
            self._seen.clear()
            self._launches.clear()
        self._seen.add(key)
        return results

    def _compile(self, key: tuple[Layout, ...]) -> Function:
        layouts = dict(zip((i for i, *_ in self._tensors), key, strict=True))
        donated = set(self._replaced)
        while True:
            source = self._write(layouts, donated)
            module = compile_cached(source, self._device)
            # The compiler may give a donated tensor to any result, but only one may have it.
            strays = {
                found.reuses
                for found, wanted in zip(module["main"].results, self._results, strict=True)
                if found.reuses not in (None, wanted.replaces)
            }
            if not strays:
                break
            donated -= strays
        if self._options.on_compile:
            self._options.on_compile(source, module)
        return module["main"]

    def _write(self, layouts: dict[int, Layout], donated: set[int]) -> str:
        arguments = ",\n    ".join(
            f"{each.name}: {_spell(each, layouts.get(i, (None, False)), i in donated)}"
            for i, each in enumerate(self._arguments)
        )
        results = []
        for each in self._results:
            layout: Layout = (each.strides, False)
            if each.replaces in donated and (
                layouts[each.replaces][0] is None or "?" not in each.type
            ):
                layout = layouts[each.replaces]
            results.append(_spell(each, layout))
        names = ", ".join(each.name for each in self._results)
        types = ", ".join(each.type for each in self._results)
        return (
            f"func.func @main(\n    {arguments})\n    -> ({', '.join(results)}) {{\n"
            f"{self._body}\n  return {names} : {types}\n}}\n"
        )
