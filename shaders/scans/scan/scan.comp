// In: x. Out: its running total, inclusive or exclusive. One workgroup scans a tile of local_size * items elements.
// What precedes a tile comes from looking back through `state`, or from `carries`; a lone tile has neither.
// Assumes whole subgroups, items a multiple of 4, and an operator that commutes.
// WATCHED: also out, for each tile, its total and its carry in `tile_values`, and its look back in `tile_looks`.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;
layout(constant_id = 2) const bool exclusive = false;
layout(constant_id = 3) const bool looks_back = true;
layout(constant_id = 4) const bool has_carries = false;

#include "element.glsl"
#include "lib/lookback.glsl"

WRITES(Output, OUTPUT, BITS / 8);
WRITES(OutputRuns, OUTPUT_RUN, 16);
READS(Carries, OUTPUT, BITS / 8);
#ifdef WATCHED
WRITES(Looks, uvec2, 8);
#endif

layout(push_constant) uniform Arguments {
    Input x;
    Output result;
    State state;
    Carries carries;
#ifdef WATCHED
    Output tile_values;
    Looks tile_looks;
#endif
    Count count;
    uint capacity;
};

const uint ROWS = items / WIDTH;
const uint TILE = gl_WorkGroupSize.x * items;

// The fallback only ever needs whole tiles, since a later one exists.
VALUE tile_total(uint tile) {
    VALUE total = IDENTITY;
    for (uint run = gl_SubgroupInvocationID; run < TILE / WIDTH; run += SUBGROUP_SIZE) {
        total = combine(total, run_total(x, tile * (TILE / WIDTH) + run, 0u, true));
    }
    return subgroup_reduce(total);
}

void main() {
    uint tile = looks_back ? claim_tile(state) : group_index(), n = live_length(count, capacity);
    if (tile * TILE >= n) return;
    bool inside = (tile + 1u) * TILE <= n;

    // A subgroup owns a stretch of the tile, and reads it in rows of one run a lane.
    uint first = tile * (TILE / WIDTH) + gl_SubgroupID * SUBGROUP_SIZE * ROWS + gl_SubgroupInvocationID;
    VALUE values[ROWS][WIDTH];
    [[unroll]] for (uint row = 0u; row < ROWS; row++) load_run(x, first + row * SUBGROUP_SIZE, n, inside, values[row]);

    // Later tiles wait for this total, so it comes first; the scan proper fills the time until ours arrive.
    VALUE own = IDENTITY, total;
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        [[unroll]] for (uint i = 1u; i < WIDTH; i++) values[row][i] = combine(values[row][i - 1u], values[row][i]);
        own = combine(own, values[row][WIDTH - 1u]);
    }
    VALUE running = scan_subgroups(subgroup_reduce(own), total);
    if (looks_back) announce(state, tile, total);

    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        VALUE before = combine(running, subgroup_exclusive(values[row][WIDTH - 1u])), previous = before;
        [[unroll]] for (uint i = 0u; i < WIDTH; i++) {
            VALUE including = combine(before, values[row][i]);
            values[row][i] = exclusive ? previous : including;
            previous = including;
        }
        running = subgroup_shuffle(previous, SUBGROUP_SIZE - 1u);
    }

    VALUE carry = IDENTITY;
    if (looks_back) carry = look_back(state, tile, total);
    if (has_carries) carry = lift(carries.at[min(tile, (capacity - 1u) / TILE)]);
#ifdef WATCHED
    if (local_index() == 0u) {
        tile_values.at[2u * tile] = lower(total);
        tile_values.at[2u * tile + 1u] = lower(carry);
        tile_looks.at[tile] = uvec2(tiles_seen, tiles_redone);
    }
#endif

    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        OUTPUT_RUN outputs;
        [[unroll]] for (uint i = 0u; i < WIDTH; i++) outputs[i] = lower(combine(carry, values[row][i]));
        uint run = first + row * SUBGROUP_SIZE;
        if (inside || WIDTH * run + WIDTH <= n) {
            OutputRuns(result).at[run] = outputs;
        } else {
            [[unroll]] for (uint i = 0u; i < WIDTH - 1u; i++)
                if (WIDTH * run + i < n) result.at[WIDTH * run + i] = outputs[i];
        }
    }
}
