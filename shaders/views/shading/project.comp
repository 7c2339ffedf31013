// In: points, and a 4x4 matrix stored by rows. Out: their clip positions.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Points, vec3, 4);
READS(Rows, vec4, 16);
WRITES(Positions, vec4, 16);

layout(push_constant) uniform Arguments {
    Points points;
    Rows view_proj;
    Positions positions;
    uint n;
};

void main() {
    uint i = thread_index();
    if (i >= n) return;
    mat4 transposed = mat4(view_proj.at[0], view_proj.at[1], view_proj.at[2], view_proj.at[3]);
    positions.at[i] = vec4(points.at[i], 1.0) * transposed;
}
