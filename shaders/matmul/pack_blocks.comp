// In: matrices, [matrices, rows, columns]. Out: an RGBA `image` in FORMAT, in which texels 4x to 4x + 3 of line y are
// the four rows of the 4 x 4 block (y, x). Blocks are padded with zeros, and each matrix lies below the one before.
#version 460
layout(local_size_x = 16, local_size_y = 8) in;

#include "quads.glsl"

layout(binding = 0, FORMAT) uniform writeonly image2D image;

layout(push_constant) uniform Arguments {
    Input source;
    uint rows, columns;
};

void main() {
    uvec2 texel = gl_GlobalInvocationID.xy;
    if (any(greaterThanEqual(texel, uvec2(imageSize(image))))) return;
    uint lines = ceil_div(rows, 4u), matrix = texel.y / lines;
    uint row = texel.y % lines * 4u + texel.x % 4u, column = texel.x / 4u * 4u;
    int left = row < rows ? int(columns - column) : 0;
    imageStore(image, ivec2(texel), vec4(load_quad(source, (matrix * rows + row) * columns + column, left, false)));
}
