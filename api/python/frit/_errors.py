"""What Frit raises."""


class Error(Exception):
    """The base of all Frit's errors."""


class CompileError(Error):
    """The compiler rejected the program. The message holds its diagnostics."""


class ArgumentError(Error, ValueError):
    """A call does not fit the function's signature."""


class ModuleError(Error, ValueError):
    """The bytes are not a module, are damaged, or are of another version."""


class DeviceError(Error, RuntimeError):
    """A device is missing, unsuited, out of memory, or has failed."""


class IndexRangeError(Error, IndexError):
    """An index from data was out of range."""


class CheckError(Error, RuntimeError):
    """A check on data failed, such as that for a divisor of zero."""


class CompileWarning(UserWarning):
    """The compiler accepted the program, but warns about it."""
