// In: points and a matrix. Out: each point's depth key; if it is culled, one that the sort drops.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

#include "lib/grid.glsl"
#define OUTPUTS Words keys;
#include "cull.glsl"

void main() {
    uint start = group_index() * TILE, n = live_length(count, capacity);
    if (start >= n) return;
    cull_tile(load_rows(), start, n);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint index = start + index_in_tile(i);
        if (index < n) keys.at[index] = depths[i] >= 0.0 ? key_of(depths[i]) : ~0u;
    }
}
