// In: keys, values, and `offsets`, the exclusive prefix sum of count.comp's table. Out: both, ordered by this
// pass's digit. A workgroup walks through its slice tile by tile, and never waits for another.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Table, uint, 4);
#define TABLES Table offsets;
#include "lib/slice.glsl"
#include "tile.glsl"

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
        rank_keys();
        count_digits(own);
        stage_keys(own, starts);
        [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
            if (own_digit(i) < RADIX) digit_offsets[own_digit(i)] = next[i] - starts[i];
            next[i] += own[i];
        }
        barrier();
        write_tile(start, end);
        barrier(); // the next tile's counters overwrite the staged keys
    }
}
