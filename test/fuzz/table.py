"""Each rule by name, with its weight."""

from collections.abc import Callable, Mapping, Sequence

from . import composites, extremes, faults, sorting, spatial, sums
from . import rules as r
from .builder import Builder

Rule = Callable[[Builder], None]


def tabulate(by_weight: Mapping[int, Sequence[Rule]]) -> dict[str, tuple[Rule, int]]:
    return {
        rule.__name__.rstrip("_"): (rule, weight)
        for weight, rules in by_weight.items()
        for rule in rules
    }


#: These write only primitives, and keep every index in range.
PRIMITIVES = tabulate(
    {
        10: [r.map_],
        4: [r.reduce, r.contract, r.reshape],
        3: [r.normalize, r.permute, r.narrow, r.pad],
        2: [r.expand, r.flip, r.concat, r.gather, r.mix_transposed],
        1: [r.iota, r.constant, r.stack, r.window, r.update, r.scatter, r.scan, r.cumulative],
    }
)
RULES = PRIMITIVES | tabulate(
    {
        2: [sums.inexact_sum, composites.row_op, composites.attention, faults.guarded_read],
        1: [
            *(sums.running_sum, sums.long_scan, faults.bad_index, faults.check),
            *(composites.activation, composites.product, composites.layer, composites.recurrence),
            *(sorting.sort, sorting.long_sort, sorting.long_scatter),
            *(extremes.strided_convolution, extremes.wide_pool, extremes.wide_window),
            *(extremes.many_parts, extremes.many_updates, extremes.extreme_shape),
            *(spatial.convolution, spatial.pool, spatial.resample),
        ],
    }
)
