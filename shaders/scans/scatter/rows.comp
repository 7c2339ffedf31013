// In: indices. Out: the row that each names, and how many are `live`. An index out of range gets the spare row
// `row_capacity`, and sets `fault`.
#version 460
layout(local_size_x = 256) in;

#include "indices.glsl"
#include "lib/grid.glsl"

READS(Indices, UINT(INDEX_BITS), INDEX_BITS / 8);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Indices indices;
    Words rows;
    Words live;
    Words fault;
    Count count;
    Count row_count;
    uint capacity;
    uint indices_per_row;
    uint row_capacity;
};

void main() {
    uint i = thread_index(), n = live_length(count, capacity) * indices_per_row;
    if (i == 0u) live.at[0] = n;
    if (i >= n) return;
    uint row = row_of(Index(indices.at[i]), live_length(row_count, row_capacity));
    rows.at[i] = min(row, row_capacity);
    if (row == NOWHERE) fault.at[0] = 1u;
}
