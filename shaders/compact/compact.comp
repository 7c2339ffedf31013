// In: x and a mask. Out: the elements whose mask is not zero, in order, and how many were `kept`.
// With INDICES, x is None and the elements are their own indices. Assumes whole subgroups, and items a multiple of 4.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

#include "lib/lookback.glsl"

#define Element UINT(ELEMENT_BITS)
READS(Quads, UVEC4(ELEMENT_BITS), ELEMENT_BITS / 2);
READS(MaskQuads, UVEC4(MASK_BITS), MASK_BITS / 2);
WRITES(Result, Element, ELEMENT_BITS / 8);
WRITES(Kept, uint, 4);

layout(push_constant) uniform Arguments {
    Quads x;
    MaskQuads mask;
    Result result;
    Kept kept;
    State state;
    Count count;
    Count mask_count;
    uint capacity;
};

const uint ROWS = items / 4u;
const uint TILE = gl_WorkGroupSize.x * items;

// Kept elements are packed here first, so that neighbouring threads write neighbouring addresses.
shared Element packed[TILE];

// Bit i says whether element 4 * quad + i is kept.
uint keep_bits(uint quad) {
    uvec4 bits = uvec4(notEqual(mask.at[quad], UVEC4(MASK_BITS)(0)));
    return bits.x | bits.y << 1 | bits.z << 2 | bits.w << 3;
}

uint tile_total(uint tile) {
    uint total = 0u;
    for (uint quad = gl_SubgroupInvocationID; quad < TILE / 4u; quad += SUBGROUP_SIZE) {
        total += bitCount(keep_bits(tile * (TILE / 4u) + quad));
    }
    return subgroupAdd(total);
}

void main() {
    uint tile = claim_tile(state), n = live_length(mask_count, live_length(count, capacity));
    if (tile > 0u && tile * TILE >= n) return;

    uint first = tile * (TILE / 4u) + gl_SubgroupID * SUBGROUP_SIZE * ROWS + gl_SubgroupInvocationID;
    uint keep[ROWS], own = 0u, total;
    UVEC4(ELEMENT_BITS) values[ROWS];
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        uint quad = first + row * SUBGROUP_SIZE, left = n - min(4u * quad, n), safe = left > 0u ? quad : 0u;
        keep[row] = keep_bits(safe) & (1u << min(left, 4u)) - 1u;
#if INDICES
        values[row] = 4u * quad + uvec4(0u, 1u, 2u, 3u);
#else
        values[row] = x.at[safe];
#endif
        own += bitCount(keep[row]);
    }

    uint next = scan_subgroups(subgroupAdd(own), total);
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        uint slot = next + subgroupExclusiveAdd(uint(bitCount(keep[row])));
        [[unroll]] for (uint i = 0u; i < 4u; i++) if ((keep[row] >> i & 1u) != 0u) packed[slot++] = values[row][i];
        next = subgroupShuffle(slot, SUBGROUP_SIZE - 1u);
    }

    uint before = look_back(state, tile, total); // its barrier also orders the writes to `packed`
    for (uint i = gl_LocalInvocationID.x; i < total; i += gl_WorkGroupSize.x) result.at[before + i] = packed[i];
    if (gl_LocalInvocationID.x == 0u && (tile + 1u) * TILE >= n) kept.at[0] = before + total;
}
