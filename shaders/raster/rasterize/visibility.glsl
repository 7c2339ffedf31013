// What the compute variant's two drawing passes share. Include it in place of mesh.glsl.
//
// Each pixel has a 64-bit key: the inverted bits of the depth, then the triangle. The greatest key wins, which is the
// nearest triangle and the later one on a tie, in whatever order they arrive. Zero is the background.
//
// A pass takes `pairs` pairs of (view, triangle), counting on from (first_view, first_triangle). The queue lists the
// large ones, each as (rows of all earlier entries << 24 | pair), and `totals` is (rows << 24 | entries).
#extension GL_EXT_shader_atomic_int64 : require
#include "lib/core.glsl"

BUFFER(, Words, uint64_t, 8);

#define ARGUMENTS Words keys; Queue queue; Queue totals; uint first_view; uint first_triangle; uint pairs;
#include "mesh.glsl"
#include "setup.glsl"

const uint ROWS_SHIFT = 24u, PAIR_MASK = (1u << ROWS_SHIFT) - 1u;

void split_pair(uint pair, out uint view, out uint id) {
    uint views = (first_triangle + pair) / triangle_capacity;
    view = first_view + views;
    id = first_triangle + pair - views * triangle_capacity;
}

uint address_of(uint view, ivec2 pixel) {
    return (view * uint(height) + uint(pixel.y)) * uint(width) + uint(pixel.x);
}

void draw(uint address, float depth, uint id) {
    uint bits = uint(max(floatBitsToInt(depth), 0)); // rounding may have gone below zero
    atomicMax(keys.at[address], uint64_t(~bits) << 32 | uint64_t(id)); // pack64 crashes lavapipe at 16 lanes
}
