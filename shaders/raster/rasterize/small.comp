// In: a mesh. One thread takes one triangle of one view. Out: the keys of those whose bounding box has at most `small`
// pixels, and the others in the queue, which has room for all. Assumes that keys and totals start as zero.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const int small = 64;

#include "lib/core.glsl"
#include "lib/grid.glsl"

BUFFER(, Queue, uint64_t, 8);
#include "visibility.glsl"

// Within 2,048 pixels of a triangle's corners, its edges' values fit 32 bits once the subpixels are shifted out.
bool is_small(Triangle t) {
    ivec2 box = t.last - t.first + 1, reach = max(abs(t.snapped[1] - t.snapped[0]), abs(t.snapped[2] - t.snapped[0]));
    return t.plain && box.x * box.y <= small && max(reach.x, reach.y) < 512 * SUBPIXELS;
}

void draw_small(Triangle t, uint view, uint id) {
    Edge edges[3];
    Plane plane;
    if (!set_up_plain(t, edges, plane)) return;
    ivec2 start = centre_of(t.first), box = t.last - t.first + 1;
    ivec3 values, across, next_row;
    [[unroll]] for (int i = 0; i < 3; i++) {
        values[i] = int(value_at(edges[i], start) >> 8);
        across[i] = edges[i].normal.x;
        next_row[i] = edges[i].normal.y - box.x * across[i];
    }
    // One loop, not two, so that neighbouring threads with wide and tall boxes do not wait for each other twice.
    uint address = address_of(view, t.first);
    for (ivec2 at = ivec2(0); at.y < box.y;) {
        if ((values.x | values.y | values.z) >= 0) {
            float depth = clamp(depth_at(plane, start + at * SUBPIXELS), plane.bounds.x, plane.bounds.y);
            draw(address + uint(at.y * width + at.x), depth, id);
        }
        values += across;
        if (++at.x == box.x) {
            at = ivec2(0, at.y + 1);
            values += next_row;
        }
    }
}

// One atomic hands out both the slots and the rows, so the queue is in order of rows without a scan.
void enqueue(uint pair, uint rows) {
    uint64_t own = uint64_t(rows) << ROWS_SHIFT | uint64_t(rows > 0u), all = subgroup_add(own), before = 0ul;
    if (subgroupElect()) before = atomicAdd(totals.at[0], all);
    before = subgroup_first(before) + subgroup_exclusive_add(own);
    uint slot = uint(before) & PAIR_MASK;
    if (rows > 0u) queue.at[slot] = before - slot + pair; // masking 64 bits crashes lavapipe at 16 lanes
}

void main() {
    uint pair = thread_index(), view, id;
    split_pair(min(pair, pairs - 1u), view, id);
    Triangle t;
    bool visible = load_triangle(view, id, t) && pair < pairs && id < live_length(triangle_count, triangle_capacity);
    bool large = visible && !is_small(t);
    if (subgroupAny(large)) enqueue(pair, large ? uint(t.last.y - t.first.y + 1) : 0u);
    if (visible && !large) draw_small(t, view, id);
}
