// In: the sorted a, and v. Out: for each of v, how many of a are below it; or, if `right`, not above it.
// One thread makes one binary search. The result is at most a's length, even if a is not sorted.
#version 460
layout(local_size_x_id = 0) in;

#include "keys.glsl"
#include "lib/grid.glsl"

WRITES(Result, uint, 4);

layout(push_constant) uniform Arguments {
    Sorted a;
    Sought v;
    Result result;
    Count count;
    Count v_count;
    uint capacity;
    uint v_capacity;
    uint v_per_row;
    bool right;
};

void main() {
    uint i = thread_index();
    if (i >= live_length(v_count, v_capacity) * v_per_row) return;

    Key key = key_in_v(i);
    uint low = 0u, high = live_length(count, capacity);
    while (low < high) {
        uint middle = low + (high - low) / 2u;
        Key found = key_in_a(middle);
        if (found < key || (right && found == key)) low = middle + 1u;
        else high = middle;
    }
    result.at[i] = low;
}
