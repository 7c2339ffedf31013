// In: keys, values, and `offsets`, the exclusive prefix sum of count.comp's table. Out: both, ordered by this
// pass's digit. A workgroup walks through its slice tile by tile, and never waits for another.
// If the pass drops keys, it tells how many are `kept`.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Table, uint, 4);
WRITES(Kept, uint, 4);
#define TABLES Table offsets; Kept kept;
#include "lib/slice.glsl"
#include "tile.glsl"
#include "write.glsl"

void main() {
    if (!begin_pass()) return;
    uint next[DIGITS];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        next[i] = offsets.at[min(own_digit(i), RADIX - 1u) * gl_NumWorkGroups.x + gl_WorkGroupID.x];
    }

    uint start, end;
    for (own_slice(live_length(count, capacity), TILE, start, end); start < end; start += TILE) {
        uint own[DIGITS], starts[DIGITS];
        load_keys(start, end);
        load_values(start, end);
        rank_keys(false);
        count_digits(own);
        uint placed = stage_keys(own, starts);
        [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
            if (own_digit(i) < RADIX) digit_offsets[own_digit(i)] = next[i] - starts[i];
            next[i] += own[i];
        }
        barrier();
        write_tile(start, end, placed);
        barrier(); // the next tile's counters overwrite the staged keys
    }
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (drops && own_digit(i) == RADIX - 1u && gl_WorkGroupID.x == gl_NumWorkGroups.x - 1u) kept.at[0] = next[i];
    }
}
