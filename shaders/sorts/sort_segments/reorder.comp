// In: keys, values, the `slices` of the long segments, and `offsets`, the exclusive prefix sum of count.comp's table.
// Out: both, with each of those segments ordered by this pass's digit. Other segments are left alone.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Slices, uvec4, 16);
READS(Table, uint, 4);
#define TABLES Slices slices; Table offsets; uint slice_keys;
#include "../sort/tile.glsl"
#include "../sort/write.glsl"
#include "slices.glsl"

void main() {
    Slice slice;
    if (!find_slice(slice) || !begin_pass()) return;
    uint next[DIGITS], base = slice.segment_start - offsets.at[slice.part];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        next[i] = base + offsets.at[table_entry(slice, min(own_digit(i), RADIX - 1u))];
    }

    for (uint start = slice.start; start < slice.end; start += TILE) {
        uint own[DIGITS], starts[DIGITS];
        load_keys(start, slice.end);
        load_values(start, slice.end);
        if (IS_NONE(values_in)) [[unroll]] for (uint i = 0u; i < items; i++) own_values[i] -= slice.origin;
        rank_keys(false);
        count_digits(own);
        uint placed = stage_keys(own, starts);
        [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
            if (own_digit(i) < RADIX) digit_offsets[own_digit(i)] = next[i] - starts[i];
            next[i] += own[i];
        }
        barrier();
        write_tile(start, slice.end, placed);
        barrier(); // the next tile's counters overwrite the staged keys
    }
}
