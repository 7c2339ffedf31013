// In: a and b as the images of pack_blocks.comp. Out: c = a @ b, one 4 x 4 block from each invocation.
// There is no shared memory: whatever neighbours share, the texture cache has to find.
#version 460
layout(local_size_x_id = 0, local_size_y_id = 1) in;

layout(binding = 0) uniform sampler2D a;
layout(binding = 1) uniform sampler2D b;

#include "product.glsl"

// A block's rows are the columns of a GLSL matrix, so this is its transpose.
mat4 transposed_block(sampler2D image, uint y, uint x) {
    mat4 block;
    [[unroll]] for (uint row = 0u; row < 4u; row++) block[row] = texelFetch(image, ivec2(4u * x + row, y), 0);
    return block;
}

void main() {
    Share share;
    if (!find_share(4u * gl_WorkGroupSize.y, 4u * gl_WorkGroupSize.x, share)) return;
    share.row += 4u * gl_LocalInvocationID.y;
    share.column += 4u * gl_LocalInvocationID.x;
    if (share.row >= m || share.column >= n) return;

    uint a_line = share.a * ceil_div(m, 4u) + share.row / 4u, b_top = share.b * ceil_div(k, 4u);
    mat4 sums = mat4(0.0);
    for (uint step = share.first / 4u; step < ceil_div(share.end, 4u); step++) {
        sums += transposed_block(b, b_top + step, share.column / 4u) * transposed_block(a, a_line, step);
    }
    [[unroll]] for (uint row = 0u; row < 4u; row++) store_sums(share, row, 0u, OutputQuad(sums[row]));
}
