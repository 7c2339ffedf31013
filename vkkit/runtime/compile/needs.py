"""What a shader asks of a device: features, extensions, and subgroup operations that not all have."""

from collections.abc import Iterator

from vkkit.runtime.compile.spirv import Module
from vkkit.runtime.compile.words import Op

# The optional feature behind each SPIR-V capability that has one. Those for atomics depend on the memory, too.
_FEATURES = {
    9: "shaderFloat16",
    10: "shaderFloat64",
    25: "shaderImageGatherExtended",
    41: "shaderResourceResidency",
    42: "shaderResourceMinLod",
    4427: "shaderDrawParameters",
    4428: "workgroupMemoryExplicitLayout",
    4434: "uniformAndStorageBuffer16BitAccess",
    4435: "storagePushConstant16",
    4441: "variablePointersStorageBuffer",
    4442: "variablePointers",
    4449: "uniformAndStorageBuffer8BitAccess",
    4450: "storagePushConstant8",
    5055: "VK_KHR_shader_clock",
    5297: "VK_NV_shader_subgroup_partitioned",
    5345: "vulkanMemoryModel",
    5433: "cooperativeMatrixTensorAddressing",
    6022: "cooperativeMatrix",
}
_CORE_EXTENSIONS = {
    "SPV_EXT_descriptor_indexing",
    *(f"SPV_KHR_{name}" for name in ("16bit_storage", "8bit_storage", "integer_dot_product", "non_semantic_info")),
    *(f"SPV_KHR_{name}" for name in ("physical_storage_buffer", "storage_buffer_storage_class", "vulkan_memory_model")),
    *(f"SPV_KHR_{name}" for name in ("float_controls", "no_integer_wrap_decoration", "variable_pointers")),
    *(f"SPV_KHR_{name}" for name in ("device_group", "multiview", "shader_draw_parameters", "terminate_invocation")),
    "SPV_EXT_demote_to_helper_invocation",
}
# SPIR-V extensions whose Vulkan extension has another name than theirs.
_VULKAN_NAMES = {
    "SPV_EXT_shader_atomic_float16_add": "VK_EXT_shader_atomic_float2",
    "SPV_EXT_shader_atomic_float_add": "VK_EXT_shader_atomic_float",
    "SPV_EXT_shader_atomic_float_min_max": "VK_EXT_shader_atomic_float2",
    "SPV_KHR_bfloat16": "VK_KHR_shader_bfloat16",
    "SPV_KHR_maximal_reconvergence": "VK_KHR_shader_maximal_reconvergence",
    "SPV_KHR_shader_ballot": "VK_EXT_shader_subgroup_ballot",
    "SPV_KHR_subgroup_rotate": "VK_KHR_shader_subgroup_rotate",
    "SPV_KHR_subgroup_vote": "VK_EXT_shader_subgroup_vote",
    "SPV_NV_tensor_addressing": "VK_NV_cooperative_matrix2",
}
# The start of the property that each execution mode for floats asks for. It ends with their width.
_FLOAT_CONTROLS = {
    4459: "shaderDenormPreserveFloat",
    4460: "shaderDenormFlushToZeroFloat",
    4461: "shaderSignedZeroInfNanPreserveFloat",
    4462: "shaderRoundingModeRTEFloat",
    4463: "shaderRoundingModeRTZFloat",
}

# Opcodes and storage classes, as the SPIR-V specification numbers them.
_MAKE_POINTERS = {55, 59, 60, 61, 65, 66, 67, 83, 120, 124, 169, 245}
_ATOMICS = dict.fromkeys(range(227, 243), "Atomics") | {6035: "AtomicAdd", 5614: "AtomicMinMax", 5615: "AtomicMinMax"}
_MEMORIES = {4: "Shared", 11: "Image"}  # any other is a buffer
_SUBGROUP_MOVES, _SUBGROUP_ARITHMETIC = {337, 338, 345, 346, 347, 348, 365, 366}, range(349, 365)
_SUBGROUP_EXTREMES_AND_BITS, _SCANS = range(353, 365), (1, 2)


def features(module: Module) -> set[str]:
    return {_FEATURES[capability] for capability in module.capabilities & _FEATURES.keys()} | set(_atomics(module))


def _atomics(module: Module) -> Iterator[str]:
    types = {id_: pointer for id_, pointer, _ in module.variables}
    for opcode, operands in module.body():
        if opcode in _MAKE_POINTERS:
            types[operands[1]] = operands[0]
        elif opcode in _ATOMICS and (pointer := types.get(operands[0 if opcode == Op.AtomicStore else 2])):
            storage, dtype = module.pointed_at(pointer)
            if dtype.kind == "f" or dtype.itemsize == 8:
                number = f"{'Float' if dtype.kind == 'f' else 'Int'}{8 * dtype.itemsize}"
                yield f"shader{_MEMORIES.get(storage, 'Buffer')}{number}{_ATOMICS[opcode]}"


def float_controls(module: Module) -> list[str]:
    widths = ([16], [32], [64])
    return [
        f"{_FLOAT_CONTROLS[mode]}{rest[0]}"
        for mode, *rest in module.modes
        if mode in _FLOAT_CONTROLS and rest in widths
    ]


def extensions(module: Module) -> dict[str, str]:
    """The Vulkan extension behind each of its SPIR-V extensions that is not part of Vulkan 1.3."""
    return {name: _VULKAN_NAMES.get(name, "VK" + name[3:]) for name in sorted(module.extensions - _CORE_EXTENSIONS)}


def not_in_metal(module: Module) -> str | None:
    """The first thing that Metal has no form of. Translation fails even if a constant turns its branch off."""
    for opcode, operands in module.body():
        if opcode in _SUBGROUP_EXTREMES_AND_BITS and operands[3] in _SCANS:
            return "a subgroup scan of min, max or a bitwise operator"
        if (opcode in _SUBGROUP_MOVES or opcode in _SUBGROUP_ARITHMETIC) and module.scalar(operands[0]).itemsize == 8:
            return "a subgroup operation on 64-bit values"
    return None
