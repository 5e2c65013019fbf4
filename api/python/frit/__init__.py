"""Frit turns a tensor graph into few, fast kernels.

module = frit.compile(text, target="cpu")
y = module(x, w)
"""

from frit import _library, ops
from frit._derivatives import jvp, vjp
from frit._device import Device, devices
from frit._errors import (
    ArgumentError,
    CheckError,
    CompileError,
    CompileWarning,
    DeviceError,
    Error,
    IndexRangeError,
    ModuleError,
)
from frit._function import Function, Timing
from frit._graph import Graph, Node
from frit._jit import jit
from frit._module import Module, compile, emit, load
from frit._signature import Kernel, Parameter
from frit._tensor import Tensor

__version__ = _library.decode(_library.lib.fritVersion())

__all__ = [
    "ArgumentError",
    "CheckError",
    "CompileError",
    "CompileWarning",
    "Device",
    "DeviceError",
    "Error",
    "Function",
    "Graph",
    "IndexRangeError",
    "Kernel",
    "Module",
    "ModuleError",
    "Node",
    "Parameter",
    "Tensor",
    "Timing",
    "compile",
    "devices",
    "emit",
    "jit",
    "jvp",
    "load",
    "ops",
    "vjp",
]
