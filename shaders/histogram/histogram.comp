// In: x, and for each bin `firsts`, its least key in the order of lib/order.glsl. Out: `counts`, added to zeros.
// Keys from `least` to `greatest` are counted. Float arithmetic places a key to within `margin` of a bin, which
// the host has worked out; only if that leaves a choice do the exact bounds decide.
// With `copies`, a workgroup counts in shared memory first; lanes use different copies so as not to collide.
#version 460
#include "lib/order.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint shared_words = 1u;
layout(constant_id = 2) const uint copies = 0u;

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
READS(Firsts, uint64_t, 8);
UPDATES(Counts, uint, 4);

layout(push_constant) uniform Arguments {
    Quads x;
    Firsts firsts;
    Counts counts;
    Count count;
    Key least;
    Key greatest;
    Key origin; // the bits of the number at `least`
    uint capacity;
    uint bins;
    uint first_bin; // the bins of `least` and `greatest`
    uint last_bin;
    float scale;
    float offset;
    float margin;
};

const uint THREADS = gl_WorkGroupSize.x, ROWS = 4u;
shared uint counters[shared_words];

// How far a number is above the least that is counted.
float height(Key key) {
#if KEY_KIND != FLOATING
    return float(ordered(key) - least);
#elif KEY_BITS == 16
    return unpackHalf2x16(key).x - unpackHalf2x16(origin).x;
#elif KEY_BITS == 32
    return uintBitsToFloat(key) - uintBitsToFloat(origin);
#elif HAS_FLOAT64
    return float(uint64BitsToDouble(key) - uint64BitsToDouble(origin));
#else
    return 0.0;
#endif
}

void count_number(Key key) {
    Key rank = ordered(key);
    if (rank - least > greatest - least) return;

    float place = scale == 0.0 ? 0.0 : height(key) * scale + offset;
    uint low = uint(max(place - margin, 0.0)), high = uint(place + margin);
    if (low != high) {
        low = clamp(low, first_bin, last_bin), high = clamp(high, first_bin, last_bin);
        while (low < high) {
            uint middle = (low + high + 1u) / 2u;
            if (rank >= Key(firsts.at[middle])) low = middle;
            else high = middle - 1u;
        }
    }

    if (copies > 0u) {
        atomicAdd(counters[low * copies + gl_LocalInvocationID.x % max(copies, 1u)], 1u);
    } else {
        // Lanes that agree with the first add as one, or a crowded bin would hold everything up.
        bool crowd = low == subgroupBroadcastFirst(low);
        uint size = subgroupBallotBitCount(subgroupBallot(crowd));
        if (subgroupElect() || !crowd) atomicAdd(counts.at[low], crowd ? size : 1u);
    }
}

void main() {
    if (copies > 0u) {
        for (uint i = gl_LocalInvocationID.x; i < bins * copies; i += THREADS) counters[i] = 0u;
        barrier();
    }

    uint n = live_length(count, capacity), stride = gl_NumWorkGroups.x * THREADS * ROWS;
    for (uint first = gl_WorkGroupID.x * THREADS * ROWS + gl_LocalInvocationID.x; first < n / 4u; first += stride) {
        UVEC4(KEY_BITS) quads[ROWS];
        [[unroll]] for (uint row = 0u; row < ROWS; row++) quads[row] = x.at[min(first + row * THREADS, n / 4u - 1u)];
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            if (first + row * THREADS < n / 4u) [[unroll]] for (uint i = 0u; i < 4u; i++) count_number(Key(quads[row][i]));
        }
    }
    for (uint i = gl_GlobalInvocationID.x; i < n % 4u; i += stride / ROWS) count_number(Key(x.at[min(n, capacity - 1u) / 4u][i]));

    if (copies > 0u) {
        barrier();
        for (uint bin = gl_LocalInvocationID.x; bin < bins; bin += THREADS) {
            uint total = 0u;
            for (uint copy = 0u; copy < copies; copy++) total += counters[bin * copies + (copy + bin) % max(copies, 1u)];
            if (total > 0u) atomicAdd(counts.at[bin], total);
        }
    }
}
