// In: one level of some images. Out: the next, whose sides are half as long, rounded down. Each of its texels is the
// mean of the area that it covers, which spans three texels along an odd side.
// With `backward`, `source` has the gradients of all levels, and the result is the fine one's plus its share of the
// coarse one's.
#version 460
layout(local_size_x = 256) in;
layout(constant_id = 0) const bool even = false; // both of the fine sides are
layout(constant_id = 1) const bool backward = false;
#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Source, float, 4);
WRITES(Target, float, 4);

layout(push_constant, scalar) uniform Arguments {
    Source source;
    Target target;
    uvec2 fine; // that level's width and height
    uint source_start; // in floats
    uint target_start;
    uint channels;
    uint n;
};

// Along a fine side of this length: how much of coarse texel i is fine texel 2 * i + tap.
float share(uint side, uint i, uint tap) {
    uint halved = side / 2u;
    if (side == 1u) return float(i + tap == 0u);
    if (i >= halved) return 0.0;
    if (side % 2u == 0u) return tap < 2u ? 0.5 : 0.0;
    return tap > 2u ? 0.0 : float(tap == 0u ? halved - i : tap == 1u ? halved : i + 1u) / float(side);
}

void main() {
    uint slot = thread_index();
    if (slot >= n) return;
    const uint taps = (backward ? 1u : 2u) + (even ? 0u : 1u);
    uvec2 coarse = max(fine >> 1, 1u), to = backward ? fine : coarse, from = backward ? coarse : fine;
    uint texel = slot / channels, row = texel / to.x, image = row / to.y, channel = slot - texel * channels;
    uvec2 place = uvec2(texel - row * to.x, row - image * to.y);
    float sum = 0.0;
    [[unroll]] for (uint i = 0u; i < taps * taps; i++) {
        uvec2 step = uvec2(i % taps, i / taps), other = backward ? place / 2u - step : place * 2u + step;
        uvec2 parent = backward ? other : place, tap = (backward ? place : other) - 2u * parent;
        float weight = even ? 0.25 : share(fine.x, parent.x, tap.x) * share(fine.y, parent.y, tap.y);
        uint at = source_start + ((image * from.y + other.y) * from.x + other.x) * channels + channel;
        if (weight > 0.0 && all(lessThan(other, from))) sum += weight * source.at[at];
    }
    if (backward) sum += source.at[target_start + slot];
    target.at[target_start + slot] = sum;
}
