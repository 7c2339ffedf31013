// In: offsets of any integer type. Out: in `heads`, which starts as zeros, a bit for each row that starts a segment.
// If they do not rise from 0 to the number of rows, `fault` is set, and the bits mean nothing.
#version 460
layout(local_size_x = 256) in;

#include "lib/grid.glsl"
#include "offsets.glsl"

UPDATES(Heads, uint, 4);
WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    Offsets offsets;
    Heads heads;
    Fault fault;
    Count count;
    Count row_count;
    uint capacity;
    uint row_capacity;
};

const uint ITEMS = 4u; // segments for a thread, whose bits mostly go to one word together

void main() {
    uint first = thread_index() * ITEMS, n = live_length(count, capacity), rows = live_length(row_count, row_capacity);
    if (first == 0u && n == 0u) fault.at[0] = 1u;
    if (first >= n) return;
    uint starts[ITEMS], ends[ITEMS], bits = 0u;
    bool good = true;
    [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
        good = read_segment(offsets, min(first + i, n - 1u), n, rows, starts[i], ends[i]) && good;
    }
    if (!good) {
        fault.at[0] = 1u;
        return;
    }
    [[unroll]] for (uint i = 0u; i < ITEMS; i++) {
        bits |= uint(starts[i] < ends[i]) << starts[i] % 32u;
        if (bits != 0u && (i == ITEMS - 1u || ends[i] / 32u != starts[i] / 32u)) {
            atomicOr(heads.at[starts[i] / 32u], bits);
            bits = 0u;
        }
    }
}
