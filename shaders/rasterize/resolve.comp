// In: each pixel's key (see visibility.glsl). Out: its triangle, weights and depth.
// The weights replace the keys in the same memory. A background key is zero, and so are background weights.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 2u;

#include "lib/core.glsl"
#include "lib/grid.glsl"

BUFFER(, Weights, uvec2, 8);
WRITES(Ids, int, 4);
WRITES(Depths, float, 4);

#define ARGUMENTS Weights weights; Ids triangle; Depths depth; uint pixels;
#include "mesh.glsl"

void main() {
    uint first = group_index() * gl_WorkGroupSize.x * items + gl_LocalInvocationID.x;
    uvec2 keys[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint pixel = first + i * gl_WorkGroupSize.x;
        keys[i] = pixel < pixels ? weights.at[pixel] : uvec2(0u);
    }
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint pixel = first + i * gl_WorkGroupSize.x;
        vec3 found = vec3(0.0);
        if (keys[i].y != 0u) {
            uint row = pixel / uint(width), view = row / uint(height);
            found = weights_and_depth(view, keys[i].x, ivec2(pixel - row * uint(width), row - view * uint(height)));
            weights.at[pixel] = floatBitsToUint(found.xy);
        }
        if (pixel < pixels) {
            triangle.at[pixel] = keys[i].y != 0u ? int(keys[i].x) : -1;
            depth.at[pixel] = found.z;
        }
    }
}
