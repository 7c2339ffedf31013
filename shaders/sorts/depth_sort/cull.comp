// The cull in one pass. In: points and a matrix. Out: the depth `keys` and `indices` of the kept points, in the
// points' order, and how many were `kept`. A tile finds its place by looking back. Assumes whole subgroups.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

#include "lib/lookback.glsl"
#define OUTPUTS State state; Words keys; Words indices; Words kept;
#include "cull.glsl"

uint tile_total(uint tile) {
    uint total = 0u;
    float depth;
    for (uint i = gl_SubgroupInvocationID; i < TILE; i += SUBGROUP_SIZE) {
        total += uint(is_kept(load_rows(), point_at(tile * TILE + i), depth));
    }
    return subgroup_reduce(total);
}

void main() {
    uint tile = claim_tile(state), n = live_length(count, capacity), total;
    if (tile > 0u && tile * TILE >= n) return;

    uint start = tile * TILE, before = scan_subgroups(cull_tile(load_rows(), start, n), total);
    announce(state, tile, total);
    uint earlier = look_back(state, tile, total);
    write_kept(start, earlier + before, keys, indices);
    if (gl_LocalInvocationID.x == 0u && start + TILE >= n) kept.at[0] = earlier + total;
}
