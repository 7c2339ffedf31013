// In: a mesh. Out: the index buffer that draws one view of it. An invalid triangle becomes one without area.
// The first corner, whose flat outputs the fragments get, is replaced by vertex_capacity + the triangle's number.
// That tells the fragments their triangle without gl_PrimitiveID, which needs geometry shaders.
#version 460
layout(local_size_x_id = 0) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

WRITES(Indices, uvec3, 4);

#define ARGUMENTS Indices indices; uint view;
#include "mesh.glsl"

void main() {
    uint id = thread_index();
    if (id >= triangle_capacity) return;
    uvec3 given = triangles.at[id];
    mat3x4 corners;
    bool valid = load_corners(view, given, corners) && id < live_length(triangle_count, triangle_capacity);
    // A triangle that touches the eye is seen edge-on. NVIDIA's clipper would give it an area.
    vec3 a = corners[0].xyw, b = corners[1].xyw, c = corners[2].xyw;
    bool edge_on = min(a.z, min(b.z, c.z)) <= 0.0 && dot(a, cross(b, c)) == 0.0;
    indices.at[id] = valid && !edge_on ? uvec3(vertex_capacity + id, given.yz) : uvec3(0u);
}
