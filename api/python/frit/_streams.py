"""Orders CUDA streams, and keeps objects alive while work on one still uses their memory."""

import collections
import ctypes

from frit._device import Device
from frit._library import check, create, lib

#: A FritFence, and what must live until it is passed.
_held = collections.deque[tuple[int, object]]()


def normalise(stream: int) -> int:
    """The default stream has the handles 0 and 1."""
    return 0 if stream == 1 else stream


def follow(device: Device, stream: int, earlier: int) -> None:
    """Makes `stream` follow the work on `earlier`, and raises any fault of that work."""
    check(lib.fritStreamFollow(device.handle, stream, earlier))


def is_captured(device: Device, stream: int) -> bool:
    captured = ctypes.c_int()
    check(lib.fritStreamIsCaptured(device.handle, stream, captured))
    return bool(captured)


def hold(device: Device, stream: int, owners: object) -> None:
    """Keeps `owners` until the work so far on `stream` has ended, or its graph is gone."""
    _held.append((create(lib.fritFenceCreate, device.handle, stream), owners))


def release_passed(*, thoroughly: bool = False) -> None:
    """Drops what no work uses any more.

    Unless it is thorough, it stops at the first thing that is still in use, and puts
    that last. So its cost does not grow with what is held, yet everything gets its turn.
    """
    for _ in range(len(_held)):
        try:
            entry = _held.popleft()
        except IndexError:
            return
        if lib.fritFenceIsPassed(entry[0]):
            lib.fritFenceRelease(entry[0])
            continue
        _held.append(entry)
        if not thoroughly:
            return
