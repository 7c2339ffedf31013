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
#include "reorder.glsl"

void main() {
    if (!begin_pass()) return;
    uint next[DIGITS];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        next[i] = offsets.at[min(own_digit(i), RADIX - 1u) * gl_NumWorkGroups.x + gl_WorkGroupID.x];
    }

    uint start, end;
    own_slice(live_length(count, capacity), TILE, start, end);
    reorder_slice(start, end, 0u, next);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (drops && own_digit(i) == RADIX - 1u && gl_WorkGroupID.x == gl_NumWorkGroups.x - 1u) kept.at[0] = next[i];
    }
}
