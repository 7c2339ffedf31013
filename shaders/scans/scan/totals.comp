// In: x. Out: the total of each tile of local_size * items elements; the identity for tiles past the live length.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

#include "element.glsl"
#include "lib/grid.glsl"
#include "lib/workgroup.glsl"

WRITES(Totals, OUTPUT, BITS / 8);

layout(push_constant) uniform Arguments {
    Input x;
    Totals totals;
    Count count;
    uint capacity;
};

const uint TILE = gl_WorkGroupSize.x * items;

void main() {
    uint tile = group_index(), n = live_length(count, capacity);
    if (tile > 0u && tile * TILE >= capacity) return;

    uint first = tile * (TILE / WIDTH) + gl_LocalInvocationID.x;
    VALUE total = IDENTITY;
    if ((tile + 1u) * TILE <= n) {
        for (uint row = 0u; row < items / WIDTH; row++) {
            total = combine(total, run_total(x, first + row * gl_WorkGroupSize.x, n, true));
        }
    } else {
        for (uint run = first; WIDTH * run < n; run += gl_WorkGroupSize.x) {
            total = combine(total, run_total(x, run, n, false));
        }
    }
    total = workgroup_reduce(total);
    if (gl_LocalInvocationID.x == 0u) totals.at[tile] = lower(total);
}
