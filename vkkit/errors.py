"""What vkkit raises, besides TypeError and ValueError for wrong arguments."""

import difflib
from collections.abc import Collection


class Error(Exception):
    """Base of every device, compile and memory failure."""


class DeviceError(Error):
    """Vulkan is missing, or a Vulkan call failed."""


class DeviceLostError(DeviceError):
    """The driver gave up on the device. Its arrays are gone; `vkkit.device()` opens it anew."""


class CompileError(Error):
    """GLSL did not compile. The message names the file and line."""


class OutOfMemoryError(Error, MemoryError):
    """An allocation did not fit. Work can go on once something is freed."""


class UnsupportedError(Error, ValueError):
    """A valid request that is past this device's features or limits."""


class UnknownExtensionError(UnsupportedError, CompileError):
    """A shader requires a GLSL extension that this compiler, perhaps an old one, does not have."""


class RecordingError(Error, ValueError):
    """Something inside a `record()` block needs a result that does not exist yet."""


class OutOfRangeError(IndexError, ValueError):
    """An index points outside its array."""


def suggestion(name: str, known: Collection[str]) -> str:
    """A sentence to add to the message about a mistyped name, or nothing."""
    close = difflib.get_close_matches(str(name), list(known), 1)
    return f" Did you mean '{close[0]}'?" if close else ""
