// In: points and a matrix. Out: `counts`, how many points of each workgroup's slice are kept.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

WRITES(Counts, uint, 4);
#define OUTPUTS Counts counts;
#include "cull.glsl"

void main() {
    mat4 rows = load_rows();
    uint start, end, kept = 0u;
    own_slice(live_length(count, capacity), TILE, start, end);
    for (uint first = start + gl_LocalInvocationID.x; first < end; first += TILE) {
        [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
            uint index = first + i * THREADS;
            float depth;
            kept += uint(is_kept(rows, point_at(min(index, end - 1u)), depth) && index < end);
        }
    }
    kept = workgroup_reduce(kept);
    if (gl_LocalInvocationID.x == 0u) counts.at[gl_WorkGroupID.x] = kept;
}
