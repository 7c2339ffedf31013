// In: x as [rows, columns] with count * per_count live rows, and its heads (segmented.glsl); or else `partials`.
// One thread walks down `chunk` rows of one column, starting from its place in `carries` unless that is None.
// Out, as `writes` says: each chunk's total, or what precedes each row, in `sums`; or the running totals in the
// results. With `heads`, assumes that chunk is a multiple of 4.
#version 460
#include "segmented.glsl"

layout(local_size_x_id = 0) in;

#include "lib/grid.glsl"

const uint TOTALS = 0u, CARRIES = 1u, INCLUSIVE = 2u, EXCLUSIVE = 3u;

READS(Partials, Segmented, 4);
WRITES(Sums, Segmented, 4);

layout(push_constant) uniform Arguments {
    ARRAYS
    Heads heads;
    Partials partials, carries;
    Sums sums;
    Count count;
    uint capacity, per_count;
    uint line_rows, columns, chunk;
    uint writes;
};

#include "arrays.glsl"

void main() {
    uint slot = thread_index(), column = slot % columns;
    if (slot / columns >= ceil_div(capacity * per_count, chunk)) return;
    uint start = slot / columns * chunk, end = min(start + chunk, live_length(count, capacity) * per_count);

    Segmented running = NO_ROWS;
    if (!IS_NONE(carries)) running = carries.at[slot];
    for (uint row = start; row < end; row += 4u) {
        Segmented batch[4];
        if (IS_NONE(partials)) {
            [[unroll]] for (uint i = 0u; i < 4u; i++) {
                batch[i].value = load(min(row + i, end - 1u) * columns + column, 0u);
            }
            uint own_heads = four_heads(heads, line_rows, row);
            [[unroll]] for (uint i = 0u; i < 4u; i++) batch[i].has_head = own_heads >> i & 1u;
        } else {
            [[unroll]] for (uint i = 0u; i < 4u; i++) batch[i] = partials.at[min(row + i, end - 1u) * columns + column];
        }
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            if (row + i < end) {
                uint at = (row + i) * columns + column;
                if (writes == CARRIES) sums.at[at] = running;
                Value before = batch[i].has_head != 0u ? NOTHING : running.value;
                running = join(running, batch[i]);
                if (writes >= INCLUSIVE) store(at, writes == EXCLUSIVE ? before : running.value);
            }
        }
    }
    if (writes == TOTALS) sums.at[slot] = running;
}
