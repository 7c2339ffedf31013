// In: x, as [matrices, rows, columns]. Out: [matrices, columns, rows]. One workgroup turns a tile in shared memory,
// so that both its reads and its writes are of neighbouring elements. Assumes that local_size divides the tile.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint tile_rows = 32u;
layout(constant_id = 2) const uint tile_columns = 32u;

#include "lib/core.glsl"
#include "lib/grid.glsl"

#if BITS == 64
#define Word uint64_t
#else
#define Word uint
#endif

READS(Source, UINT(BITS), BITS / 8);
WRITES(Result, UINT(BITS), BITS / 8);

layout(push_constant) uniform Arguments {
    Source x;
    Result result;
    uint matrices, rows, columns;
};

const uint PITCH = tile_columns + 1u; // puts a column's elements in different banks
const uint ITEMS = tile_rows * tile_columns / gl_WorkGroupSize.x;
shared Word turned[tile_rows * PITCH];

void main() {
    uint across = ceil_div(columns, tile_columns), down = ceil_div(rows, tile_rows);
    uint matrix = group_index() / (across * down);
    if (matrix >= matrices) return;
    uint top = group_index() / across % down * tile_rows, left = group_index() % across * tile_columns;
    uint first = matrix * rows * columns;

    // Past an edge, the last element is read again. With no branch, all of a thread's loads are in flight together.
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint at = item * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
        uint row = at / tile_columns, column = at % tile_columns;
        uint from = min(top + row, rows - 1u) * columns + min(left + column, columns - 1u);
        turned[row * PITCH + column] = Word(x.at[first + from]);
    }
    barrier();
    [[unroll]] for (uint item = 0u; item < ITEMS; item++) {
        uint at = item * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
        uint column = at / tile_rows, row = at % tile_rows;
        if (top + row < rows && left + column < columns) {
            result.at[first + (left + column) * rows + top + row] = UINT(BITS)(turned[row * PITCH + column]);
        }
    }
}
