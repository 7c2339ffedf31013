// What every vkkit shader starts with: the extensions that all supported devices have, and buffer references.
#ifndef VKKIT_CORE
#define VKKIT_CORE

#extension GL_EXT_buffer_reference2 : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_subgroup_extended_types_int64 : require
#extension GL_KHR_memory_scope_semantics : require
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_KHR_shader_subgroup_ballot : require
#extension GL_KHR_shader_subgroup_shuffle : require
#extension GL_KHR_shader_subgroup_shuffle_relative : require
#extension GL_KHR_shader_subgroup_vote : require

#include "lanes.glsl"

// Declare a type for a push constant that points at an array: READS(Keys, uint, 4) gives keys.at[i].
// The host derives its barriers from the qualifier. An array starts on a multiple of 256 bytes and is padded
// to one, so `alignment` may be the element's size, and a vector load that starts inside the array is safe.
#define BUFFER(qualifier, Name, Element, alignment) \
    layout(buffer_reference, scalar, buffer_reference_align = alignment) qualifier buffer Name { Element at[]; }
#define READS(Name, Element, alignment) BUFFER(readonly, Name, Element, alignment)
#define WRITES(Name, Element, alignment) BUFFER(writeonly, Name, Element, alignment)
#define UPDATES(Name, Element, alignment) BUFFER(coherent, Name, Element, alignment)

// Types by width: UINT(16) is uint16_t, and UVEC4(16) is u16vec4. The width may be a macro.
#define JOIN(a, b, c) a##b##c
#define UINT(bits) JOIN(uint, bits, _t)
#define UVEC4(bits) JOIN(u, bits, vec4)

// Kinds of number, for the host to name in a macro.
#define UNSIGNED 1
#define SIGNED 2
#define FLOATING 3

// Operators, likewise.
#define SUM 1
#define MIN 2
#define MAX 3

// Whether the host passed None. That is not address 0 but the middle of a spare allocation, because lavapipe
// makes a load whose address is the same for all lanes even in a branch that no lane takes.
#define IS_NONE(reference) ((uint(uint64_t(reference)) & 128u) != 0u)

// An array's length where it lives on the device, and None where the host knows it.
READS(Count, uint, 4);

uint live_length(Count count, uint capacity) {
    return IS_NONE(count) ? capacity : min(count.at[0], capacity);
}

// At a subgroup size of 16, lavapipe's compiler crashes on pack64, and on a bitwise operation with a 64-bit
// constant that leaves one half alone. So these shift, and a sign bit is flipped by adding it.
uint64_t join_halves(uvec2 halves) {
    return uint64_t(halves.y) << 32 | uint64_t(halves.x);
}

uvec2 halves_of(uint64_t bits) {
    return uvec2(uint(bits), uint(bits >> 32));
}

// By its bits, since a compiler may assume that no float is NaN or infinite.
bool is_finite(float value) {
    return (floatBitsToUint(value) & 0x7F800000u) != 0x7F800000u;
}

uint ceil_div(uint a, uint b) {
    return a / b + uint(a % b != 0u);
}

#endif
