// In: x. Out: its running total, inclusive or exclusive. One workgroup scans a tile of local_size * items elements.
// What precedes a tile comes from looking back through `state`, or from `carries`; a lone tile has neither.
// Assumes whole subgroups, and items a multiple of 4.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;
layout(constant_id = 2) const bool exclusive = false;
layout(constant_id = 3) const bool looks_back = true;
layout(constant_id = 4) const bool has_carries = false;

#include "element.glsl"
#include "lib/lookback.glsl"

WRITES(Output, OUTPUT, BITS / 8);
WRITES(OutputQuads, OUTPUT4, 16);
READS(Carries, OUTPUT, BITS / 8);

layout(push_constant) uniform Arguments {
    Input x;
    Output result;
    State state;
    Carries carries;
    Count count;
    uint capacity;
};

const uint ROWS = items / 4u;
const uint TILE = gl_WorkGroupSize.x * items;

// The fallback only ever needs whole tiles, since a later one exists.
VALUE tile_total(uint tile) {
    VALUE total = IDENTITY;
    for (uint quad = gl_SubgroupInvocationID; quad < TILE / 4u; quad += SUBGROUP_SIZE) {
        total = combine(total, quad_total(x, tile * (TILE / 4u) + quad, 0u, true));
    }
    return subgroup_reduce(total);
}

void main() {
    uint tile = looks_back ? claim_tile(state) : group_index(), n = live_length(count, capacity);
    if (tile * TILE >= n) return;
    bool inside = (tile + 1u) * TILE <= n;

    // A subgroup owns a run of the tile, and reads it in rows of four elements a lane.
    uint first = tile * (TILE / 4u) + gl_SubgroupID * SUBGROUP_SIZE * ROWS + gl_SubgroupInvocationID;
    VALUE values[ROWS][4];
    [[unroll]] for (uint row = 0u; row < ROWS; row++) load_quad(x, first + row * SUBGROUP_SIZE, n, inside, values[row]);

    // Later tiles wait for this total, so it comes first; the scan proper fills the time until ours arrive.
    VALUE own = IDENTITY, total;
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        [[unroll]] for (uint i = 1u; i < 4u; i++) values[row][i] = combine(values[row][i - 1u], values[row][i]);
        own = combine(own, values[row][3]);
    }
    VALUE running = scan_subgroups(subgroup_reduce(own), total);
    if (looks_back) announce(state, tile, total);

    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        VALUE before = combine(running, subgroup_exclusive(values[row][3])), previous = before;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            VALUE including = combine(before, values[row][i]);
            values[row][i] = exclusive ? previous : including;
            previous = including;
        }
        running = subgroupShuffle(previous, SUBGROUP_SIZE - 1u);
    }

    VALUE carry = IDENTITY;
    if (looks_back) carry = look_back(state, tile, total);
    if (has_carries) carry = lift(carries.at[min(tile, (capacity - 1u) / TILE)]);

    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        OUTPUT4 outputs;
        [[unroll]] for (uint i = 0u; i < 4u; i++) outputs[i] = lower(combine(carry, values[row][i]));
        uint quad = first + row * SUBGROUP_SIZE;
        if (inside || 4u * quad + 4u <= n) {
            OutputQuads(result).at[quad] = outputs;
        } else {
            [[unroll]] for (uint i = 0u; i < 3u; i++) if (4u * quad + i < n) result.at[4u * quad + i] = outputs[i];
        }
    }
}
