"""Rules for sums that round, in any float type, and for scans of many steps."""

from .builder import Builder, require
from .rules import MAX_PRODUCTS, emit_scan, indexing, scan_along, widened
from .scalars import Map
from .values import FINAL, Facts, Shape, Tensor, count, listed, replaced

LONG_EXTENTS = (257, 1000, 4097, 9000, 70_000)


def add_along(b: Builder, x: Tensor) -> None:
    axes = sorted(b.axes(x.rank, least=1))
    shape = tuple(e for axis, e in enumerate(x.shape) if axis not in axes)
    result = b.new_tensor(widened(b, x.element), shape, FINAL)
    b.emit_typed(f"axis.reduce sum {x} axes {axes}", [x], result)


def add_products(b: Builder, x: Tensor) -> None:
    axis, columns = b.between(0, x.rank - 1), b.shape(b.between(0, 1))
    require(count(x.shape) * count(columns) <= MAX_PRODUCTS)
    w = b.tame((x.shape[axis], *columns), x.element)
    result = b.new_tensor(widened(b, x.element), replaced(x.shape, axis) + columns, FINAL)
    b.emit_typed(f"axis.contract {x}, {w} over [{axis}] x [0]", [x, w], result)


def add_into(b: Builder, x: Tensor) -> None:
    axes, chosen, shape = indexing(b, x)
    updates = b.tame(shape, x.element)
    head = f"axis.scatter sum {x}[{listed(chosen)}] axes {axes} with {updates}"
    b.emit_typed(head, [x, *chosen, updates], b.new_tensor(x.element, x.shape, FINAL))


def inexact_sum(b: Builder) -> None:
    """Terms of either sign, so that the sum may cancel."""
    b.choose((add_along, add_products, add_into))(b, b.pick_tame(rank=1))


def long_shape(b: Builder) -> tuple[Shape, int]:
    """A shape with one long axis, and that axis."""
    length = b.amount(b.choose(LONG_EXTENTS))
    others = [b.amount(b.choose((1, 2, 3, 8, 17))) for _ in range(b.between(0, 1))]
    axis = b.between(0, len(others))
    return (*others[:axis], length, *others[axis:]), axis


def running_sum(b: Builder) -> None:
    """A long cumulative sum that rounds. 16-bit terms are widened first."""
    shape, axis = long_shape(b)
    element = b.element(("f32", "f64", "f16", "bf16"))
    x = b.argument(element, shape, Facts(positive=b.chance(0.5)))
    wide = "f64" if element == "f64" else "f32"
    init = b.argument(wide, replaced(shape, axis))
    slice_ = b.new_tensor(element, init.shape, Facts())
    state = b.new_tensor(wide, init.shape, Facts())
    with b.nested([]) as body:
        step = Map(b, [state, slice_])
        terms = [step.arguments[0], step.cast(step.arguments[1], wide)]
        (total,) = step.finish([step.apply("arith.addf", *b.random.sample(terms, 2))])
    yielded = [b.choose((total, state)), total]
    emit_scan(b, axis, [x, init], [slice_, state], body, yielded, FINAL)


def long_scan(b: Builder) -> None:
    """Any exact recurrence."""
    shape, axis = long_shape(b)
    scan_along(b, b.argument(b.element(), shape), axis)
