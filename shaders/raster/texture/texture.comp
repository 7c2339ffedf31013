// In: images with `parts` Vectors to a texel, and coordinates. Out: the filtered texels; zero where a coordinate is not
// finite. It filters in float32 itself, since a sampler has four channels at most and weights of eight bits.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint parts = 1u;
layout(constant_id = 2) const bool linear = true;
layout(constant_id = 3) const bool repeat = true;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Texels, VECTOR, VECTOR_BYTES);
READS(Coordinates, vec2, 8);
WRITES(Result, VECTOR, VECTOR_BYTES);

layout(push_constant) uniform Arguments {
    Texels image;
    Coordinates uv;
    Result result;
    int width;
    int height;
    uint points_per_batch; // how many coordinates share one image
    uint n;
};

// The texel may be one step outside the image.
VECTOR fetch(uint slot, ivec2 texel) {
    ivec2 last = ivec2(width, height) - 1;
    if (repeat && linear) texel = mix(mix(texel, last, lessThan(texel, ivec2(0))), ivec2(0), greaterThan(texel, last));
    uvec2 at = clamp(texel, ivec2(0), last);
    uint batch = slot / parts / points_per_batch;
    return image.at[((batch * uint(height) + at.y) * uint(width) + at.x) * parts + slot % parts];
}

// Exact where the ends are equal, unlike mix().
VECTOR between(VECTOR a, VECTOR b, float t) {
    precise VECTOR difference = b - a;
    return a + t * difference;
}

void main() {
    uint slot = thread_index();
    if (slot >= n) return;
    vec2 point = uv.at[slot / parts];
    if (any(isnan(point)) || any(isinf(point))) {
        result.at[slot] = VECTOR(0.0);
        return;
    }
    precise vec2 position = (repeat ? point - floor(point) : clamp(point, 0.0, 1.0)) * vec2(width, height);
    if (linear) {
        ivec2 texel = ivec2(floor(position - 0.5));
        vec2 t = position - 0.5 - vec2(texel);
        VECTOR upper = between(fetch(slot, texel), fetch(slot, texel + ivec2(1, 0)), t.x);
        VECTOR lower = between(fetch(slot, texel + ivec2(0, 1)), fetch(slot, texel + 1), t.x);
        result.at[slot] = between(upper, lower, t.y);
    } else {
        result.at[slot] = fetch(slot, ivec2(position));
    }
}
