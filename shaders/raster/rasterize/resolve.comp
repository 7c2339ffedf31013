// In: each pixel's key (see visibility.glsl). Out: its triangle, weights and depth.
// The weights replace the keys in the same memory. A background key is zero, and so are background weights.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 2u;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Keys, uint64_t, 8);
WRITES(Weights, vec2, 8);
WRITES(Ids, int, 4);
WRITES(Depths, float, 4);

#define ARGUMENTS Keys keys; Weights weights; Ids triangle; Depths depth; uint pixels;
#include "mesh.glsl"

void main() {
    uint first = group_index() * gl_WorkGroupSize.x * items + gl_LocalInvocationID.x;
    uint64_t winners[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint pixel = first + i * gl_WorkGroupSize.x;
        winners[i] = pixel < pixels ? keys.at[pixel] : 0ul;
    }
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint pixel = first + i * gl_WorkGroupSize.x, id = uint(winners[i]);
        vec3 found = vec3(0.0);
        if (winners[i] != 0ul) {
            uint row = pixel / uint(width), view = row / uint(height);
            found = weights_and_depth(view, id, ivec2(pixel - row * uint(width), row - view * uint(height)));
            weights.at[pixel] = found.xy;
        }
        if (pixel < pixels) {
            triangle.at[pixel] = winners[i] != 0ul ? int(id) : -1;
            depth.at[pixel] = found.z;
        }
    }
}
