// A triangle as a smooth function of its corners, for the passes that come after rasterize. Nothing is divided by a
// corner's w, so it all holds for one behind the camera. Define ARGUMENTS first, as the pass's own push constants.
#include "lib/core.glsl"

READS(Ids, int, 4);
READS(Weights, vec2, 8);

#define PICTURE uint width; uint height; uint views;
#include "corners.glsl"

struct Triangle {
    uvec3 vertices;
    mat3x4 corners; // times `scale`
    float scale;
};

// False, with vertex 0 for every corner, if the triangle or one of its vertices is out of range.
bool load_vertices(uint id, out uvec3 vertices) {
    bool listed = id < live_length(triangle_count, triangle_capacity);
    vertices = triangles.at[listed ? id : 0u];
    bool known = listed && in_range(vertices);
    if (!known) vertices = uvec3(0u);
    return known;
}

// Also false if a coordinate is not finite.
bool load_triangle(uint view, uint id, out Triangle t) {
    bool known = load_vertices(id, t.vertices);
    return load_scaled(view, t.vertices, t.corners, t.scale) && known;
}

// A pixel's centre, from -1 to 1.
vec2 ray_of(uvec2 pixel) {
    return (vec2(2u * pixel + 1u) - vec2(width, height)) / vec2(width, height);
}

// The point of a triangle that a pixel sees.
struct Hit {
    vec2 ray;
    vec3 weights;
    vec4 point; // in clip space
    mat2x4 sides; // from the third corner to the others
    mat2 slopes; // the first two weights, by how far the point moves across the ray
};

// False if the triangle is degenerate: seen along the ray, it is thinner than the rounding of its corners.
bool find_hit(Triangle t, uvec2 pixel, vec2 weights, out Hit hit) {
    hit.ray = ray_of(pixel);
    hit.weights = vec3(weights, 1.0 - weights.x - weights.y);
    hit.sides = mat2x4(t.corners[0] - t.corners[2], t.corners[1] - t.corners[2]);
    hit.point = t.corners[2] + hit.sides * weights;
    vec2 a = hit.sides[0].xy - hit.ray * hit.sides[0].w, b = hit.sides[1].xy - hit.ray * hit.sides[1].w;
    float area = a.x * b.y - a.y * b.x;
    hit.slopes = mat2(b.y, -a.y, -b.x, a.x) / area;
    vec3 reach = max(abs(t.corners[0].xyw), max(abs(t.corners[1].xyw), abs(t.corners[2].xyw)));
    float rounding = max(reach.x, max(reach.y, reach.z)) * dot(abs(a) + abs(b), vec2(1.0 / float(1 << 22)));
    return abs(area) > max(rounding, 1e-30) && hit.point.w > 0.0;
}

// The gradient of a clip-space point, given that of its offset from the ray: xy - ray * w.
vec4 from_offset(Hit hit, vec2 d_offset) {
    return vec4(d_offset, 0.0, -dot(d_offset, hit.ray));
}

// The point stays on the ray, so the weights change just enough to undo a corner's move. This is the gradient of
// each corner, over its weight.
vec4 from_weights(Hit hit, vec2 d_weights) {
    return from_offset(hit, -(d_weights * hit.slopes));
}
