// In: x as [rows, columns]; offsets that can be trusted; and in `partials` a tree over x, one level after another.
// Each row of a level is the total of FAN rows of the level below, up to one with no more than 2 * FAN rows.
// Out: the total of each column of each segment, and the number of segments.
// One thread makes one total. It climbs the tree from the segment's start and comes down to its end, so however long
// the segment is, it reads under FAN rows of a level each way. With by_runs, assumes one column.
#version 460
#include "monoid.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool by_runs = false;

#include "lib/grid.glsl"

READS(Partials, Value, 4);
READS(Offsets, uint, 4);
WRITES(Word, uint, 4);

layout(push_constant) uniform Arguments {
    ARRAYS
    Partials partials;
    Offsets offsets;
    Word segment_count;
    Count count;
    uint capacity;
    uint rows, columns;
};

#include "fold.glsl"

const uint FAN_BITS = 5u, FAN = 1u << FAN_BITS;

// The first row of a level that starts at or after a row of x, and the first that does not end by then.
uint rounded_up(uint row, uint level) { return row + (1u << FAN_BITS * level) - 1u >> FAN_BITS * level; }
uint rounded_down(uint row, uint level) { return row >> FAN_BITS * level; }

void main() {
    uint slot = thread_index(), segments = live_length(count, capacity) - 1u;
    if (slot == 0u) segment_count.at[0] = segments;
    if (slot >= segments * columns) return;
    uint start = offsets.at[slot / columns], end = offsets.at[slot / columns + 1u];

    uint top = 0u;
    while (rounded_down(end, top) > rounded_up(start, top) + 2u * FAN) top++;

    Value total = NOTHING;
    for (uint piece = 0u; piece <= 2u * top; piece++) {
        uint level = min(piece, 2u * top - piece), origin = slot % columns;
        for (uint below = 1u; below < level; below++) origin += rounded_up(rows, below) * columns;
        uint first = piece <= top ? rounded_up(start, level) : rounded_down(end, level + 1u) * FAN;
        uint stop = piece >= top ? rounded_down(end, level) : rounded_up(start, level + 1u) * FAN;
        if (by_runs && level == 0u) total = merge(total, fold_runs(0u, first, stop, first / 4u, 1u));
        else total = merge(total, fold_rows(!by_runs && level == 0u, origin, first, stop, 1u));
    }
    store(slot, total);
}
