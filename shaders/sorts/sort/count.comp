// In: keys. Out: `counts`, a table with a row for each digit and a column for each workgroup's slice.
// Its exclusive prefix sum, row after row, says where each slice's keys of each digit go.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

WRITES(Table, uint, 4);
#define TABLES Table counts;
#include "pass.glsl"
#include "lib/slice.glsl"

const uint THREADS = gl_WorkGroupSize.x;
shared uint counters[RADIX];

void main() {
    if (!begin_pass()) return;
    for (uint digit = gl_LocalInvocationID.x; digit < RADIX; digit += THREADS) counters[digit] = 0u;
    barrier();

    uint start, end;
    own_slice(live_length(count, capacity), THREADS * items, start, end);
    for (uint first = start + gl_LocalInvocationID.x; first < end; first += THREADS * items) {
        Key loaded[items];
        [[unroll]] for (uint i = 0u; i < items; i++) loaded[i] = Key(keys_in.at[min(first + i * THREADS, end - 1u)]);
        [[unroll]] for (uint i = 0u; i < items; i++)
            if (first + i * THREADS < end && !is_dropped(loaded[i])) atomicAdd(counters[digit_of(loaded[i])], 1u);
    }
    barrier();

    for (uint digit = gl_LocalInvocationID.x; digit < RADIX; digit += THREADS) {
        counts.at[digit * gl_NumWorkGroups.x + gl_WorkGroupID.x] = counters[digit];
    }
}
