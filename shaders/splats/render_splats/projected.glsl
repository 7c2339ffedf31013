// What the renderer's passes hand to one another.
#include "lib/core.glsl"

// A splat on the screen. At d = pixel - centre, its alpha is exp2(log_opacity - u² - v²), where
// u = axes.x * d.x + axes.y * d.y and v = axes.z * d.x. Unlike the usual conic, this form keeps its
// precision along a needle, and cannot go negative.
struct Projected {
    vec2 centre; // in pixels, with whole numbers at pixel centres
    vec3 axes;
    float log_opacity;
    vec3 color;
    float depth;
};
const float LOG_FAINTEST = -7.99435344; // log2(1 / 255)

// It is stored as whole vec4, since a gather costs by the load and not by the byte.
const uint QUADS = 3u;

vec4[QUADS] to_quads(Projected s) {
    return vec4[](vec4(s.centre, s.axes.xy), vec4(s.axes.z, s.log_opacity, 0.0, 0.0), vec4(s.color, s.depth));
}

Projected from_quads(vec4 q[QUADS]) {
    return Projected(q[0].xy, vec3(q[0].zw, q[1].x), q[1].y, q[2].rgb, q[2].w);
}

// A box is the pixels that a splat may touch: left, top, and one past the right and bottom. All zeros if none.
READS(Boxes, u16vec4, 8);

// The picture is cut into square tiles, which are sorted, and those into blocks, which are blended.
layout(constant_id = 1) const uint tile_size = 32u;
layout(constant_id = 2) const uint block_height = 8u;
const uvec2 BLOCK = uvec2(8u, block_height);

// An overlap's key has its tile in the low 16 bits. Above are the columns and the rows of that tile's blocks
// which the box touches, a bit each, so that a block passes over most splats without fetching them.
const uint TILE_MASK = 0xFFFFu, COLUMNS_SHIFT = 16u, ROWS_SHIFT = 24u;

// The first tile that a box touches, and how many it touches across and down.
uvec4 tiles_of(uvec4 box) {
    return uvec4(box.xy / tile_size, (box.zw + tile_size - 1u) / tile_size - box.xy / tile_size);
}
