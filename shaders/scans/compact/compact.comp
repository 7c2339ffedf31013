// In: x and a mask. Out: the elements whose mask is not zero, in order, and how many were `kept`.
// With INDICES, x is None and the elements are their own indices. Assumes whole subgroups, and at most 64 items.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

#include "lib/lookback.glsl"

#define Element UINT(ELEMENT_BITS)
READS(Elements, Element, ELEMENT_BITS / 8);
READS(Mask, UINT(MASK_BITS), MASK_BITS / 8);
WRITES(Result, Element, ELEMENT_BITS / 8);
WRITES(Kept, uint, 4);

layout(push_constant) uniform Arguments {
    Elements x;
    Mask mask;
    Result result;
    Kept kept;
    State state;
    Count count;
    uint capacity;
};

const uint TILE = gl_WorkGroupSize.x * items;

uint tile_total(uint tile) {
    uint total = 0u;
    for (uint i = gl_SubgroupInvocationID; i < TILE; i += SUBGROUP_SIZE) total += uint(mask.at[tile * TILE + i] != 0u);
    return subgroup_reduce(total);
}

void main() {
    uint tile = claim_tile(state), n = live_length(count, capacity);
    if (tile > 0u && tile * TILE >= n) return;

    // A subgroup owns a run of the tile, in rows of one element a lane. Bit i of `keep` is this lane's mask in row i.
    uint first = tile * TILE + gl_SubgroupID * SUBGROUP_SIZE * items + gl_SubgroupInvocationID;
    Mask flags = Mask(uint64_t(mask) + uint64_t(first) * (MASK_BITS / 8));
    uvec2 keep = uvec2(0u);
    if ((tile + 1u) * TILE <= n) {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            if (flags.at[i * SUBGROUP_SIZE] != 0u) keep[i / 32u] |= 1u << i % 32u;
        }
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            if (first + i * SUBGROUP_SIZE >= n) continue;
            if (flags.at[i * SUBGROUP_SIZE] != 0u) keep[i / 32u] |= 1u << i % 32u;
        }
    }

    // The look-back needs only the mask, so the elements arrive while it goes on.
    Elements from = Elements(uint64_t(x) + uint64_t(first) * (ELEMENT_BITS / 8));
    Element values[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
#if INDICES
        values[i] = first + i * SUBGROUP_SIZE;
#else
        if ((keep[i / 32u] >> i % 32u & 1u) != 0u) values[i] = from.at[i * SUBGROUP_SIZE];
#endif
    }
    uint total, next = scan_subgroups(subgroup_reduce(uint(bitCount(keep.x) + bitCount(keep.y))), total);
    announce(state, tile, total);
    uint before = look_back(state, tile, total);

    next += before;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        bool keeps = (keep[i / 32u] >> i % 32u & 1u) != 0u;
        Lanes votes = LANES_OF(subgroupBallot(keeps));
        if (keeps) result.at[next + count_lanes(votes & LANES_OF(gl_SubgroupLtMask))] = values[i];
        next += count_lanes(votes);
    }
    if (gl_LocalInvocationID.x == 0u && (tile + 1u) * TILE >= n) kept.at[0] = before + total;
}
