"""What the passes over FX graphs share."""

from collections.abc import Callable, Iterator
from typing import Any

from torch import fx


def walk(module: fx.GraphModule) -> Iterator[fx.Node]:
    """The nodes of the graph, and of the bodies of its higher-order ops."""
    for each in module.modules():
        if isinstance(each, fx.GraphModule):
            yield from each.graph.nodes


def bind(function: Callable[..., Any], *first: Any) -> Callable[..., Any]:
    """Like `functools.partial`, but with a name, which the target of a node must have."""

    def bound(*rest: Any, **named: Any) -> Any:
        return function(*first, *rest, **named)

    return bound
