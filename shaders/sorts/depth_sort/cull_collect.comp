// In: points, a matrix, and `offsets`, the exclusive sums of cull_count.comp's counts.
// Out: the depth `keys` and `indices` of the kept points, in the points' order, and how many were `kept`.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Offsets, uint, 4);
#define OUTPUTS Offsets offsets; Words keys; Words indices; Words kept;
#include "cull.glsl"

void main() {
    mat4 rows = load_rows();
    uint start, end, total, next = offsets.at[gl_WorkGroupID.x];
    for (own_slice(live_length(count, capacity), TILE, start, end); start < end; start += TILE) {
        uint before = scan_subgroups(cull_tile(rows, start, end), total);
        write_kept(start, next + before, keys, indices);
        next += total;
        barrier(); // before the next tile's scan
    }
    if (gl_WorkGroupID.x == gl_NumWorkGroups.x - 1u && gl_LocalInvocationID.x == 0u) kept.at[0] = next;
}
