// In: rows of x, each row_words WORDs long, and indices. Out: the rows that they name. One thread moves one word.
// An index out of range gives a row of zeros and sets `fault`.
// With SPACED, the rows start at the word `first` and lie `pitch` apart, which wraps if it is negative.
// With OUTER, x is many such tables, and the same rows are taken from each. `index_count` is then that of the tables.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint row_words = 1u;
layout(constant_id = 2) const bool signed_indices = false;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Rows, UINT(WORD_BITS), WORD_BITS / 8);
READS(Indices, INDEX, INDEX_BITS / 8);
WRITES(Result, UINT(WORD_BITS), WORD_BITS / 8);
WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    Rows x;
    Indices indices;
    Result result;
    Fault fault;
    Count count;
    Count index_count;
    uint capacity;
    uint index_capacity;
    uint indices_per_row;
#ifdef SPACED
    uint first, pitch;
#endif
#ifdef OUTER
    uint indices_per_table;
#endif
};

void main() {
    uint word = thread_index(), slot = word / row_words;
    if (slot >= live_length(index_count, index_capacity) * indices_per_row) return;
#ifdef OUTER
    uint table = slot / indices_per_table;
    slot -= table * indices_per_table;
#endif

    uint rows = live_length(count, capacity);
    int64_t index = int64_t(indices.at[slot]);
    if (signed_indices && index < 0l) index += int64_t(rows);
    if (uint64_t(index) < uint64_t(rows)) {
#ifdef OUTER
        index += int64_t(table * rows);
#endif
#ifdef SPACED
        result.at[word] = x.at[first + uint(index) * pitch + word % row_words];
#else
        result.at[word] = x.at[uint(index) * row_words + word % row_words];
#endif
    } else {
        result.at[word] = UINT(WORD_BITS)(0);
        fault.at[0] = 1u;
    }
}
