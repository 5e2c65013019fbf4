"""A cache of compiled modules and tuned plans on disk, shared by all of a user's processes.

An entry is a file named by its key, which holds the key and then the data.
Entries appear by a rename, so a reader sees a whole one or none, and no lock is
needed. Reading one renews its time; the stalest go when the folder is too full.

Only a look at every entry tells how full it is. So a writer looks by lot, on
average once for each 1/128 of the bound that is written, and trims the folder to
7/8 of the bound. That costs some 128 `stat`s a miss however many entries there
are, and processes share no state. The chance that the last eighth fills up
between two looks is below e^-16.
"""

import contextlib
import functools
import hashlib
import os
import re
import secrets
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TypeVar

from frit._device import Device
from frit._errors import ArgumentError, DeviceError, ModuleError
from frit._library import PATH

Opened = TypeVar("Opened")

_DEFAULT_BYTES = 1 << 30
_LOOKS_PER_BOUND = 128
#: Entries, and what a writer that was killed left of one. Other files are never removed.
_OURS = re.compile(r"[0-9a-f]{64}\.(entry|[0-9a-f]{16}\.partial)")


def _get_folder() -> Path:
    if chosen := os.environ.get("FRIT_CACHE_DIR"):
        return Path(chosen)
    return Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "frit")


def _get_limit() -> int:
    text = os.environ.get("FRIT_CACHE_BYTES") or str(_DEFAULT_BYTES)
    if not text.isdecimal():
        raise ArgumentError(f"expected a number of bytes in FRIT_CACHE_BYTES, found {text!r}")
    return int(text)


def _identify_build() -> bytes:
    """Tells builds of the compiler apart. The library's first pages hold its ELF build ID."""
    with PATH.open("rb") as library:
        status = os.fstat(library.fileno())
        head = hashlib.sha256(library.read(1 << 16)).hexdigest()
    return f"{head} {status.st_size} {status.st_mtime_ns}".encode()


# Taken on import: the file may be replaced while this process runs the old one.
_BUILD = _identify_build()


def _read(
    entry: Path, key: bytes, open: Callable[[bytes], Opened], check: Callable[[Opened], None]
) -> Opened | None:
    try:
        data = entry.read_bytes()
        if not data.startswith(key):
            return None
        check(opened := open(data[len(key) :]))
    except (OSError, ArgumentError, DeviceError, ModuleError):
        return None
    with contextlib.suppress(OSError):
        os.utime(entry)
    return opened


def _write(entry: Path, data: bytes) -> None:
    entry.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial = entry.with_suffix(f".{secrets.token_hex(8)}.partial")
    try:
        partial.write_bytes(data)
        # Another process may have trimmed it away.
        with contextlib.suppress(FileNotFoundError):
            partial.replace(entry)
    finally:
        partial.unlink(missing_ok=True)


def _trim(folder: Path, room: int) -> None:
    """Removes all but the freshest entries that fit in `room` bytes."""
    files = []
    with os.scandir(folder) as listing:
        for file in listing:
            if _OURS.fullmatch(file.name):
                with contextlib.suppress(FileNotFoundError):
                    status = file.stat()
                    files.append((status.st_mtime_ns, status.st_size, file.name))
    for _, size, name in sorted(files, reverse=True):
        room -= size
        if room < 0:
            (folder / name).unlink(missing_ok=True)


def _add(entry: Path, data: bytes, limit: int) -> None:
    room = limit - limit // 8
    if len(data) <= room:
        _write(entry, data)
        if secrets.randbelow(limit) < _LOOKS_PER_BOUND * len(data):
            _trim(entry.parent, room)


@functools.cache
def _warn_once(folder: Path, reason: str | None) -> None:
    warnings.warn(f"Frit cannot keep its cache in {folder}: {reason}", RuntimeWarning, stacklevel=1)


def recall(
    device: Device,
    request: Sequence[bytes],
    make: Callable[[], bytes],
    open: Callable[[bytes], Opened],
    check: Callable[[Opened], None],
) -> Opened:
    """Opens what this build of the compiler has made for `request` and `device`, or makes now.

    An entry that `open` or `check` refuses is made again.
    """
    folder, limit = _get_folder(), _get_limit()
    if limit == 0:
        return open(make())
    # Hosts may share the folder. The target says all that the compiler knows of the device.
    described = [_BUILD, device.target.encode(), device.name.encode(), *request]
    key = hashlib.sha256(b"\0".join(described)).digest()
    entry = folder / f"{key.hex()}.entry"
    if opened := _read(entry, key, open, check):
        return opened
    data = make()
    try:
        _add(entry, key + data, limit)
    except OSError as failure:
        _warn_once(folder, failure.strerror)
    return open(data)
