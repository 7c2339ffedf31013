"""All that the built-in stages are written with, for stages of your own. docs/adding-a-stage.md describes each."""

from vkkit.errors import OutOfRangeError
from vkkit.framework.checking import RELATIVE_TOLERANCE, Mismatch, compare, require
from vkkit.framework.inputs import (
    MAX_LENGTH,
    bits_of,
    ceil_div,
    flat,
    float32_input,
    glsl_kind,
    glsl_type,
    length_of,
    require_numbers,
    require_whole_subgroups,
    uploads,
)
from vkkit.framework.lengths import same_length
from vkkit.framework.lookback import LOOKBACK, lookback_state
from vkkit.framework.space import Config, pick
from vkkit.framework.stage import stage
from vkkit.framework.trees import flatten, rebuild, to_host
from vkkit.runtime.array import Array, as_words, fault_flag, host_array, overlap, place_of, require_writable, view_of
from vkkit.runtime.execute.scratch import with_scratch
from vkkit.runtime.execute.selection import device, using
from vkkit.runtime.execute.stream import before_readback
from vkkit.runtime.kernel import shader
from vkkit.runtime.operators import (
    array,
    asarray,
    empty,
    fill,
    initial_contents,
    received,
    restart_from,
    stacked,
    without_loss,
    zeros,
)
from vkkit.runtime.vulkan.device import Device
from vkkit.runtime.vulkan.memory import ALIGNMENT

__all__ = [
    "ALIGNMENT",
    "LOOKBACK",
    "MAX_LENGTH",
    "RELATIVE_TOLERANCE",
    "Array",
    "Config",
    "Device",
    "Mismatch",
    "OutOfRangeError",
    "array",
    "as_words",
    "asarray",
    "before_readback",
    "bits_of",
    "ceil_div",
    "compare",
    "device",
    "empty",
    "fault_flag",
    "fill",
    "flat",
    "flatten",
    "float32_input",
    "glsl_kind",
    "glsl_type",
    "host_array",
    "initial_contents",
    "length_of",
    "lookback_state",
    "overlap",
    "pick",
    "place_of",
    "rebuild",
    "received",
    "require",
    "require_numbers",
    "require_whole_subgroups",
    "require_writable",
    "restart_from",
    "same_length",
    "shader",
    "stacked",
    "stage",
    "to_host",
    "uploads",
    "using",
    "view_of",
    "with_scratch",
    "without_loss",
    "zeros",
]
