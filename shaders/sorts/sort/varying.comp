// In: keys. Out: `bits_seen`, which tells in which bits any two keys differ.
#version 460
#include "lib/order.glsl"
#include "seen.glsl"

layout(local_size_x = 256) in;
layout(constant_id = 1) const bool drops = false; // see pass.glsl

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);

layout(push_constant) uniform Arguments {
    Quads keys;
    Seen bits_seen;
    Count count;
    uint capacity;
};

void main() {
    uint n = live_length(count, capacity);
    Key set = Key(drops), clear = Key(drops); // the pass that drops keys must run
    for (uint quad = gl_GlobalInvocationID.x; 4u * quad < n; quad += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        UVEC4(KEY_BITS) loaded = keys.at[quad];
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            Key key = Key(loaded[i]);
            if (4u * quad + i < n && !(drops && key >= KEY_SIGN)) set |= ordered(key), clear |= ~ordered(key);
        }
    }
    add_seen(bits_seen, set, clear);
}
