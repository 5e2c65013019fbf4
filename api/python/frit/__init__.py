"""Frit turns a tensor graph into few, fast kernels.

module = frit.compile(text, target="cpu")
y = module(x, w)
"""

from frit._derivatives import jvp, vjp
from frit._device import Device, devices
from frit._errors import (
    ArgumentError,
    CompileError,
    CompileWarning,
    DeviceError,
    Error,
    IndexRangeError,
    ModuleError,
)
from frit._function import Function, Timing
from frit._module import Module, compile, emit, load
from frit._signature import Kernel, Parameter
from frit._tensor import Tensor

__all__ = [
    "ArgumentError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceError",
    "Error",
    "Function",
    "IndexRangeError",
    "Kernel",
    "Module",
    "ModuleError",
    "Parameter",
    "Tensor",
    "Timing",
    "compile",
    "devices",
    "emit",
    "jvp",
    "load",
    "vjp",
]
