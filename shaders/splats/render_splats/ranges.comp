// In: the overlaps' keys, sorted by tile. Out, for each tile: where its overlaps start and end, and its
// load, four times the log of their number. One subgroup serves a tile. Assumes whole subgroups.
#version 460
layout(local_size_x_id = 0) in;

#include "lib/grid.glsl"
#include "lib/subgroup.glsl"
#include "projected.glsl"

READS(Keys, uint, 4);
WRITES(Ranges, uvec2, 8);
WRITES(Loads, uint8_t, 1);

layout(push_constant) uniform Arguments {
    Keys keys;
    Ranges ranges;
    Loads loads;
    Count count;
    uint capacity, tiles;
};

// The overlaps of all tiles before `tile`, and before the next. A binary search would wait for memory
// twenty times; with a probe from each lane it is four or five.
uvec2 search(uint tile, uint n) {
    uvec2 low = uvec2(0u);
    for (uint span = n; span > 0u;) {
        uint step = span / SUBGROUP_SIZE + 1u;
        uvec2 probe = low + (gl_SubgroupInvocationID + 1u) * step - 1u;
        uvec2 found = uvec2(keys.at[min(probe.x, n - 1u)], keys.at[min(probe.y, n - 1u)]) & TILE_MASK;
        low.x += step * subgroupBallotBitCount(subgroupBallot(probe.x < n && found.x < tile));
        low.y += step * subgroupBallotBitCount(subgroupBallot(probe.y < n && found.y <= tile));
        span = step - 1u;
    }
    return low;
}

void main() {
    uint tile = group_index() * SUBGROUPS + gl_SubgroupID;
    if (tile >= tiles) return;
    uvec2 range = search(tile, live_length(count, capacity));
    if (subgroupElect()) {
        ranges.at[tile] = range;
        loads.at[tile] = uint8_t(floatBitsToUint(float(range.y - range.x + 1u)) - floatBitsToUint(1.0) >> 21);
    }
}
