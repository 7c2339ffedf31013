// In: an index from indices.comp. Out: its position and, from a triangle's first corner, the triangle's number.
#version 460
#define ARGUMENTS uint view;
#include "mesh.glsl"

layout(location = 0) flat out uint id;

void main() {
    uint index = uint(gl_VertexIndex);
    id = max(index, vertex_capacity) - vertex_capacity;
    vec4 corner = positions.at[view * vertex_capacity + (index < vertex_capacity ? index : triangles.at[id].x)];
    // Invalid triangles all point at vertex 0, which may itself be NaN.
    bool finite = magnitude_bits(corner) < INFINITY_BITS;
    gl_Position = finite ? vec4(corner.xy, unit_z(corner), corner.w) : vec4(0.0, 0.0, -1.0, 1.0);
}
