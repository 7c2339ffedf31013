// In: points and a matrix. Out: `counts`, how many points of each workgroup's slice are kept.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

#define OUTPUTS Words counts;
#include "cull.glsl"

void main() {
    mat4 rows = load_rows();
    uint start, end, total, kept = 0u;
    for (own_slice(live_length(count, capacity), TILE, start, end); start < end; start += TILE) {
        kept += cull_tile(rows, start, end);
    }
    scan_subgroups(kept, total);
    if (gl_LocalInvocationID.x == 0u) counts.at[gl_WorkGroupID.x] = total;
}
