// In: x. Out: where each run of equal elements `starts`, in order, and the number of `runs`.
// Equal is as in lib/order.glsl: all NaNs are, and so are both zeros. A thread keeps only a bit for each element, so
// tiles can be large. Assumes whole subgroups, and items a multiple of 4, up to 64.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

#include "lib/lookback.glsl"
#include "lib/order.glsl"

READS(Elements, UINT(KEY_BITS), KEY_BITS / 8);
READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Elements x;
    Words starts;
    Words runs;
    State state;
    Count count;
    uint capacity;
};

const uint ROWS = items / 4u, TILE_QUADS = gl_WorkGroupSize.x * ROWS;

// Bit i is set if a run starts at the quad's element i. It has no branch, so that a thread's loads can overlap.
uint starts_in(uint quad, uint n) {
    uint live = min(n - min(4u * quad, n), 4u), first = live > 0u ? 4u * quad : 0u, bits = uint(first == 0u);
    UVEC4(KEY_BITS) loaded = Quads(x).at[first / 4u];
    Key before = ordered(Key(x.at[max(first, 1u) - 1u]));
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        Key key = ordered(Key(loaded[i]));
        bits |= uint(key != before) << i;
        before = key;
    }
    return bits & (1u << live) - 1u;
}

// The fallback only ever needs whole tiles, since a later one exists.
uint tile_total(uint tile) {
    uint total = 0u;
    for (uint i = gl_SubgroupInvocationID; i < TILE_QUADS; i += SUBGROUP_SIZE) {
        total += bitCount(starts_in(tile * TILE_QUADS + i, capacity));
    }
    return subgroup_reduce(total);
}

void main() {
    uint tile = claim_tile(state), n = live_length(count, capacity), quads = ceil_div(n, 4u);
    if (tile > 0u && tile * TILE_QUADS >= quads) return;

    // A subgroup owns a stretch of the tile, and reads it in rows of one quad a lane.
    uint first = tile * TILE_QUADS + gl_SubgroupID * SUBGROUP_SIZE * ROWS + gl_SubgroupInvocationID;
    uvec2 found = uvec2(0u);
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        found[row / 8u] |= starts_in(first + row * SUBGROUP_SIZE, n) << row % 8u * 4u;
    }
    uint total, next = scan_subgroups(subgroup_reduce(uint(bitCount(found.x) + bitCount(found.y))), total);
    announce(state, tile, total);
    uint before = look_back(state, tile, total);

    next += before;
    for (uint row = 0u; row < ROWS; row++) {
        uint bits = (row < 8u ? found.x : found.y) >> row % 8u * 4u & 15u;
        if (!subgroupAny(bits != 0u)) continue;
        uint place = next + subgroup_exclusive_add(uint(bitCount(bits)));
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            if ((bits >> i & 1u) != 0u) starts.at[place++] = 4u * (first + row * SUBGROUP_SIZE) + i;
        }
        next = subgroup_shuffle(place, SUBGROUP_SIZE - 1u);
    }
    if (gl_LocalInvocationID.x == 0u && (tile + 1u) * TILE_QUADS >= quads) runs.at[0] = before + total;
}
