// In: keys. Out: `varying_bits`, a 64-bit word that starts as 0 and gets the bits in which any two keys differ.
#version 460
#include "lib/order.glsl"

layout(local_size_x = 256) in;

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
UPDATES(Halves, uint, 4);

layout(push_constant) uniform Arguments {
    Quads keys;
    Halves varying_bits;
    Count count;
    uint capacity;
};

void main() {
    uint n = live_length(count, capacity);
    Key first = ordered(Key(keys.at[0].x)), differing = Key(0);
    for (uint quad = gl_GlobalInvocationID.x; 4u * quad < n; quad += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        UVEC4(KEY_BITS) loaded = keys.at[quad];
        [[unroll]] for (uint i = 0u; i < 4u; i++) if (4u * quad + i < n) differing |= ordered(Key(loaded[i])) ^ first;
    }
    uvec2 halves = subgroupOr(halves_of(uint64_t(differing)));
    uint lane = gl_SubgroupInvocationID;
    if (lane < 2u && (halves[lane] & ~atomicLoad(varying_bits.at[lane], gl_ScopeDevice, 0, 0)) != 0u) {
        atomicOr(varying_bits.at[lane], halves[lane]);
    }
}
