"""The host's half of shaders/arrays/elementwise/elementwise.comp."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import MAX_LENGTH, Array, Config, array, bits_of, ceil_div, fault_flag, pick, shader
from vkkit.stages.arrays.formula import Formula
from vkkit.stages.arrays.strided import Positions, Shape, Strided, merged_axes
from vkkit.stages.arrays.tracer import register_type

MAX_ARRAYS = 12  # as many addresses as fit beside the other push constants on every device


def dispatch(
    formula: Formula,
    sources: Sequence[Strided | Positions],
    targets: Sequence[Strided],
    count: Array | None,
    config: Config,
) -> None:
    """Sets the targets, which have one shape, to the formula of the sources. Those are broadcast to it."""
    shape, width, device = targets[0].shape, config["width"], targets[0].array.device
    operands = {f"x{i}": one.broadcast(shape) for i, one in enumerate(sources) if isinstance(one, Strided)}
    operands |= {f"y{i}": one for i, one in enumerate(targets)}
    _require_fit(shape, len(operands), width)
    macros = formula.macros(device, constants=False)
    if not (size := math.prod(shape)):
        return

    sizes, strides = merged_axes(shape, list(operands.values()))
    # Lanes that each wrote a run one element at a time would leave gaps, which memory takes badly.
    written = zip(targets, strides[-len(targets) :], strict=True)
    layouts = {_layout(sizes, own, target.aligned().first, run=4) for target, own in written}
    run = 4 if width >= 4 and layouts == {"IN_RUNS"} else 1
    words, lines, arrays = [*formula.words, *sizes], {"x": "", "y": ""}, dict[str, Any]()
    for (name, operand), own in zip(operands.items(), strides, strict=True):
        memory, _, _, first, _ = operand.aligned()
        dtype, lies = operand.dtype, _layout(sizes, own, first, run)
        arrays[name] = bits_of(memory)
        arrays[name].shown = operand._replace(device_count=count).view() if operand.is_contiguous else operand.array
        lines[name[0]] += (
            f"OPERAND({name}, {dtype}, {8 * dtype.itemsize}, {register_type(dtype)}, {lies}, {len(words)}u) "
        )
        words += [first, *(stride % 2**32 for stride in own if lies == "STRIDED")]

    pushed = 8 * len(arrays) + 24 + 4 * len(words) <= device.limits["maxPushConstantsSize"]
    arrays |= {"words": words} if pushed else {"table": array(np.array(words, np.uint32))}
    call = [f"x{i}_values[i]" if isinstance(one, Strided) else "position" for i, one in enumerate(sources)]
    macros |= {"SOURCES": lines["x"] or " ", "TARGETS": lines["y"], "WIDTH": width, "RUN": run, "AXES": len(sizes)}
    macros |= {"CALL": ", ".join([*call, *(f"y{i}_values[i]" for i in range(len(targets)))])}
    macros |= {"SIZES_AT": len(formula.words), "PUSHED_WORDS": len(words) if pushed else 0}
    rows = shape[0] if shape else 1
    shader("elementwise/elementwise")(
        arrays,
        count=count,
        fault=fault_flag(*formula.fault) if formula.fault else None,
        capacity=rows,
        row=size // rows,
        threads=ceil_div(size, width * config["items"] * config["local_size"]) * config["local_size"],
        config=macros | pick(config, "local_size", "items"),
    )


def _layout(sizes: Shape, strides: Shape, first: int, run: int) -> str:
    if not any(strides):
        return "SINGLE"
    if any(stride != math.prod(sizes[axis + 1 :]) for axis, stride in enumerate(strides)):
        return "STRIDED"
    return "IN_RUNS" if run == 4 and first % 4 == 0 else "DENSE"


def _require_fit(shape: Shape, arrays: int, width: int) -> None:
    if math.prod(shape) > MAX_LENGTH:
        raise UnsupportedError(f"A stage takes at most {MAX_LENGTH:,} elements; got {math.prod(shape):,}.")
    if arrays > MAX_ARRAYS:
        raise UnsupportedError(f"An expression has at most {MAX_ARRAYS} arrays and results; got {arrays}. Split it.")
    if width not in (1, 2, 4, 8, 16):
        raise UnsupportedError(f"config 'width' is 1, 2, 4, 8 or 16; got {width}.")
