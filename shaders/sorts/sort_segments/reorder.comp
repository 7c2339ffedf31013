// In: keys, values, the `slices` of the long segments, and `offsets`, the exclusive prefix sum of count.comp's table.
// Out: both, with each of those segments ordered by this pass's digit. Other segments are left alone.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Slices, uvec4, 16);
READS(Table, uint, 4);
#define TABLES Slices slices; Table offsets; uint slice_keys;
#include "../sort/reorder.glsl"
#include "slices.glsl"

void main() {
    Slice slice;
    if (!find_slice(slice) || !begin_pass()) return;
    uint next[DIGITS], base = slice.segment_start - offsets.at[slice.part];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        next[i] = base + offsets.at[table_entry(slice, min(own_digit(i), RADIX - 1u))];
    }
    reorder_slice(slice.start, slice.end, slice.origin, next);
}
