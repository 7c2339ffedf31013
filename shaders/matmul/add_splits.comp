// In: partial sums, [splits, size]. Out: their totals, c, added in the same order on every run.
// A column of the workgroup shares one element's splits.
#version 460
layout(local_size_x_id = 0, local_size_y_id = 1) in;

#include "lib/grid.glsl"
#include "quads.glsl"

READS(Partials, float, 4);

layout(push_constant) uniform Arguments {
    Partials partials;
    Output c;
    uint size;
    uint splits;
};

shared float sums[gl_WorkGroupSize.y][gl_WorkGroupSize.x];

void main() {
    uint at = thread_index(), x = gl_LocalInvocationID.x, y = gl_LocalInvocationID.y;
    float sum = 0.0;
    if (at < size) for (uint i = y; i < splits; i += gl_WorkGroupSize.y) sum += partials.at[i * size + at];
    sums[y][x] = sum;
    barrier();
    if (y > 0u || at >= size) return;
    [[unroll]] for (uint i = 1u; i < gl_WorkGroupSize.y; i++) sum += sums[i][x];
    c.at[at] = FLOAT(OUTPUT_BITS)(sum);
}
