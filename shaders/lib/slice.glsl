// Cuts n elements into one slice for each workgroup, all of the same whole number of tiles. A slice may be empty.
#ifndef VKKIT_SLICE
#define VKKIT_SLICE
#include "core.glsl"

void own_slice(uint n, uint tile, out uint start, out uint end) {
    uint tiles = ceil_div(n, tile), each = ceil_div(tiles, gl_NumWorkGroups.x);
    start = min(gl_WorkGroupID.x * each, tiles) * tile;
    end = min(min((gl_WorkGroupID.x + 1u) * each, tiles) * tile, n);
}

#endif
