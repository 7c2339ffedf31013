// In: the lengths of two arrays, of which one or both live on the device.
// Out: the `least` of them, and a fault flag if the second is `longer` or `shorter` than the first.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 1) in;

WRITES(Word, uint, 4);

layout(push_constant) uniform Arguments {
    Count first, second;
    Word least, longer, shorter;
    uvec2 capacities;
};

void main() {
    uint a = live_length(first, capacities.x), b = live_length(second, capacities.y);
    least.at[0] = min(a, b);
    if (b > a) longer.at[0] = 1u;
    if (b < a) shorter.at[0] = 1u;
}
