"""SPIR-V that another compiler made: validated, and cut down to one entry point."""

from pathlib import Path

from vkkit.errors import CompileError, suggestion
from vkkit.runtime.compile import tools
from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.compile.words import Instruction, Op, assembled, instructions, string
from vkkit.runtime.watch import Files

_MAGIC = b"\x03\x02\x23\x07"
_MODES, _ANNOTATIONS = (Op.ExecutionMode, Op.ExecutionModeId), (Op.Name, Op.Decorate, Op.DecorateId)
_TYPES = {*range(19, 39), 4456, 4472, 5341, 5358, 5370, 5371}
_TAKE_FUNCTIONS = range(5366, 5370)  # NVIDIA's operations on cooperative matrices
_COMPUTE = 5
_STAGES = {0: "a vertex shader", 3: "a geometry shader", 4: "a fragment shader", 6: "an OpenCL kernel"}
# What HLSL compilers add for reflection. It changes nothing, but few drivers accept it.
_NOTES = {"SPV_GOOGLE_decorate_string", "SPV_GOOGLE_hlsl_functionality1", "SPV_GOOGLE_user_type"}
_DECORATE_STRING, _COUNTER_BUFFER = (5632, 5633), 5634


def is_spirv(path: Path) -> bool:
    """By its name or, failing that, by how it starts."""
    if path.suffix.lower() == ".spv":
        return True
    with path.open("rb") as file:
        return file.read(4) in (_MAGIC, _MAGIC[::-1])


class Binary:
    """One reading of a compiled shader."""

    def __init__(self, origin: bytes | Path, label: str, entry: str | None) -> None:
        self.files = Files()
        if isinstance(origin, Path):
            self.files.add(origin)
            origin = origin.read_bytes()
        _validate(origin, label)
        code = _only(origin, _entry_point(origin, label, entry))
        if code != origin:
            _validate(code, f"{label}, cut down to one entry point,")
        self.module = Module(code)


def _validate(code: bytes, label: str) -> None:
    if (fault := _not_spirv(code) or tools.first_fault(code)) is not None:
        raise CompileError(f"{label} is not valid SPIR-V for Vulkan 1.3. {fault}")


def _not_spirv(code: bytes) -> str | None:
    if not code:
        return "It is empty."
    if code[:4] == _MAGIC[::-1]:
        return "Its bytes are swapped: Vulkan takes words in the host's byte order."
    if code[:4] != _MAGIC and b"\0" not in code[:64]:
        return "It is text. Assemble or compile it first; or, if it is GLSL, pass a str or a file such as x.comp."
    if code[:4] != _MAGIC:
        return "It does not start with SPIR-V's magic number."
    if len(code) % 4 or len(code) <= 20:
        return f"It is cut short, at {len(code):,} bytes."
    if any(code[16:20]):  # the validator lets this pass, and lavapipe crashes on it
        return "The reserved word of its header is not zero."
    return None


def _entry_point(code: bytes, label: str, entry: str | None) -> tuple[int, ...]:
    """The operands of the OpEntryPoint that is asked for. With no name, of the only one, or else of `main`."""
    declared = [operands for opcode, operands in instructions(code) if opcode == Op.EntryPoint]
    compute = {string(operands[2:]): operands for operands in declared if operands[0] == _COMPUTE}
    if any("\N{REPLACEMENT CHARACTER}" in name for name in compute):
        raise CompileError(f"{label} is not valid SPIR-V. The name of an entry point is not UTF-8.")
    if entry is None and len(compute) == 1:
        (entry,) = compute
    if (found := compute.get(entry or "main")) is not None:
        return found
    for operands in declared:
        if operands[0] != _COMPUTE and (not compute or string(operands[2:]) == entry):
            stage = _STAGES.get(operands[0], "a shader of another stage")
            raise CompileError(f"{label}: '{string(operands[2:])}' is {stage}. A kernel needs a compute shader.")
    problem = f"has no entry point '{entry}'.{suggestion(entry, compute)}" if entry else "needs entry=."
    raise ValueError(f"{label} {problem} Its compute shaders are: {', '.join(compute)}.")


def _only(code: bytes, entry_point: tuple[int, ...]) -> bytes:
    declarations, functions = list[Instruction](), dict[int, list[Instruction]]()
    section = declarations
    for opcode, operands in instructions(code):
        if opcode == Op.Function:
            section = functions[operands[1]] = []
        section.append((opcode, operands))
    reached = _reached(functions, entry_point[1])
    types = {operands[0] for opcode, operands in declarations if opcode in _TYPES}
    gone = {
        operands[0 if opcode == Op.Label else 1]
        for function in functions.keys() - reached
        for opcode, operands in functions[function]
        if opcode == Op.Label or (operands and operands[0] in types)
    }

    def needed(opcode: int, operands: tuple[int, ...]) -> bool:
        if opcode == Op.EntryPoint:
            return operands == entry_point
        if opcode == Op.Extension:
            return string(operands) not in _NOTES
        if opcode in _DECORATE_STRING or (opcode == Op.DecorateId and operands[1] == _COUNTER_BUFFER):
            return False
        return opcode not in (*_MODES, *_ANNOTATIONS) or operands[0] not in gone

    bodies = [one for id_, body in functions.items() if id_ in reached for one in body]
    return assembled(code, [*(one for one in declarations if needed(*one)), *bodies])


def _reached(functions: dict[int, list[Instruction]], start: int) -> set[int]:
    reached, fresh = set[int](), {start}
    while fresh:
        reached |= fresh
        calls = [
            one for id_ in fresh for one in functions[id_] if one[0] == Op.FunctionCall or one[0] in _TAKE_FUNCTIONS
        ]
        named = {
            id_ for opcode, operands in calls for id_ in (operands[2:3] if opcode == Op.FunctionCall else operands)
        }
        fresh = (named & functions.keys()) - reached
    return reached
