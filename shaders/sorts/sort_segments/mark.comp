// In: `offsets` of segments; or None, for rows of `row_length` of which the first `width` keys count.
// Out: `heads`, a bit for each offset, unless it is None; and `slices`, the parts of each segment that is longer than
// `longest_short`, as slices.glsl reads them. `heads` and the two counts start as zeros. One thread takes one segment.
// Assumes offsets that rise and are in range, which keeps the slices within their list.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 256) in;
#include "lib/grid.glsl"

READS(Offsets, uint, 4);
UPDATES(Words, uint, 4);
WRITES(Slices, uvec4, 16);

layout(push_constant) uniform Arguments {
    Offsets offsets;
    Words heads;
    Slices slices;
    Words slice_count;
    Words table_count; // the length of count.comp's table
    Count width;
    Count count; // of the offsets, or of the first axis
    uint capacity;
    uint rows_each; // for each step along the first axis
    uint row_length;
    uint longest_short;
    uint slice_keys;
    uint radix;
};

void main() {
    uint i = thread_index(), n = live_length(count, capacity) * rows_each;
    if (i >= n) return;
    uint start = i * row_length, end = start + live_length(width, row_length), origin = start;
    if (!IS_NONE(offsets)) {
        start = offsets.at[i], end = offsets.at[min(i + 1u, n - 1u)], origin = 0u;
        if (end > start || i == n - 1u) atomicOr(heads.at[start / 32u], 1u << start % 32u);
    }
    if (max(end - start, row_length) <= longest_short) return;

    // The segments may come in any order, since each finds its places from its own part of the table.
    uint needed = ceil_div(end - start, slice_keys), first = atomicAdd(slice_count.at[0], needed);
    atomicAdd(table_count.at[0], needed * radix);
    for (uint slice = first; slice < first + needed; slice++) slices.at[slice] = uvec4(start, end, first, origin);
}
