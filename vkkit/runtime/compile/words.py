"""SPIR-V as words: the specification's numbers under its names, and instructions to and from bytes."""

import struct
from collections.abc import Iterable, Iterator, Sequence
from enum import IntEnum

Instruction = tuple[int, tuple[int, ...]]  # the opcode and its operands
LOCAL_SIZE, LOCAL_SIZE_ID = 17, 38  # execution modes


class Op(IntEnum):
    """Opcodes."""

    Undef = 1
    Source = 3
    Name = 5
    MemberName = 6
    String = 7
    Line = 8
    Extension = 10
    ExtInstImport = 11
    ExtInst = 12
    MemoryModel = 14
    EntryPoint = 15
    ExecutionMode = 16
    Capability = 17
    TypeVoid = 19
    TypeBool = 20
    TypeInt = 21
    TypeFloat = 22
    TypeVector = 23
    TypeMatrix = 24
    TypeImage = 25
    TypeSampler = 26
    TypeSampledImage = 27
    TypeArray = 28
    TypeRuntimeArray = 29
    TypeStruct = 30
    TypePointer = 32
    TypeFunction = 33
    TypeForwardPointer = 39
    ConstantTrue = 41
    ConstantFalse = 42
    Constant = 43
    ConstantComposite = 44
    ConstantNull = 46
    SpecConstantTrue = 48
    SpecConstantFalse = 49
    SpecConstant = 50
    SpecConstantComposite = 51
    SpecConstantOp = 52
    Function = 54
    FunctionParameter = 55
    FunctionEnd = 56
    FunctionCall = 57
    Variable = 59
    ImageTexelPointer = 60
    Load = 61
    Store = 62
    CopyMemory = 63
    AccessChain = 65
    InBoundsAccessChain = 66
    PtrAccessChain = 67
    Decorate = 71
    MemberDecorate = 72
    GroupDecorate = 74
    GroupMemberDecorate = 75
    VectorShuffle = 79
    CompositeConstruct = 80
    CompositeExtract = 81
    CopyObject = 83
    SampledImage = 86
    ImageWrite = 99
    UConvert = 113
    SConvert = 114
    FConvert = 115
    ConvertPtrToU = 117
    ConvertUToPtr = 120
    Bitcast = 124
    IAdd = 128
    ISub = 130
    IMul = 132
    SDiv = 135
    LogicalOr = 166
    LogicalAnd = 167
    LogicalNot = 168
    Select = 169
    IEqual = 170
    ULessThan = 176
    ULessThanEqual = 178
    ShiftRightLogical = 194
    ShiftLeftLogical = 196
    BitwiseOr = 197
    ControlBarrier = 224
    MemoryBarrier = 225
    AtomicLoad = 227
    AtomicStore = 228
    AtomicCompareExchange = 230
    AtomicIAdd = 234
    Phi = 245
    LoopMerge = 246
    SelectionMerge = 247
    Label = 248
    Branch = 249
    BranchConditional = 250
    Return = 253
    ReturnValue = 254
    NoLine = 317
    ExecutionModeId = 331
    DecorateId = 332
    TypeCooperativeMatrix = 4456
    CooperativeMatrixLoad = 4457
    CooperativeMatrixStore = 4458


class Space(IntEnum):
    """Storage classes."""

    UniformConstant = 0
    Input = 1
    Uniform = 2
    Workgroup = 4
    Private = 6
    PushConstant = 9
    StorageBuffer = 12
    PhysicalStorageBuffer = 5349


class Mark(IntEnum):
    """Decorations."""

    SpecId = 1
    Block = 2
    BufferBlock = 3
    RowMajor = 4
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    Aliased = 20
    NonWritable = 24
    NonReadable = 25
    Binding = 33
    DescriptorSet = 34
    Offset = 35


def instructions(code: bytes) -> Iterator[Instruction]:
    words, at = struct.unpack(f"{len(code) // 4}I", code), 5
    while at < len(words):
        end = at + (words[at] >> 16)
        yield words[at] & 0xFFFF, words[at + 1 : end]
        at = end


def assembled(original: bytes, new: Iterable[Instruction]) -> bytes:
    """Other instructions under the same header."""
    words = [word for opcode, operands in new for word in (len(operands) + 1 << 16 | opcode, *operands)]
    return original[:20] + struct.pack(f"{len(words)}I", *words)


def string(words: Sequence[int]) -> str:
    return struct.pack(f"{len(words)}I", *words).split(b"\0")[0].decode(errors="replace")


def string_length(words: Sequence[int]) -> int:
    """In words."""
    return struct.pack(f"{len(words)}I", *words).index(0) // 4 + 1


def string_words(text: str) -> tuple[int, ...]:
    data = text.encode() + b"\0"
    data += bytes(-len(data) % 4)
    return struct.unpack(f"{len(data) // 4}I", data)
