// In: each pixel's triangle, and its material, texel and vertex colour, any of which may be None.
// Out: the texel, or else the vertex colour, or else the material's colour. It is sRGB, and 0 on the background.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"
#include "material.glsl"

READS(Ids, int, 4);
READS(Colors, vec3, 4);
WRITES(Result, vec3, 4);

layout(push_constant) uniform Arguments {
    Ids triangle;
    Materials materials;
    MaterialIds ids;
    Colors texels;
    Colors colors;
    Result result;
    uint multiply; // 1 if the vertex colours are instead linear factors on the texel or the material's colour
    uint material_count;
    uint n;
};

vec3 to_linear(vec3 srgb) {
    return mix(pow((srgb + 0.055) / 1.055, vec3(2.4)), srgb / 12.92, lessThanEqual(srgb, vec3(0.04045)));
}

vec3 to_srgb(vec3 linear) {
    return mix(1.055 * pow(linear, vec3(1.0 / 2.4)) - 0.055, linear * 12.92, lessThanEqual(linear, vec3(0.0031308)));
}

void main() {
    uint i = thread_index();
    if (i >= n) return;
    vec3 color = IS_NONE(texels) ? materials.at[material_of(ids, i, material_count)].color : texels.at[i];
    if (!IS_NONE(colors) && multiply != 0u) {
        color = to_srgb(to_linear(color) * colors.at[i]);
    } else if (!IS_NONE(colors) && IS_NONE(texels)) {
        color = colors.at[i];
    }
    result.at[i] = triangle.at[i] < 0 ? vec3(0.0) : color;
}
