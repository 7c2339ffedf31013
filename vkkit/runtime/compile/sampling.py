"""Which of a shader's separate samplers filter which of its textures."""

import itertools
from collections import defaultdict
from collections.abc import Iterable

from vkkit.runtime.compile.words import Instruction, Op

_SAMPLES = {*range(87, 95), *range(305, 313)}  # the opcodes with ImageSample or ImageSparseSample in their names


def filtered_pairs(body: Iterable[Instruction]) -> set[tuple[int, int]]:
    """The variables of each texture and sampler that are sampled together. A fetch uses no filter, so is left out."""
    sources: defaultdict[int, list[int]] = defaultdict(list)  # the ids that an id may stand for
    parameters: dict[int, list[int]] = {}
    calls, joined, sampled = [], {}, []
    for opcode, operands in body:
        if opcode == Op.Function:
            own = parameters[operands[1]] = []
        elif opcode == Op.FunctionParameter:
            own.append(operands[1])
        elif opcode == Op.FunctionCall:
            calls.append(operands[2:])
        elif opcode in (Op.Load, Op.CopyObject):
            sources[operands[1]].append(operands[2])
        elif opcode == Op.SampledImage:
            joined[operands[1]] = operands[2:]
        elif opcode in _SAMPLES:
            sampled.append(operands[2])
    for function, *arguments in calls:
        for parameter, argument in zip(parameters[function], arguments, strict=True):
            sources[parameter].append(argument)

    def origins(id_: int) -> set[int]:
        return {origin for source in sources[id_] for origin in origins(source)} or {id_}

    used = [joined[origin] for id_ in sampled for origin in origins(id_) if origin in joined]
    return {pair for texture, sampler in used for pair in itertools.product(origins(texture), origins(sampler))}
