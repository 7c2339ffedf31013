// In: x, and the `starts` of its `runs`. Out: each run's first element in `values`, and its length in `counts`.
// Only the device knows how many runs there are, so a grid of any size strides over them.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"

READS(Elements, UINT(BITS), BITS / 8);
READS(Starts, uint, 4);
WRITES(Values, UINT(BITS), BITS / 8);
WRITES(Counts, uint, 4);

layout(push_constant) uniform Arguments {
    Elements x;
    Starts starts;
    Values values;
    Counts counts;
    Count runs;
    Count count;
    uint capacity;
};

void main() {
    uint n = live_length(count, capacity), found = live_length(runs, capacity);
    for (uint run = gl_GlobalInvocationID.x; run < found; run += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        uint start = starts.at[run], next = starts.at[min(run + 1u, found - 1u)];
        values.at[run] = x.at[start];
        counts.at[run] = (run + 1u < found ? next : n) - start;
    }
}
