// In: the queue of large and clipped triangles. Out: their keys.
// The unit of work is one row of one triangle, so two triangles that fill the screen keep the whole device busy.
// Each thread works out the exact span of one row; then teams of neighbouring threads fill their spans together,
// which keeps their atomics side by side in memory. Assumes whole subgroups, and whole teams in a subgroup.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint team = 8u;

#include "lib/subgroup.glsl"

READS(Queue, uint64_t, 8);
#include "visibility.glsl"

struct Span {
    uint address, pixels, id;
    float depth, step;
};

const float BEYOND = 32768.0; // more columns than any image has

// floor(value / divisor), exact as far as BEYOND: a float's guess is off by at most one.
int floor_divide(int64_t value, int divisor) {
    if (divisor == 0) return int(value < 0l ? -BEYOND : BEYOND);
    int guess = int(floor(clamp(float(value) / float(divisor), -BEYOND, BEYOND)));
    int64_t left = value - int64_t(guess) * int64_t(divisor);
    return guess + int(left >= int64_t(divisor)) - int(left < 0l);
}

// The last entry that starts at or before a row.
uint64_t find_entry(uint64_t row, uint entries) {
    uint low = 0u;
    for (uint left = entries; left > 1u; left -= left / 2u) {
        if (queue.at[low + left / 2u] >> ROWS_SHIFT <= row) low += left / 2u;
    }
    return queue.at[low];
}

// Narrows the columns to those between the near and far planes. Column 0 has `depth`.
ivec2 clip_depth(ivec2 columns, float depth, float step) {
    if (abs(step) < 1e-30) return depth >= 0.0 && depth <= 1.0 ? columns : ivec2(0, -1);
    vec2 ends = clamp((vec2(0.0, 1.0) - depth) / step, -BEYOND, BEYOND);
    return ivec2(max(columns.x, int(ceil(min(ends.x, ends.y)))), min(columns.y, int(floor(max(ends.x, ends.y)))));
}

Span span_of(uint64_t row, uint entries) {
    uint64_t entry = find_entry(row, entries);
    uint view, id;
    split_pair(min(uint(entry) & PAIR_MASK, pairs - 1u), view, id);
    Triangle t;
    Edge edges[3];
    Plane plane;
    load_triangle(view, id, t);
    bool solid = t.plain ? set_up_plain(t, edges, plane) : set_up_clipped(t, edges, plane);

    int y = t.first.y + int(row - (entry >> ROWS_SHIFT));
    ivec2 start = centre_of(ivec2(0, y)), columns = ivec2(t.first.x, t.last.x);
    [[unroll]] for (int i = 0; i < 3; i++) {
        int reach = floor_divide(value_at(edges[i], start) >> 8, abs(edges[i].normal.x));
        if (edges[i].normal.x > 0) columns.x = max(columns.x, -reach);
        else columns.y = min(columns.y, reach);
    }
    if (!t.plain) columns = clip_depth(columns, depth_at(plane, start), plane.slope.x * float(SUBPIXELS));

    vec2 ends = vec2(depth_at(plane, centre_of(ivec2(columns.x, y))), depth_at(plane, centre_of(ivec2(columns.y, y))));
    ends = clamp(ends, plane.bounds.x, plane.bounds.y);
    int pixels = solid ? max(columns.y - columns.x + 1, 0) : 0;
    float step = (ends.y - ends.x) / float(max(pixels - 1, 1));
    return Span(address_of(view, ivec2(columns.x, y)), uint(pixels), id, ends.x, step);
}

void main() {
    uint64_t rows = totals.at[0] >> ROWS_SHIFT;
    uint entries = uint(totals.at[0]) & PAIR_MASK;
    uint lane = gl_SubgroupInvocationID, member = lane % team, leader = lane - member;
    uint subgroup = gl_WorkGroupID.x * SUBGROUPS + gl_SubgroupID;
    uint teams = gl_NumWorkGroups.x * gl_WorkGroupSize.x / team;

    // With few rows, a team takes fewer than it has members, so that no team stays idle.
    uint batch = min(ceil_div(uint(min(rows, 1ul << 31)), teams), team);
    for (uint64_t first = subgroup * (SUBGROUP_SIZE / team) * batch; first < rows; first += teams * batch) {
        uint64_t row = first + lane / team * batch + member;
        Span own = Span(0u, 0u, 0u, 0.0, 0.0);
        if (member < batch && row < rows) own = span_of(row, entries);
        for (uint source = leader; source < leader + batch; source++) {
            Span span = Span(subgroup_shuffle(own.address, source), subgroup_shuffle(own.pixels, source),
                             subgroup_shuffle(own.id, source), subgroup_shuffle(own.depth, source),
                             subgroup_shuffle(own.step, source));
            for (uint x = member; x < span.pixels; x += team) {
                draw(span.address + x, span.depth + float(x) * span.step, span.id);
            }
        }
    }
}
