// What every pass of both variants shares: loading a triangle, and its weights and depth at a pixel.
// Before including it, define ARGUMENTS as the pass's own push constants. With `opengl`, depth starts at -1, not 0.
#define PICTURE int width; int height; bool opengl;
#include "../corners.glsl"

// False if an index is out of range or a coordinate is not finite.
bool load_corners(uint view, uvec3 indices, out mat3x4 corners) {
    bool known = in_range(indices);
    float scale;
    return load_scaled(view, known ? indices : uvec3(0u), corners, scale) && known;
}

// z as it would be if depth ran from 0 to 1.
float unit_z(vec4 corner) {
    return opengl ? 0.5 * corner.z + 0.5 * corner.w : corner.z;
}

// z / w, but exact on the far plane, where a sky lies: a device's division may be off by a bit or two.
float depth_of(float z, float w) {
    return z == w ? 1.0 : z / w;
}

// Depth as `base` plus what each corner's z leaves over. A level triangle leaves nothing, so its depth is exact,
// and a distant one keeps the digits in which its corners differ.
vec3 split_depth(vec3 z, vec3 w, out float base) {
    vec2 furthest = w.x >= max(w.y, w.z) ? vec2(z.x, w.x) : w.y >= w.z ? vec2(z.y, w.y) : vec2(z.z, w.z);
    base = clamp(depth_of(furthest.x, furthest.y), -1.0, 1.0);
    return z - base * w;
}

// The perspective-correct weights of the first two corners at a pixel's centre, and z / w there.
// Seen along the pixel's ray, each weight is the area opposite its corner. That holds behind the camera too.
vec3 weights_and_depth(uint view, uint triangle, ivec2 pixel) {
    mat3x4 corners;
    load_corners(view, triangles.at[triangle], corners);
    mat4x3 v = transpose(corners);
    vec2 ray = vec2(2 * pixel + 1 - ivec2(width, height)) / vec2(width, height);
    vec3 x = v[0] - ray.x * v[3], y = v[1] - ray.y * v[3], areas = cross(x, y);

    // Coverage was decided on snapped corners, so the centre may lie just outside: move it in.
    areas = max(areas.x + areas.y + areas.z < 0.0 ? -areas : areas, 0.0);
    float total = areas.x + areas.y + areas.z, base;
    vec3 weights = total > 1e-36 ? min(areas / total, 1.0) : vec3(1.0 / 3.0);
    vec3 rest = split_depth(v[2], v[3], base);
    float w = dot(weights, v[3]), depth = w > 0.0 ? base + dot(weights, rest) / w : base;
    return vec3(weights.xy, clamp(depth, opengl ? -1.0 : 0.0, 1.0));
}
