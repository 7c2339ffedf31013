// In: indices, and values as [outer, indices, row_words]. Out: those rows of x, which is [outer, capacity, row_words].
// The rows of x start at the word `first` and lie `pitch` apart, which wraps if it is negative.
// It takes up to three dispatches, by `step`. If any index is out of range, `fault` is set and nothing is written.
// Of equal indices the last wins, as in NumPy. That takes `owners`, a word for each row, which need not be cleared.
#version 460
layout(local_size_x = 256) in;
layout(constant_id = 0) const uint step = 0u;
layout(constant_id = 1) const bool signed_indices = false;

#include "lib/core.glsl"
#include "lib/grid.glsl"

const uint CHECK = 0u, CLAIM = 1u, WRITE = 2u;

WRITES(Rows, UINT(WORD_BITS), WORD_BITS / 8);
READS(Values, UINT(WORD_BITS), WORD_BITS / 8);
READS(Indices, INDEX, INDEX_BITS / 8);
UPDATES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Rows x;
    Values values;
    Indices indices;
    Words owners;  // None if equal indices have equal values
    Words refused; // starts as 0
    Words fault;
    Count count;       // of the rows that the indices name
    Count value_count; // of the first axis of the values
    uint capacity, value_capacity, words_per_value_row;
    uint index_capacity, row_words, first, pitch;
};

void main() {
    uint word = thread_index(), words = live_length(value_count, value_capacity) * words_per_value_row;
    if (word >= (step == WRITE ? words : min(words / row_words, index_capacity))) return;
    uint slot = step == WRITE ? word / row_words % index_capacity : word;

    uint rows = live_length(count, capacity);
    int64_t index = int64_t(indices.at[slot]);
    if (signed_indices && index < 0l) index += int64_t(rows);
    if (uint64_t(index) >= uint64_t(rows)) {
        if (step == CHECK) refused.at[0] = fault.at[0] = 1u;
    } else if (step == CHECK) {
        if (!IS_NONE(owners)) owners.at[uint(index)] = 0u;
    } else if (step == CLAIM) {
        atomicMax(owners.at[uint(index)], slot);
    } else if (refused.at[0] == 0u && (IS_NONE(owners) || owners.at[uint(index)] == slot)) {
        uint outer = word / row_words / index_capacity;
        x.at[first + (outer * capacity + uint(index)) * pitch + word % row_words] = values.at[word];
    }
}
