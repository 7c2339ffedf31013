// The type and the operator of the scans in lib/workgroup.glsl and lib/lookback.glsl. Choose before including those:
//   nothing                   sums of uint, or of the VALUE that you define
//   OP as MIN or MAX          with its IDENTITY
//   COMBINE(earlier, later)   your own, with VALUE and IDENTITY. It must be associative, and need not commute.
// If VALUE is no scalar or vector, also define SHUFFLE(value, lane), to do what subgroup_shuffle does for its members.
#ifndef VKKIT_OPERATOR
#define VKKIT_OPERATOR
#include "core.glsl"

#ifndef VALUE
#define VALUE uint
#endif
#ifndef SHUFFLE
#define SHUFFLE subgroup_shuffle
#endif

#ifdef COMBINE
#define COMMUTES 0

VALUE combine(VALUE earlier, VALUE later) {
    return COMBINE(earlier, later);
}

// Assumes that the lanes which call it are the subgroup's first ones.
VALUE subgroup_exclusive(VALUE value) {
    uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint step = 1u; step < SUBGROUP_SIZE; step *= 2u) {
        VALUE earlier = SHUFFLE(value, max(lane, step) - step);
        if (lane >= step) value = combine(earlier, value);
    }
    VALUE before = SHUFFLE(value, max(lane, 1u) - 1u);
    return lane == 0u ? IDENTITY : before;
}
#else
// These commute, which lets the scans take their operands in whatever order is quickest.
#define COMMUTES 1
#ifndef OP
#define OP SUM
#endif

#if OP == SUM
#define IDENTITY VALUE(0)
#define combine(a, b) ((a) + (b))
#elif OP == MIN
#define combine min
#else
#define combine max
#endif

#if OP == SUM
#define subgroup_exclusive subgroup_exclusive_add
#elif defined(METAL)
VALUE subgroup_exclusive(VALUE value) {
    SCAN_BY_SHUFFLES(value, combine)
    VALUE before = subgroup_shuffle(value, lane_before());
    return subgroupElect() ? IDENTITY : before;
}
#elif OP == MIN
#define subgroup_exclusive subgroupExclusiveMin
#else
#define subgroup_exclusive subgroupExclusiveMax
#endif
#endif

#endif
