"""Differentiating programs."""

from collections.abc import Sequence
from ctypes import Array, c_char_p
from typing import Any

from frit._errors import ArgumentError
from frit._library import DerivativeOptions, decode, lib
from frit._module import Source, process

Names = str | Sequence[str] | None
Arguments = str | int | Sequence[str | int] | None


def _pack(option: str, given: Arguments) -> tuple[Array[c_char_p], int]:
    names = [given] if isinstance(given, str | int) else list(given or ())
    if given is not None and not names:
        raise ArgumentError(f"expected None or at least one name in '{option}', found {given!r}")
    if any("\0" in str(name) for name in names):
        raise ArgumentError(f"expected no NUL in '{option}', found {given!r}")
    return (c_char_p * len(names))(*(str(name).encode() for name in names)), len(names)


def _differentiate(mode: Any, source: Source, functions: Names, wrt: Arguments, *rest: int) -> str:
    options = DerivativeOptions(None, *_pack("functions", functions), *_pack("wrt", wrt), *rest)
    return decode(process(mode, source, options))


def vjp(
    source: Source,
    wrt: Arguments = None,
    *,
    functions: Names = None,
    split: bool = False,
    gradients_only: bool = False,
    checkpoint_steps: int = 0,
) -> str:
    """MLIR in which each function is replaced with its reverse-mode derivative.

    That takes the arguments and then a cotangent for each float result. It returns
    the results, unless `gradients_only`, and then a gradient for each argument in
    `wrt`: names or positions, by default all float ones.

    With `split`, `f` becomes `f_forward`, which returns the results and what it saves,
    and `f_backward`, which takes the arguments, all of that, and the cotangents.
    """
    options = bool(split), bool(gradients_only), checkpoint_steps
    return _differentiate(lib.fritVjp, source, functions, wrt, *options)


def jvp(source: Source, wrt: Arguments = None, *, functions: Names = None) -> str:
    """MLIR in which each function is replaced with its forward-mode derivative.

    That takes the arguments and then a tangent for each argument in `wrt`. It returns
    the results and then a tangent for each float result.
    """
    return _differentiate(lib.fritJvp, source, functions, wrt)
