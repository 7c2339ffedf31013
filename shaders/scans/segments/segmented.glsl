// Wraps the operator of monoid.glsl in one that starts afresh at each segment's first row, its head.
// That is associative too, so a plain scan with it scans every segment.
#include "monoid.glsl"

// Of some rows: the total from their last head on, and whether they have one.
struct Segmented {
    Value value;
    uint has_head;
};

#define NO_ROWS Segmented(NOTHING, 0u)

Segmented join(Segmented earlier, Segmented later) {
    Value both = merge(earlier.value, later.value);
    return Segmented(later.has_head != 0u ? later.value : both, earlier.has_head | later.has_head);
}

READS(Heads, uint, 4);

// These give a bit for each of four rows from `first` on. Here, where every line_rows-th row is a head.
uint regular_heads(uint line_rows, uint first) {
    uint past = first % line_rows, ahead = past == 0u ? 0u : line_rows - past;
    uint pattern = line_rows == 1u ? 15u : 1u | 1u << min(line_rows, 4u);
    return pattern << min(ahead, 4u) & 15u;
}

// From what heads.comp has marked. Assumes that `first` is a multiple of 4.
uint marked_heads(Heads heads, uint first) {
    return heads.at[first / 32u] >> first % 32u & 15u;
}

uint four_heads(Heads heads, uint line_rows, uint first) {
    return IS_NONE(heads) ? regular_heads(line_rows, first) : marked_heads(heads, first);
}
