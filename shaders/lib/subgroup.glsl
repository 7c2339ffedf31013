// A workgroup's subgroups. Include it after the layout(local_size...) line. The host defines SUBGROUP_SIZE.
#ifndef VKKIT_SUBGROUP
#define VKKIT_SUBGROUP
#include "core.glsl"

const uint SUBGROUPS = (gl_WorkGroupSize.x + SUBGROUP_SIZE - 1u) / SUBGROUP_SIZE;

// The thread's place in its workgroup, in the order that scans see. Vulkan does not promise that
// gl_LocalInvocationIndex follows the subgroups.
uint local_index() {
    return gl_SubgroupID * SUBGROUP_SIZE + gl_SubgroupInvocationID;
}

// A set of lanes, no wider than it has to be.
#if SUBGROUP_SIZE <= 32
#define Lanes uint
#define LANES_OF(mask) (mask).x
#define count_lanes(lanes) uint(bitCount(lanes))
#else
#define Lanes uvec4
#define LANES_OF(mask) (mask)
#define count_lanes(lanes) subgroupBallotBitCount(lanes)
#endif

// The lanes whose `value` has the same low `bits` as this lane's. All lanes must call it.
Lanes subgroup_match(uint value, uint bits) {
    Lanes peers = LANES_OF(subgroupBallot(true));
    [[unroll]] for (uint bit = 0u; bit < bits; bit++) {
        bool set = (value & (1u << bit)) != 0u;
        Lanes votes = LANES_OF(subgroupBallot(set));
        peers &= set ? votes : ~votes;
    }
    return peers;
}

#endif
