"""Flags in host memory, by which a shader reports bad input."""

import warnings

from vkkit.runtime.vulkan.memory import Pool, Storage
from vkkit.runtime.vulkan.queue import Queue


class Faults:
    """A device's flags: one for each error and message."""

    def __init__(self, queue: Queue, host_pool: Pool) -> None:
        self._queue, self._pool = queue, host_pool
        self._flags: dict[tuple[type[Exception], str], Storage] = {}

    def __contains__(self, storage: Storage) -> bool:
        return storage in self._flags.values()

    def meanings(self) -> dict[Storage, tuple[type[Exception], str]]:
        return {flag: fault for fault, flag in self._flags.items()}

    def flag(self, error: type[Exception], message: str) -> Storage:
        with self._queue.device.lock:
            if (error, message) not in self._flags:
                flag = self._pool.allocate(4)
                self._clear(flag)
                self._flags[error, message] = flag
            return self._flags[error, message]

    def report(self) -> None:
        """Raises the first error, or gives the warnings, whose flags are set."""
        for (error, message), flag in list(self._flags.items()):
            if flag.mapped[0]:
                self._clear(flag)
                if not issubclass(error, Warning):
                    raise error(message)
                warnings.warn_explicit(message, error, "vkkit", 1)

    def _clear(self, flag: Storage) -> None:
        self._queue.drain()  # work that is still running may be using this memory
        flag.mapped[:4] = 0
