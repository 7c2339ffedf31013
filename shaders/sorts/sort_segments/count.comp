// In: keys, and the `slices` of the long segments. Out: `counts` of each digit in each slice, in slices.glsl's table.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Slices, uvec4, 16);
WRITES(Table, uint, 4);
#define TABLES Slices slices; Table counts; uint slice_keys;
#include "../sort/pass.glsl"
#include "slices.glsl"

const uint THREADS = gl_WorkGroupSize.x, ROWS = 8u; // loads in flight
shared uint counters[RADIX];

void main() {
    Slice slice;
    if (!find_slice(slice)) return;
    bool runs = begin_pass(); // the table is scanned either way, so a skipped pass fills it with zeros
    for (uint digit = gl_LocalInvocationID.x; digit < RADIX; digit += THREADS) counters[digit] = 0u;
    barrier();

    for (uint first = slice.start + gl_LocalInvocationID.x; runs && first < slice.end; first += THREADS * ROWS) {
        Key loaded[ROWS];
        [[unroll]] for (uint i = 0u; i < ROWS; i++)
            loaded[i] = Key(keys_in.at[min(first + i * THREADS, slice.end - 1u)]);
        [[unroll]] for (uint i = 0u; i < ROWS; i++)
            if (first + i * THREADS < slice.end) atomicAdd(counters[digit_of(loaded[i])], 1u);
    }
    barrier();

    for (uint digit = gl_LocalInvocationID.x; digit < RADIX; digit += THREADS) {
        counts.at[table_entry(slice, digit)] = counters[digit];
    }
}
