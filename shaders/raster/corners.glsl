// The arguments of every pass that reads a mesh, and loading a triangle's corners. Before including it, define
// ARGUMENTS as the pass's own push constants, and PICTURE as those that describe the picture.
#include "lib/core.glsl"

READS(Positions, vec4, 16);
READS(Triangles, uvec3, 4);

layout(push_constant, scalar) uniform Arguments {
    Positions positions; // [views, vertex_capacity], in clip space
    Triangles triangles;
    Count vertex_count;
    Count triangle_count;
    ARGUMENTS
    uint vertex_capacity;
    uint triangle_capacity;
    PICTURE
};

// The largest magnitude, as bits: those of infinity and NaN are above all others.
uint magnitude_bits(vec4 v) {
    uvec4 bits = floatBitsToUint(v) & 0x7fffffffu;
    return max(max(bits.x, bits.y), max(bits.z, bits.w));
}

const uint INFINITY_BITS = 0x7f800000u;

bool in_range(uvec3 vertices) {
    return all(lessThan(vertices, uvec3(live_length(vertex_count, vertex_capacity))));
}

// Loads three corners that are in range, one to a column, times `scale`. False if a coordinate is not finite.
// A common power of two changes nothing in the picture, and keeps products of coordinates from overflowing.
bool load_scaled(uint view, uvec3 vertices, out mat3x4 corners, out float scale) {
    uvec3 at = view * vertex_capacity + vertices;
    corners = mat3x4(positions.at[at.x], positions.at[at.y], positions.at[at.z]);
    uint largest = max(magnitude_bits(corners[0]), max(magnitude_bits(corners[1]), magnitude_bits(corners[2])));
    scale = uintBitsToFloat(uint(max(254 - int(largest >> 23), 1)) << 23);
    corners *= scale;
    return largest < INFINITY_BITS;
}
