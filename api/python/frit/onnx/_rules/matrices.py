"""Products of matrices."""

import collections
from typing import Any

from frit import ops
from frit._errors import CompileError
from frit.onnx._graph import Tensor
from frit.onnx._rules.table import RULES, positions, rule, scan, unsqueeze, widened
from frit.onnx._shapes import broadcast, replace
from frit.onnx._types import is_float, widen

RULES["MatMul"] = lambda a, b: a @ b


def scale(x: Tensor, factor: float) -> Tensor:
    if factor == 1:
        return x
    if is_float(x) or factor.is_integer():
        return x * (factor if is_float(x) else int(factor))
    return x.to("float64") * factor


@rule("Gemm")
def _gemm(
    a: Tensor,
    b: Tensor,
    c: Tensor = None,
    *,
    alpha: float,
    beta: float,
    transA: int,
    transB: int,
    broadcast: int = 0,
) -> Tensor:
    over = dict(lhs_over=[-2 if transA and a.ndim > 1 else -1], rhs_over=[1 if transB else 0])
    y = scale(ops.contract(a, b, **over, dtype=widen(a).dtype), alpha)
    if c is not None and beta != 0:
        c = scale(widen(c), beta)
        y = y + c if y.dtype == c.dtype else y.to("float64") + c.to("float64")
    return y.to(a.dtype)


#: A tensor, and a label for each of its axes. Those of an ellipsis count from its end.
Term = tuple[Tensor, list[Any]]


def _label(subscripts: str, rank: int) -> list[Any]:
    before, dots, after = subscripts.partition("...")
    hidden = rank - len(before) - len(after)
    if hidden < 0 or (hidden and not dots):
        raise CompileError(f"expected subscripts for {rank} axes, found '{subscripts}'")
    return [*before, *range(-hidden, 0), *after]


def _take_diagonals(x: Tensor, labels: list[Any]) -> Term:
    for axis in reversed(range(x.ndim)):
        if (first := labels.index(labels[axis])) < axis:
            x = x.gather(axis, positions(x, first)).reshape(replace(x.shape, axis))
            labels = replace(labels, axis)
    return x, labels


def _sum_out(x: Tensor, labels: list[Any], needed: list[Any]) -> Term:
    axes = [axis for axis, label in enumerate(labels) if label not in needed]
    return x.sum(axes) if axes else x, [label for label in labels if label in needed]


def _multiply(left: Term, right: Term, needed: list[Any]) -> Term:
    (a, rows), (b, columns) = _sum_out(*left, needed + right[1]), _sum_out(*right, needed + left[1])
    shared = [label for label in rows if label in columns]
    for label in shared:
        i, j = rows.index(label), columns.index(label)
        (n,) = broadcast([a.shape[i]], [b.shape[j]])
        a, b = a.expand(replace(a.shape, i, n)), b.expand(replace(b.shape, j, n))
    batch = [label for label in shared if label in needed]
    axes = {
        f"{side}_{role}": [labels.index(each) for each in shared if (each in batch) == is_batch]
        for side, labels in (("lhs", rows), ("rhs", columns))
        for role, is_batch in (("batch", True), ("over", False))
    }
    return ops.contract(a, b, **axes), batch + [k for k in rows + columns if k not in shared]


@rule("Einsum")
def _einsum(*inputs: Tensor, equation: str) -> Tensor:
    given, arrow, result = equation.replace(" ", "").partition("->")
    labelled = [_label(text, x.ndim) for text, x in zip(given.split(","), inputs, strict=True)]
    uses = collections.Counter(label for labels in labelled for label in labels)
    if not arrow:
        result = "..." + "".join(sorted(k for k, n in uses.items() if n == 1 and type(k) is str))
    hidden = sum(type(label) is int for label in uses) if "..." in result else 0
    kept = _label(result, len(result.replace("...", "")) + hidden)
    product, *rest = map(_take_diagonals, inputs, labelled)
    for i, term in enumerate(rest, 1):
        product = _multiply(product, term, kept + [k for _, labels in rest[i:] for k in labels])
    y, labels = _sum_out(*product, kept)
    return y.permute([labels.index(label) for label in kept])


@rule("Det")
@widened
def _determinant(x: Tensor) -> Tensor:
    """By Gaussian elimination with partial pivoting."""

    def eliminate(k: Tensor, a: Tensor, product: Tensor) -> list[Tensor]:
        row, at = positions(a, -2), k.reshape([1] * a.ndim)
        best = ops.where(row >= k, abs(a.gather(-1, at)), -1).argmax(-2, keep=True)
        a = a.gather(-2, ops.where(row == k, best, ops.where(row == best, k, row)))
        top = a.gather(-2, at)
        pivot = top.gather(-1, at)
        factors = ops.where((row > k) & (pivot != 0), a.gather(-1, at) / pivot, 0)
        return [a - factors * top, product * ops.where(best == k, pivot, -pivot)]

    one = x.graph.full(x.shape[:-2], 1, x.dtype)
    if x.shape[-1] == 0:
        return one
    columns = x.graph.iota(x.shape[-1:], 0, "int64")
    return scan(eliminate, [columns], [x, unsqueeze(one, -1, -2)])[1].reshape(one.shape)
