// The arguments of a batch of products c = a @ b, and each workgroup's share of them. Include it after the
// layout(local_size...) line, with `Operand` defined as the type of a and b if they are buffers.
// The k axis is cut into `splits` parts of `chunk` each, and c is [splits, batches, m, n].
#include "lib/grid.glsl"
#include "quads.glsl"

layout(constant_id = 10) const bool aligned_n = true;
layout(constant_id = 11) const bool has_pairs = false;

READS(Pairs, uvec2, 8);

layout(push_constant) uniform Arguments {
#ifdef Operand
    Operand a;
    Operand b;
#endif
    Output c;
    Pairs pairs; // for each batch, its matrix of a and of b; None where the batch's number times a step will do
    uint a_step, b_step;
    uint m, n, k;
    uint batches, splits, chunk;
};

struct Share {
    uint row, column; // where its tile starts
    uint first, end; // its part of the k axis
    uint a, b, c; // which matrix of each
};

const uint BAND = 8u;

// False for a workgroup that has none. Tiles are numbered down the columns of a band of rows, so that those
// that run together form a block, and find each other's operands in the cache.
bool find_share(uint tile_rows, uint tile_columns, out Share share) {
    uint down = ceil_div(m, tile_rows), across = ceil_div(n, tile_columns);
    uint tile = group_index() % (down * across);
    uint top = tile / (BAND * across) * BAND, height = min(BAND, down - top), within = tile - top * across;
    share.row = (top + within % height) * tile_rows;
    share.column = within / height * tile_columns;
    share.c = group_index() / (down * across);

    uint batch = share.c % batches;
    uvec2 matrices = has_pairs ? pairs.at[batch] : batch * uvec2(a_step, b_step);
    share.a = matrices.x;
    share.b = matrices.y;
    share.first = share.c / batches * chunk;
    share.end = min(share.first + chunk, k);
    return share.c < splits * batches;
}

// Four sums, at a row and column of the tile. Those outside the matrix are dropped.
void store_sums(Share share, uint row, uint column, OutputQuad sums) {
    row += share.row;
    column += share.column;
    store_quad(c, (share.c * m + row) * n + column, row < m ? int(n - column) : 0, aligned_n, sums);
}
