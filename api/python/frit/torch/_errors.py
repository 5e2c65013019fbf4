"""What the PyTorch backend raises and warns of."""

from frit._errors import Error


class UnsupportedError(Error):
    """Frit lacks an op, or lacks it for these operands, and the backend is strict."""


class EagerWarning(UserWarning):
    """Frit lacks an op, so PyTorch runs it between the compiled parts."""
