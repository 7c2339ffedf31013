// In: points, a matrix, and `offsets`, the exclusive sums of cull_count.comp's counts.
// Out: the depth `keys` and `indices` of the kept points, in the points' order, and how many were `kept`.
// A key is the depth's own bits, which order as it does; or, with fewer than 32, trunc((2^key_bits - 1) * depth).
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Offsets, uint, 4);
WRITES(Words, uint, 4);
#define OUTPUTS Offsets offsets; Words keys; Words indices; Words kept; uint key_bits;
#include "cull.glsl"

uint key_of(float depth) {
    if (key_bits == 32u) return floatBitsToUint(depth);
    uint top = (1u << key_bits) - 1u;
    return min(uint(float(top) * depth), top); // past 24 bits, float(top) is rounded up
}

void main() {
    mat4 rows = load_rows();
    uint start, end, next = offsets.at[gl_WorkGroupID.x];
    uint lanes = min(SUBGROUP_SIZE, THREADS - gl_SubgroupID * SUBGROUP_SIZE); // the last subgroup may not be full
    for (own_slice(live_length(count, capacity), TILE, start, end); start < end; start += TILE) {
        uint first = start + gl_SubgroupID * SUBGROUP_SIZE * ITEMS + gl_SubgroupInvocationID;
        float depths[ITEMS];
        bool keep[ITEMS];
        [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
            uint index = first + i * lanes;
            keep[i] = is_kept(rows, point_at(min(index, end - 1u)), depths[i]) && index < end;
        }
        uint ranks[ITEMS], own = 0u, total;
        [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
            uvec4 votes = subgroupBallot(keep[i]);
            ranks[i] = own + subgroupBallotExclusiveBitCount(votes);
            own += subgroupBallotBitCount(votes);
        }
        uint base = next + scan_subgroups(own, total);
        [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
            if (keep[i]) keys.at[base + ranks[i]] = key_of(depths[i]), indices.at[base + ranks[i]] = first + i * lanes;
        }
        next += total;
        barrier(); // before the next tile's scan
    }
    if (gl_WorkGroupID.x == gl_NumWorkGroups.x - 1u && gl_LocalInvocationID.x == 0u) kept.at[0] = next;
}
