// In: offsets that can be trusted. Out: in `heads`, which starts as zeros, a bit for each row that starts a segment.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Offsets, uint, 4);
UPDATES(Heads, uint, 4);

layout(push_constant) uniform Arguments {
    Offsets offsets;
    Heads heads;
    Count count;
    uint capacity;
};

void main() {
    uint segment = thread_index();
    if (segment + 1u >= live_length(count, capacity)) return;
    uint row = offsets.at[segment];
    if (row < offsets.at[segment + 1u]) atomicOr(heads.at[row / 32u], 1u << row % 32u);
}
