"""Owns the runtime's side of a module, apart from the objects that users hold."""

import sys
import threading

from frit._device import Device
from frit._interrupts import Job, run_interruptibly
from frit._library import create, lib


class Instances(dict[Device, int]):
    """A FritModule, and its FritInstance on each device where it has run."""

    module = 0
    # The module's globals may be gone by the time that this is collected.
    _release_instance = staticmethod(lib.fritInstanceRelease)
    _release_module = staticmethod(lib.fritModuleRelease)
    _is_finalizing = staticmethod(sys.is_finalizing)

    def __init__(self, data: bytes, device: Device | None = None) -> None:
        self._lock = threading.Lock()
        if device is None:
            self.module = create(lib.fritModuleLoad, data, len(data))
        else:
            self.module = create(lib.fritModuleLoadFor, data, len(data), device.handle)

    def on(self, device: Device) -> int:
        if device not in self:
            # A GPU's driver compiles the kernels.
            if device.backend == "cpu":
                self._create(device)
            else:
                run_interruptibly(lambda: self._create(device))
        return self[device]

    def prepare(self, device: Device) -> None:
        """Has a GPU's driver load the module on another thread.

        `on` waits for that. If it failed, `on` tries again, and so raises the error.
        """
        if device not in self and device.backend != "cpu":
            Job(lambda: self._create(device))

    def _create(self, device: Device) -> None:
        with self._lock:
            if device not in self:
                self[device] = create(lib.fritInstanceCreate, self.module, device.handle)

    def __del__(self) -> None:
        # Releasing waits for the kernels, which the end of the process need not.
        if self._is_finalizing():
            return
        for instance in self.values():
            self._release_instance(instance)
        self._release_module(self.module)
