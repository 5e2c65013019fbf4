"""Runs the calls on streams and events that Dynamo records, which name each by a number."""

from collections.abc import Callable
from typing import Any

import torch
from torch._dynamo.graph_bytecode_inputs import get_external_object_by_index


def _get_handle(number: int) -> Any:
    """Dynamo keeps a stream as a `torch.Stream`, which mistakes a `torch.cuda.Event`.

    It refuses to record one, and its wait for one does nothing.
    """
    handle = get_external_object_by_index(number)
    if type(handle) is not torch.Stream or handle.device.type != "cuda":
        return handle
    return torch.cuda.Stream(
        stream_id=handle.stream_id, device_index=handle.device_index, device_type=handle.device_type
    )


def _record_event(event: int, stream: int) -> None:
    _get_handle(stream).record_event(_get_handle(event))


def _wait_event(event: int, stream: int) -> None:
    _get_handle(stream).wait_event(_get_handle(event))


#: What runs in place of each of these targets of Dynamo's nodes.
SUBSTITUTES: dict[Any, Callable[..., Any]] = {
    get_external_object_by_index: _get_handle,
    torch.ops.streams.record_event: _record_event,
    torch.ops.streams.wait_event: _wait_event,
}


def call_on_stream(
    number: int, function: Callable[..., Any], /, *arguments: Any, **named: Any
) -> Any:
    stream = _get_handle(number)
    with torch.cuda.stream(stream if stream.device.type == "cuda" else None):
        return function(*arguments, **named)
