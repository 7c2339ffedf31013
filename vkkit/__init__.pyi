from .errors import CompileError, DeviceError, DeviceLostError, Error, OutOfMemoryError, UnsupportedError
from .runtime.array import Array, array, empty, zeros
from .runtime.kernel import kernel
from .runtime.recording import record
from .runtime.selection import device, devices
from .runtime.trace import trace
from .stages.compact import compact
from .stages.scan import reduce, scan
from .stages.stage import stage
from .stages.take import take
