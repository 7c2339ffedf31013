// In: x, and the bins as for histogram.comp, with a `margin` for estimates that are not clamped. Out: each element's
// bin in `found`, as a number of BIN_BITS; or `bins`, one past the last, if it lies in none.
#version 460
#include "lib/order.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool estimates = true; // if not, `margin` covers all the bins

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
READS(Firsts, uint64_t, 8);
WRITES(Found, UVEC4(BIN_BITS), BIN_BITS / 2); // a whole number of quads

layout(push_constant) uniform Arguments {
    Quads x;
    Firsts firsts;
    Found found;
    Count count;
    Key least;
    Key greatest;
    Key origin;
    uint capacity;
    uint bins;
    uint first_bin;
    uint last_bin;
    float scale;
    float offset;
    float margin;
};

#include "search.glsl"

uint bin_of(Key key) {
    if (ordered(key) - least > greatest - least) return bins;
    return search(key, estimates ? height(key) * scale + (offset - 0.5) : 0.0);
}

void main() {
    uint quads = ceil_div(live_length(count, capacity), 4u);
    for (uint i = gl_GlobalInvocationID.x; i < quads; i += gl_NumWorkGroups.x * gl_WorkGroupSize.x) {
        UVEC4(KEY_BITS) quad = x.at[i];
        uvec4 of_quad;
        [[unroll]] for (uint j = 0u; j < 4u; j++) of_quad[j] = bin_of(Key(quad[j]));
        found.at[i] = UVEC4(BIN_BITS)(of_quad);
    }
}
