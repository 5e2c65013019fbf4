"""The rules, by family. Importing a family adds it to the table."""

from frit.onnx._rules import (  # noqa: F401
    control,
    detection,
    elementwise,
    indexing,
    matrices,
    normalization,
    quantized,
    recurrent,
    reductions,
    resizing,
    sampling,
    sequences,
    signals,
    transformers,
    views,
    windows,
)
from frit.onnx._rules.random import RANDOM
from frit.onnx._rules.table import ASSUMED, MOVES_CODES, RULES, TAKES_CODES, Value

__all__ = ["ASSUMED", "MOVES_CODES", "RANDOM", "RULES", "TAKES_CODES", "Value"]
