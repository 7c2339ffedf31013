// Values that pass between the lanes of a subgroup. Part of core.glsl. Use these in place of GLSL's own shuffles,
// broadcasts, scans and reductions, some of which Metal lacks and one of which NVIDIA gets wrong.
// They take scalars and vectors. Any lanes may be inactive, except one that a shuffle reads.
//   subgroup_shuffle(value, lane)   subgroup_shuffle_xor(value, mask)   subgroup_first(value)
//   subgroup_exclusive_add(value)   subgroup_add(value)                 subgroup_or(value)
#ifndef VKKIT_LANES
#define VKKIT_LANES

#define FROM_LAST_LANE(value) subgroup_shuffle(value, subgroupBallotFindMSB(subgroupBallot(true)))

// In a loop or a branch, NVIDIA's driver 580 may guard an H100's reduction of integers with the wrong predicate,
// and the result is then garbage. A scan does not use that instruction.
#define subgroup_add(value) FROM_LAST_LANE(subgroup_inclusive_add(value))
#define subgroup_or(value) FROM_LAST_LANE(subgroup_inclusive_or(value))
#define subgroup_add_doubles subgroupAdd // quicker, and safe for doubles

#ifndef METAL
#define subgroup_shuffle subgroupShuffle
#define subgroup_shuffle_xor subgroupShuffleXor
#define subgroup_first(value) subgroupBroadcastFirst(value)
#define subgroup_exclusive_add subgroupExclusiveAdd
#define subgroup_inclusive_add subgroupInclusiveAdd
#define subgroup_inclusive_or subgroupInclusiveOr
#else
#extension GL_EXT_shader_subgroup_extended_types_float16 : require
#extension GL_EXT_shader_subgroup_extended_types_int16 : require
#extension GL_EXT_shader_subgroup_extended_types_int8 : require

// Metal moves no more than 32 bits at once, and scans only sums and products. GLSL has no templates, so macros
// write an overload for each type.
#define WITH_VECTORS(DEFINE, Scalar, Vector) DEFINE(Scalar) DEFINE(Vector##2) DEFINE(Vector##3) DEFINE(Vector##4)
#define FOR_INTEGERS(DEFINE, bits) \
    WITH_VECTORS(DEFINE, uint##bits##_t, u##bits##vec) WITH_VECTORS(DEFINE, int##bits##_t, i##bits##vec)
#define FOR_NARROW_NUMBERS(DEFINE) \
    FOR_INTEGERS(DEFINE, 8) FOR_INTEGERS(DEFINE, 16) FOR_INTEGERS(DEFINE, 32) \
    WITH_VECTORS(DEFINE, float16_t, f16vec) WITH_VECTORS(DEFINE, float, vec)

#define NARROW_SHUFFLE(Type) Type subgroup_shuffle(Type value, uint lane) { return subgroupShuffle(value, lane); }
#define NARROW_SUM(Type) Type subgroup_exclusive_add(Type value) { return subgroupExclusiveAdd(value); }
FOR_NARROW_NUMBERS(NARROW_SHUFFLE)
WITH_VECTORS(NARROW_SHUFFLE, bool, bvec)
FOR_NARROW_NUMBERS(NARROW_SUM)

// A 64-bit sum goes in three parts. The lower two have 16 bits, which leaves room for their carries.
#define WIDE_FORMS(Type, Words) \
    Type subgroup_shuffle(Type value, uint lane) { \
        return Type(subgroupShuffle(Words(value >> 32), lane)) << 32 | Type(subgroupShuffle(Words(value), lane)); \
    } \
    Type subgroup_exclusive_add(Type value) { \
        Type low = Type(subgroupExclusiveAdd(Words(value) & 0xFFFFu)); \
        Type middle = Type(subgroupExclusiveAdd(Words(value) >> 16)); \
        return (Type(subgroupExclusiveAdd(Words(value >> 32))) << 32) + (middle << 16) + low; \
    }
WIDE_FORMS(uint64_t, uint) WIDE_FORMS(u64vec2, uvec2) WIDE_FORMS(u64vec3, uvec3) WIDE_FORMS(u64vec4, uvec4)
WIDE_FORMS(int64_t, uint) WIDE_FORMS(i64vec2, uvec2) WIDE_FORMS(i64vec3, uvec3) WIDE_FORMS(i64vec4, uvec4)

#define subgroup_shuffle_xor(value, mask) subgroup_shuffle(value, gl_SubgroupInvocationID ^ (mask))
#define subgroup_first(value) subgroup_shuffle(value, subgroupBallotFindLSB(subgroupBallot(true)))

// The nearest active lane below this one. For the first, that lane itself.
uint lane_before() {
    uvec4 below = subgroupBallot(true) & gl_SubgroupLtMask;
    return below == uvec4(0u) ? gl_SubgroupInvocationID : subgroupBallotFindMSB(below);
}

// The inclusive scan, in place, of an operator for which an operand may count twice: min, max, and, or.
// Each round doubles how far back a lane looks, counting only active ones.
#define SCAN_BY_SHUFFLES(value, operator) \
    for (uint reach = 1u, from = lane_before(); reach < gl_SubgroupSize; reach *= 2u) { \
        value = operator(subgroup_shuffle(value, from), value); \
        from = subgroupShuffle(from, from); \
    }

#define BITWISE_OR(a, b) ((a) | (b))
#define INCLUSIVE_SUM(Type) Type subgroup_inclusive_add(Type value) { return subgroup_exclusive_add(value) + value; }
#define INCLUSIVE_OR(Type) Type subgroup_inclusive_or(Type value) { SCAN_BY_SHUFFLES(value, BITWISE_OR) return value; }
FOR_NARROW_NUMBERS(INCLUSIVE_SUM) FOR_INTEGERS(INCLUSIVE_SUM, 64)
FOR_INTEGERS(INCLUSIVE_OR, 8) FOR_INTEGERS(INCLUSIVE_OR, 16)
FOR_INTEGERS(INCLUSIVE_OR, 32) FOR_INTEGERS(INCLUSIVE_OR, 64)
#endif

#endif
