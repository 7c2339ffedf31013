// In: each pixel's triangle and normal, and its colour or None, for bare clay. Out: a picture in 0..1, on black.
// The light stands a little above the camera and shines on both faces.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Ids, int, 4);
READS(Vectors, vec3, 4);
READS(Rows, vec4, 16);
WRITES(Picture, vec3, 4);

layout(push_constant) uniform Arguments {
    Ids triangle;
    Vectors normals;
    Vectors colors;
    Rows view_proj;
    Picture picture;
    float ambient; // the share of a colour that shows where no light falls
    uint n;
};

const vec3 CLAY = vec3(0.87, 0.82, 0.74);

vec3 unit(vec3 v) {
    return v * inversesqrt(max(dot(v, v), 1e-30));
}

void main() {
    uint i = thread_index();
    if (i >= n) return;
    vec3 down = unit(view_proj.at[1].xyz), forward = unit(cross(unit(view_proj.at[0].xyz), down));
    float facing = min(abs(dot(unit(normals.at[i]), unit(forward + 0.3 * down))), 1.0);
    bool bare = IS_NONE(colors);
    vec3 lit = (bare ? CLAY : colors.at[bare ? 0u : i]) * mix(ambient, 1.0, facing);
    picture.at[i] = triangle.at[i] < 0 ? vec3(0.0) : clamp(lit, 0.0, 1.0);
}
