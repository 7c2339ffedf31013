// In: the triangle that covers this pixel. Out: its number, weights and depth, worked out as in the compute variant.
#version 460
#define ARGUMENTS uint view;
#include "mesh.glsl"

layout(early_fragment_tests) in;
layout(location = 0) flat in uint id;
layout(location = 0) out int triangle;
layout(location = 1) out vec2 weights;
layout(location = 2) out float depth;

void main() {
    vec3 found = weights_and_depth(view, id, ivec2(gl_FragCoord.xy));
    triangle = int(id);
    weights = found.xy;
    depth = found.z;
}
