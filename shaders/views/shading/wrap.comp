// In: each pixel's material (or None, for the first) and its UV in that material's own image.
// Out: where a linear, repeating lookup of the whole texture gives what the material's sampler would.
// It assumes that an image which repeats either is the whole texture or has a border that continues it.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"
#include "material.glsl"

READS(Coordinates, vec2, 8);
WRITES(Wrapped, vec2, 8);

layout(push_constant) uniform Arguments {
    Materials materials;
    MaterialIds ids;
    Coordinates uvs;
    Wrapped wrapped;
    vec2 texture_size;
    uint material_count;
    uint n;
};

void main() {
    uint i = thread_index();
    if (i >= n) return;
    Material material = materials.at[material_of(ids, i, material_count)];
    vec2 uv = uvs.at[i];
    bvec2 repeats = equal(material.wrap, vec2(REPEAT));
    vec2 folded = mix(uv, 1.0 - abs(2.0 * fract(uv / 2.0) - 1.0), equal(material.wrap, vec2(MIRROR)));
    vec2 texel = mix(folded, fract(uv), repeats) * material.size;
    // Between the outermost centres, a lookup sees nothing beyond the image's edges.
    vec2 inside = clamp(texel, vec2(0.5), material.size - 0.5);
    texel = material.nearest != 0.0 ? floor(inside) + 0.5 : mix(inside, texel, repeats);
    wrapped.at[i] = is_finite(uv.x) && is_finite(uv.y) ? (material.corner + texel) / texture_size : uv;
}
