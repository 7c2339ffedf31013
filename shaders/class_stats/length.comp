// In: the three columns' lengths, some on the device. Out: the `count` of rows, and a `fault` if they differ.
#version 460
layout(local_size_x = 1) in;

#include "lib/core.glsl"

WRITES(Word, uint, 4);

layout(push_constant) uniform Arguments {
    Count classes, source, target;
    Word count, fault;
    uvec3 capacities;
};

void main() {
    uint n = live_length(classes, capacities.x);
    uint s = live_length(source, capacities.y), t = live_length(target, capacities.z);
    count.at[0] = min(n, min(s, t));
    if (n != s || n != t) fault.at[0] = 1u;
}
