"""Rules for sorts, and for scatters of enough steps to run in parallel."""

from .builder import Builder
from .rules import combiners, expand_to
from .scalars import make_whole
from .values import FLOATS, INTEGERS, Extent, Facts, Shape, Tensor, replaced, width

#: Around the sizes of a thread's share, of a vector of the least items, and of a tile.
LONG_EXTENTS = (17, 18, 129, 300, 1153, 4353, 9000, 20_000)


def long_shape(b: Builder) -> tuple[Shape, int]:
    """A shape with one long axis, and that axis."""
    length = b.amount(b.choose(LONG_EXTENTS))
    sizes = (1, 2, 3) if length.value > 2000 else (1, 2, 3, 8, 40)
    others = [b.amount(b.choose(sizes)) for _ in range(b.between(0, 1))]
    axis = b.between(0, len(others))
    return (*others[:axis], length, *others[axis:]), axis


def sort_along(b: Builder, x: Tensor, axis: int) -> None:
    extent, first = x.shape[axis], ""
    if b.chance(0.5):
        counts = (b.between(0, extent.value), b.between(0, min(extent.value, 60)))
        extent = b.amount(b.choose(counts))
        first = f"first {b.size(extent)}"
    shape = replaced(x.shape, axis, extent)
    values = b.new_tensor(x.element, shape, x.facts)
    below = Facts(below=x.shape[axis].value or None)
    positions = b.new_tensor(b.choose(["i32", *{"i64"} & {*b.elements}]), shape, below)
    order = "descending " * b.chance(0.5) + "unsigned " * (x.element in INTEGERS and b.chance(0.3))
    results = f"{values.type}, {positions.type}"
    b.emit([values, positions], f"axis.sort {order}{x} axis {axis} {first} : {x.type} -> {results}")


def sort(b: Builder) -> None:
    x = b.pick(rank=1, exact=True)
    sort_along(b, x, b.between(0, x.rank - 1))


def long_sort(b: Builder) -> None:
    shape, axis = long_shape(b)
    x = b.argument(b.element(), shape)
    # Few distinct values show whether equal ones keep their order.
    sort_along(b, make_whole(b, x, 2) if x.element in FLOATS and b.chance(0.4) else x, axis)


def long_scatter(b: Builder) -> None:
    """Its indices may use few of the destinations, and may be the same in all columns."""
    shape, axis = long_shape(b)
    places = b.amount(b.choose((1, 5, 100, 3000, 20_000)))
    x = b.argument(b.element(), replaced(shape, axis, places))
    updates = b.argument(x.element, shape)
    used = b.choose((places.value, min(places.value, 3)))
    element = b.element([e for e in INTEGERS if used < 1 << width(e) - 1])
    shared = tuple(e if k == axis else Extent(1) for k, e in enumerate(shape))
    indices = b.argument(element, b.choose((shape, shared)), Facts(below=used))
    if indices.shape != shape:
        indices = expand_to(b, indices, shape)
    combiner = b.choose(("", "", *combiners(x.element)))
    if x.element in FLOATS and combiner in ("sum", "product"):
        x, updates = make_whole(b, x, 1), make_whole(b, updates, 1)
    head = f"axis.scatter {combiner} {x}[{indices}] axes [{axis}] with {updates}"
    b.emit_typed(head, [x, indices, updates], b.new_tensor(x.element, x.shape, Facts()))
