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
    indices.at[id] = valid ? uvec3(vertex_capacity + id, given.yz) : uvec3(0u);
}
