// In: rows of x, each row_words WORDs long, and indices. Out: the rows that they name. A thread moves `items` words.
// An index out of range gives a row of zeros and sets `fault`.
// With SPACED, the rows start at the word `first` and lie `pitch` apart, which wraps if it is negative.
// With OUTER, x is many such tables, and the same rows are taken from each. `index_count` is then that of the tables.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint row_words = 1u;
layout(constant_id = 2) const bool signed_indices = false;
layout(constant_id = 3) const uint items = 1u; // at most 32

#include "lib/core.glsl"
#include "lib/grid.glsl"

#if WORD_BITS == 64
#define Word uint64_t
#else
#define Word uint
#endif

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

// Each step is taken for all of a thread's words before the next, so that their loads overlap.
void main() {
    uint words = live_length(index_count, index_capacity) * indices_per_row * row_words;
    uint start = group_index() * items * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
    uint rows = live_length(count, capacity);
    if (start >= words) return;
#ifndef SPACED
    uint first = 0u, pitch = row_words;
#endif

    uint sources[items], bad = 0u; // a bit for each
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint word = min(start + i * gl_WorkGroupSize.x, words - 1u), slot = word / row_words, table = 0u;
#ifdef OUTER
        table = slot / indices_per_table;
        slot -= table * indices_per_table;
#endif
        int64_t index = int64_t(indices.at[slot]);
        index += signed_indices && index < 0l ? int64_t(rows) : 0l;
        bad |= uint(uint64_t(index) >= uint64_t(rows)) << i;
        sources[i] = first + (table * rows + uint(index)) * pitch + word % row_words;
    }
    Word loaded[items];
    [[unroll]] for (uint i = 0u; i < items; i++) loaded[i] = (bad >> i & 1u) == 0u ? Word(x.at[sources[i]]) : Word(0);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint word = start + i * gl_WorkGroupSize.x;
        if (word < words) result.at[word] = UINT(WORD_BITS)(loaded[i]);
    }
    if (bad != 0u) fault.at[0] = 1u;
}
