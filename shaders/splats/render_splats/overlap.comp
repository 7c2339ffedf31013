// In: the boxes from front to back, and where each subgroup's run of them starts among the overlaps.
// Out: for every tile that a splat overlaps, a key and the splat's index, still front to back. If they are more
// than `room`, nothing is `written`, and the host reads how many are `needed`. Assumes whole subgroups.
#version 460
layout(local_size_x_id = 0) in;

#include "lib/grid.glsl"
#include "lib/subgroup.glsl"
#include "projected.glsl"

READS(Order, uint, 4);
READS(Offsets, uint64_t, 8);
WRITES(Words, uint, 4);
WRITES(Needed, uint64_t, 8);

layout(push_constant) uniform Arguments {
    Boxes ordered;
    Order order;
    Offsets offsets;
    Words keys, splats, written;
    Needed needed;
    Count count;
    uint capacity, room, tiles_across;
};

// The key of the nth tile that a box overlaps.
uint key_of(uvec4 box, uint nth) {
    uvec4 tiles = tiles_of(box);
    uint row = nth / max(tiles.z, 1u);
    uvec2 tile = tiles.xy + uvec2(nth - row * tiles.z, row), corner = tile * tile_size;
    uvec2 first = (max(box.xy, corner) - corner) / BLOCK;
    uvec2 last = (min(box.zw, corner + tile_size) - corner - 1u) / BLOCK;
    uvec2 touched = (uvec2(2u) << last) - (uvec2(1u) << first);
    return tile.y * tiles_across + tile.x | touched.x << COLUMNS_SHIFT | touched.y << ROWS_SHIFT;
}

void main() {
    uint lane = gl_SubgroupInvocationID, run = group_index() * SUBGROUPS + gl_SubgroupID;
    uint i = run * SUBGROUP_SIZE + lane, n = live_length(count, capacity), runs = ceil_div(capacity, SUBGROUP_SIZE);
    uint64_t all = offsets.at[runs];
    if (i == 0u) {
        needed.at[0] = all;
        written.at[0] = all > room ? 0u : uint(all);
    }
    if (run * SUBGROUP_SIZE >= n || all > room) return;

    uint start = uint(offsets.at[min(run, runs)]), splat = 0u;
    uvec4 box = uvec4(0u);
    if (i < n) {
        splat = order.at[i];
        box = uvec4(ordered.at[i]);
    }
    uint own = tiles_of(box).z * tiles_of(box).w, before = subgroup_exclusive_add(own);
    uint total = subgroup_shuffle(before + own, SUBGROUP_SIZE - 1u);

    // Lanes take overlaps in turn, whoever's they are: a large splat is shared out, and the writes are contiguous.
    for (uint done = 0u; done < total; done += SUBGROUP_SIZE) {
        uint nth = done + lane, owner = 0u;
        [[unroll]] for (uint step = SUBGROUP_SIZE / 2u; step > 0u; step /= 2u) {
            if (subgroup_shuffle(before, owner + step) <= nth) owner += step;
        }
        uint key = key_of(subgroup_shuffle(box, owner), nth - subgroup_shuffle(before, owner));
        uint its_splat = subgroup_shuffle(splat, owner);
        if (nth < total) {
            keys.at[start + nth] = key;
            splats.at[start + nth] = its_splat;
        }
    }
}
