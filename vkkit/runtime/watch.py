"""Tells whether files have changed, cheaply enough to ask before every call.

A file's times and size decide. Asking for those of a stage's shaders takes longer than the rest of a call, so on
Linux they are asked for only after inotify has reported something. It reports a write before that write returns.
"""

from __future__ import annotations

import ctypes
import os
import select
import sys
import threading
import time
from pathlib import Path

# inotify misses what another machine does to a shared disk, and the renaming of a folder further up.
_TRUSTED_SECONDS = 0.1
_MODIFIED, _ATTRIBUTES, _ENTRIES, _GONE = 0x2, 0x4, 0x3C0, 0xC00  # masks from <sys/inotify.h>


class _Inotify:
    """Counts the times at which anything that is watched had changed."""

    def __init__(self) -> None:
        self._descriptor, self._count, self._lock = -1, 0, threading.Lock()
        if sys.platform == "linux":
            self._libc = ctypes.CDLL(None)
            self._descriptor = self._libc.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC)
        if self._descriptor >= 0:
            self._poll = select.poll()
            self._poll.register(self._descriptor, select.POLLIN)

    def count(self) -> int:
        with self._lock:
            while self._descriptor >= 0 and self._poll.poll(0):
                self._count += 1
                os.read(self._descriptor, 1 << 16)
            return self._count

    def watch(self, path: str, exists: bool) -> bool:
        """Watches a file, and the folder in which it may appear. False if the system cannot."""
        if self._descriptor < 0:
            return False
        folder = os.path.dirname(path)
        while not os.path.isdir(folder) and folder != os.path.dirname(folder):
            folder = os.path.dirname(folder)
        return self._add(folder, _ENTRIES | _GONE) and (not exists or self._add(path, _MODIFIED | _ATTRIBUTES | _GONE))

    def _add(self, path: str, mask: int) -> bool:
        return bool(self._libc.inotify_add_watch(self._descriptor, os.fsencode(path), mask) >= 0)


_inotify = _Inotify()
if sys.platform == "linux":  # a child that read from the parent's descriptor would take the parent's news
    os.register_at_fork(after_in_child=lambda: globals().update(_inotify=_Inotify()))


def _stamp(path: str) -> tuple[int, ...] | None:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_mtime_ns, status.st_ctime_ns, status.st_size


class Files:
    """Some files as they were when they were added. One that does not exist changes by appearing."""

    def __init__(self) -> None:
        self._stamps: dict[str, tuple[int, ...] | None] = {}
        self._watched_since: int | None = None  # inotify's count when all the files were last put under watch
        self._trusted_until = 0.0

    def add(self, path: str | Path) -> None:
        """Call it before reading the file."""
        self._stamps.setdefault(os.path.abspath(path), _stamp(str(path)))
        self._watched_since = None

    def include(self, other: Files) -> None:
        self._stamps = other._stamps | self._stamps
        self._watched_since = None

    def changed(self) -> bool:
        if not self._stamps:
            return False
        count, now = _inotify.count(), time.monotonic()
        watched = count == self._watched_since
        if watched and now < self._trusted_until:
            return False
        stamps = self._stamps.items()
        watched = watched or all(_inotify.watch(path, stamp is not None) for path, stamp in stamps)
        if any(_stamp(path) != stamp for path, stamp in stamps):
            return True
        self._watched_since, self._trusted_until = count if watched else None, now + _TRUSTED_SECONDS
        return False
