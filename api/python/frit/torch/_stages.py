"""Cuts a backward pass into stages, between which saved tensors are freed.

A program holds all its arguments and all its results while it runs. As one program, a backward
pass would so hold every activation, every gradient and its largest intermediates at once. But a
cut ends all fusion, and each stage compiles its own kernels. So cuts are few, and come only
before products, whose operands are in memory anyway.
"""

import itertools
from collections.abc import Iterable

from torch import fx

from frit.torch._nodes import estimate_bytes, find_base, is_product

#: The peak may exceed the least possible by this share, and by these bytes in any case.
_SLACK, _FEW_BYTES = 0.025, 32 << 20
MOST_STAGES = 6


def _total(spans: Iterable[tuple[int, int, int]], count: int) -> list[int]:
    """For each of `count` places, the bytes of the spans (first, last, bytes) that cover it."""
    changes = [0] * (count + 1)
    for first, last, size in spans:
        changes[first] += size
        changes[last + 1] -= size
    return list(itertools.accumulate(changes[:count]))


class _Memory:
    """An estimate of what is alive at each place where a stage may start or end.

    Place 0 is the start of the pass, the last is its end, and each other precedes a product.
    """

    def __init__(self, graph: fx.Graph) -> None:
        self.products = [node for node in graph.nodes if is_product(node)]
        self.end = len(self.products) + 1
        # Products that share a factor may share a launch, or a padded copy of it.
        factors = [{*map(find_base, node.all_input_nodes)} for node in self.products]
        pairs = enumerate(itertools.pairwise([set(), *factors]), 1)
        #: The places at which a stage may end.
        self.ends = [place for place, (a, b) in pairs if a.isdisjoint(b)] + [self.end]
        #: For each node, the last place before it.
        places, place = {}, 0
        last_reads: dict[fx.Node, int] = {}
        for node in graph.nodes:
            places[node] = place = place + is_product(node)
            last_reads.update({find_base(each): place for each in node.all_input_nodes})

        returned = {*map(find_base, graph.output_node().all_input_nodes)}
        saved, results, between = [], [], []
        for node, last in last_reads.items():
            size = estimate_bytes(node)
            if node.op != "placeholder" and node in returned:
                results.append((places[node] + 1, self.end, size))
            elif node.op != "placeholder":
                between.append((places[node] + 1, last, size))
            elif "primals" not in node.name and "tangents" not in node.name:
                saved.append((0, last, size))
        self._between = between
        #: For a stage's start, the bytes at each place of the intermediates that it makes itself.
        self._made: dict[int, list[int]] = {}
        self.saved, self.results, self.crossing = (
            _total(each, self.end + 1) for each in (saved, results, between)
        )

    def measure(self, start: int, end: int) -> int:
        """The peak of one stage. Its intermediates share a workspace."""
        if start not in self._made:
            self._made[start] = _total((x for x in self._between if x[0] > start), self.end + 1)
        made = max(self._made[start][start + 1 : end + 1])
        return self.saved[start] + self.crossing[start] + self.results[end] + made

    def choose_end(self, start: int, limit: float) -> int:
        """Of the ends that keep to `limit`, one that little crosses and few stages follow."""
        ends = [x for x in self.ends if x > start and self.measure(start, x) <= limit]
        if ends[-1] == self.end:
            return self.end
        final = [x for x in ends if self.measure(x, self.end) <= limit]
        return min(final or ends[len(ends) // 2 :], key=self.crossing.__getitem__)


def find_stages(backward: fx.Graph) -> set[fx.Node]:
    """The nodes with which the stages after the first begin."""
    memory = _Memory(backward)
    least = max(itertools.starmap(memory.measure, itertools.pairwise([0, *memory.ends])))
    slack = max(_SLACK * least, _FEW_BYTES, 1)
    while True:
        starts = [0]
        while (end := memory.choose_end(starts[-1], least + slack)) < memory.end:
            starts.append(end)
        if len(starts) <= MOST_STAGES:
            return {memory.products[place - 1] for place in starts[1:]}
        slack *= 2
