// A row of the table of materials that shading.py makes.
struct Material {
    vec3 color; // sRGB
    float nearest; // 1 for the nearest texel, 0 to blend four
    vec2 corner; // of its image in the texture, in texels
    vec2 size; // likewise
    vec2 wrap; // along u and v
};

const float REPEAT = 0.0, CLAMP = 1.0, MIRROR = 2.0;

READS(Materials, Material, 4);
READS(MaterialIds, float, 4); // floats, since they come through `interpolate`

uint material_of(MaterialIds ids, uint pixel, uint materials) {
    return IS_NONE(ids) ? 0u : min(uint(ids.at[pixel]), materials - 1u);
}
