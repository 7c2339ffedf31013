// In: the ranks that accumulate.comp left in the cells of a minimum or a maximum. Out, in their place: the numbers.
#version 460
layout(local_size_x = 256) in;

#include "cell.glsl"
#include "lib/grid.glsl"

BUFFER(restrict, Cells, Cell, KEY_BITS / 8);

layout(push_constant) uniform Arguments {
    Cells result;
    uint cells;
};

void main() {
    uint i = thread_index();
    if (i < cells) result.at[i] = from_cell(result.at[i]);
}
