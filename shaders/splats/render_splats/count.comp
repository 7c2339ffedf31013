// In: the splats' boxes, and their `order` from front to back. Out: the boxes in that order, and for each
// subgroup's run of them, the number of tiles that they overlap. `totals` has one entry to spare, so that
// its scan ends in their sum. Assumes whole subgroups.
#version 460
layout(local_size_x_id = 0) in;

#include "lib/grid.glsl"
#include "lib/subgroup.glsl"
#include "projected.glsl"

READS(Order, uint, 4);
WRITES(BoxesOut, u16vec4, 8);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Boxes boxes;
    Order order;
    BoxesOut ordered;
    Words totals, fault;
    Count count;
    uint capacity, splats;
};

void main() {
    uint run = group_index() * SUBGROUPS + gl_SubgroupID, i = run * SUBGROUP_SIZE + gl_SubgroupInvocationID;
    uvec4 box = uvec4(0u);
    if (i < live_length(count, capacity)) {
        uint splat = order.at[i];
        if (splat < splats) box = uvec4(boxes.at[splat]);
        else fault.at[0] = 1u;
        ordered.at[i] = u16vec4(box);
    }
    uvec4 tiles = tiles_of(box);
    uint total = subgroup_add(tiles.z * tiles.w);
    if (subgroupElect() && run <= ceil_div(capacity, SUBGROUP_SIZE)) totals.at[run] = total;
}
