"""Where a call runs, and how it fits in with the other work on its tensors."""

from collections.abc import Sequence
from typing import Any

from frit import _streams
from frit._device import Device, get_device
from frit._dlpack import CUDA, HOST, Location
from frit._interrupts import CALLER, RUN_OPTIONS
from frit._kinds import KINDS, NUMPY, Kind, Layout, TorchKind, count_threads, current_stream
from frit._library import REPORT_AT_ONCE, REPORT_AT_WAIT, REPORT_BY_ASSERTION
from frit._staging import Staging
from frit._tensor import TENSOR, Tensor


class Placement:
    """That of a call which ends with its work."""

    def __init__(self, device: Device, home: Location, is_staged: bool, stream: int = 0) -> None:
        self.device = device
        #: Where new results go.
        self.home = home
        self.stream = stream
        self.staging = Staging(device, stream) if is_staged else None

    def allocate(self, kind: Kind, layout: Layout) -> Any:
        return kind.allocate(layout, self.home, self.stream)

    def prepare(self, tensors: Sequence[Any], written: Sequence[Any], is_adopted: bool) -> bytes:
        """Gives the FritRunOptions. `is_adopted` says that a library takes the results over."""
        return CALLER.options[count_threads()]

    def retain(self, tensors: Sequence[Any], owners: Sequence[object]) -> None:
        """Keeps, once the call is made, what its work still needs. Each tensor has an owner."""


class CudaPlacement(Placement):
    _is_captured = False

    def _is_torch_elsewhere(self, kind: Kind | None) -> bool:
        """Whether PyTorch, which lends its memory out in the order of one stream, is on another."""
        location = self.device.location
        return isinstance(kind, TorchKind) and kind.current_stream(location) != self.stream

    def allocate(self, kind: Kind, layout: Layout) -> Any:
        if self.home != HOST and isinstance(kind, TorchKind) and self._is_torch_elsewhere(kind):
            with kind.use_stream(self.home, self.stream):
                return super().allocate(kind, layout)
        return super().allocate(kind, layout)

    def prepare(self, tensors: Sequence[Any], written: Sequence[Any], is_adopted: bool) -> bytes:
        device, stream = self.device, self.stream
        self._is_captured = _streams.is_captured(device, stream)
        # Another library's way of freeing might spoil a capture.
        if not self._is_captured:
            _streams.release_passed()
        if any(map(self._is_torch_elsewhere, {KINDS[type(x)] for x in tensors if _is_lent(x)})):
            _streams.follow(device, stream, current_stream(device.location))

        if self.staging:
            report = REPORT_AT_ONCE
        elif self._is_captured or is_adopted or not all(map(_is_private, written)):
            # Whoever waits for these results does so through another library. It must not
            # be given what an earlier call has failed to compute, either.
            report = REPORT_BY_ASSERTION
            if any(isinstance(x, Tensor) and x._writer is not None for x in tensors):
                _streams.follow(device, stream, stream)
        else:
            report = REPORT_AT_WAIT
        return RUN_OPTIONS.pack(report, 0, 0, 0)

    def retain(self, tensors: Sequence[Any], owners: Sequence[object]) -> None:
        if self.staging:
            return
        kept = []
        for tensor, owner in zip(tensors, owners, strict=True):
            kind = KINDS[type(tensor)]
            if isinstance(tensor, Tensor):
                # Freeing a tensor waits for work that is queued, but not for a graph.
                is_needed = self._is_captured
                tensor._is_shared |= self._is_captured
            else:
                is_needed = not isinstance(kind, TorchKind) or self._is_torch_elsewhere(kind)
            if is_needed:
                kept.append(owner)
        if kept:
            _streams.hold(self.device, self.stream, kept)


_ON_CPU = Placement(get_device("cpu", 0), HOST, False)


def _locate(tensor: Any) -> Location:
    kind = KINDS[type(tensor)]
    return kind.locate(tensor) if kind else HOST


def _is_lent(tensor: Any) -> bool:
    """Whether it is another library's CUDA tensor."""
    return not isinstance(tensor, Tensor) and _locate(tensor)[0] == CUDA


def _is_private(tensor: Any) -> bool:
    return isinstance(tensor, Tensor) and not tensor._is_shared


def _choose_stream(device: Device, tensors: Sequence[Any]) -> int:
    """PyTorch's current stream, unless only other libraries lend tensors."""
    lenders = {KINDS[type(each)] for each in tensors if _is_lent(each)}
    return 0 if lenders == {KINDS.foreign} else current_stream(device.location)


def place(
    backend: str, index: int, kind: Kind, tensors: list[Any], out: list[Any], stream: int | None
) -> Placement:
    """`kind` is that of the results. `index` is the device to take if no tensor decides."""
    if backend == "cpu":
        return _ON_CPU
    lent = next(filter(_is_lent, tensors), None) if backend == "cuda" else None
    if lent is not None:
        # Beside another library's device tensors, a host array is a mistake.
        location = _locate(lent)
        device, is_staged = get_device("cuda", location[1]), False
        home = HOST if kind is NUMPY else location
    else:
        for tensor in tensors:
            if isinstance(tensor, Tensor) and tensor.device.backend == backend:
                index = tensor.device.index
        device = get_device(backend, index)
        home = device.location if kind is TENSOR else HOST
        is_staged = home == HOST or HOST in map(_locate, tensors)
    if backend != "cuda":
        return Placement(device, home, is_staged)
    if stream is None:
        stream = _choose_stream(device, tensors + out)
    return CudaPlacement(device, home, is_staged, _streams.normalise(stream))
