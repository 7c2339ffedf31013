// In: the lengths of two arrays, of which one or both live on the device, and the least length `so_far`.
// Out: the `least` of all three, and a fault flag if the second is `longer` or `shorter` than the first.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 1) in;

WRITES(Word, uint, 4);

layout(push_constant) uniform Arguments {
    Count first, second, so_far;
    Word least, longer, shorter;
    uvec3 capacities;
};

void main() {
    uint a = live_length(first, capacities.x), b = live_length(second, capacities.y);
    least.at[0] = min(min(a, b), live_length(so_far, capacities.z));
    if (b > a) longer.at[0] = 1u;
    if (b < a) shorter.at[0] = 1u;
}
