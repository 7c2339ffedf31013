// In: x, or else `partials`, as [lines, line_rows, columns], of which count * per_count rows are live.
// Out: a slot for each `chunk` rows of each column of each line, with their total; in `totals`, or else in the results.
// A team takes `width` neighbouring slots, with `depth` threads sharing each, so that neighbours read neighbours.
// Assumes that a team fits in a workgroup; and with by_runs, that x is read and has one column.
#version 460
#include "monoid.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool by_runs = false;

#include "lib/grid.glsl"

READS(Partials, Value, 4);
WRITES(Totals, Value, 4);

layout(push_constant) uniform Arguments {
    ARRAYS
    Partials partials;
    Totals totals;
    Count count;
    uint capacity, per_count;
    uint line_rows, columns, chunk, slots;
    uint width, depth;
    uint source_start, totals_start;
};

#include "fold.glsl"

shared Value shares[gl_WorkGroupSize.x];

// Sharers take turns if the operator commutes. Otherwise each has a stretch, in their order.
Value own_share(uint slot, uint sharer) {
    uint chunks = max(ceil_div(line_rows, chunk), 1u), piece = slot / columns;
    uint line_start = piece / chunks * line_rows, live = live_length(count, capacity) * per_count;
    uint start = piece % chunks * chunk, end = min(min(start + chunk, line_rows), max(live, line_start) - line_start);
    if (!IN_ANY_ORDER) {
        uint stretch = ceil_div(min(chunk, line_rows), depth);
        start += sharer * stretch;
        end = min(end, start + stretch);
    }
    uint turn = IN_ANY_ORDER ? sharer : 0u, step = IN_ANY_ORDER ? depth : 1u;
    uint origin = source_start + line_start * columns + slot % columns;
    if (by_runs) return fold_runs(origin, origin + start, origin + end, (origin + start) / 4u + turn, step);
    return fold_rows(IS_NONE(partials), origin, start + turn, end, step);
}

void main() {
    uint thread = gl_LocalInvocationID.x, teams = gl_WorkGroupSize.x / (width * depth);
    uint team = thread / width / depth, sharer = thread / width % depth;
    uint slot = (group_index() * teams + team) * width + thread % width;
    bool works = team < teams && slot < slots;

    Value total = NOTHING;
    if (works) total = own_share(slot, sharer);
    for (uint step = 1u; step < depth; step *= 2u) {
        uint place = sharer & 2u * step - 1u;
        if (place == step) shares[thread] = total;
        barrier();
        if (works && place == 0u && sharer + step < depth) total = merge(total, shares[thread + step * width]);
    }
    if (!works || sharer != 0u) return;
    if (IS_NONE(totals)) store(slot, total);
    else totals.at[totals_start + slot] = total;
}
