// In: x, and for each bin `firsts`, its least key in the order of lib/order.glsl. Out: `counts`, added to zeros.
// Keys from `least` to `greatest` are counted. Float arithmetic places a key to within `margin` of a bin, which
// the host has worked out; only if that leaves a choice do the exact bounds decide.
// With `copies`, a workgroup counts in shared memory first; lanes use different copies so as not to collide.
// PRIVATE_TABLES: each thread has a copy to itself, and needs no atomics. Assumes `copies` equal to local_size.
// CLAMPS: an estimate stays between the middles of the outer bins. Assumes a `margin` that was worked out so.
// NEVER_UNSURE: the host has found that every estimate is right, so the search is left out.
// WATCHED: also out, `tables`, with a row for what each workgroup added. Assumes `copies` of at least 1.
#version 460
#include "lib/order.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint shared_words = 1u;
layout(constant_id = 2) const uint copies = 0u;
layout(constant_id = 3) const bool estimates = true; // if not, `margin` covers all the bins

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
READS(Firsts, uint64_t, 8);
UPDATES(Counts, uint, 4);
#ifdef WATCHED
WRITES(Tables, uint, 4);
#endif

layout(push_constant) uniform Arguments {
    Quads x;
    Firsts firsts;
    Counts counts;
#ifdef WATCHED
    Tables tables;
#endif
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

#include "search.glsl"

void add_to(uint bin) {
    if (copies > 0u) {
        atomicAdd(counters[bin * copies + gl_LocalInvocationID.x % max(copies, 1u)], 1u);
    } else {
        // Lanes that agree with the first add as one, or a crowded bin would hold everything up.
        bool crowd = bin == subgroup_first(bin);
        uint size = subgroupBallotBitCount(subgroupBallot(crowd));
        if (subgroupElect() || !crowd) atomicAdd(counts.at[bin], crowd ? size : 1u);
    }
}

// Adding this rounds a float to a whole number and leaves it in the low bits, quicker than a conversion does.
const float ROUNDER = 12582912.0;

void count_quad(UVEC4(KEY_BITS) quad, uint live) {
    vec4 places; // in bins, from the middle of the first
    uvec4 found;
    bvec4 inside, unsure;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        Key key = Key(quad[i]);
        inside[i] = i < live && ordered(key) - least <= greatest - least;
        places[i] = estimates ? height(key) * scale + (offset - 0.5) : 0.0;
#ifdef CLAMPS
        places[i] = clamp(places[i], float(first_bin), float(last_bin));
#endif
        precise float rounded = places[i] + ROUNDER, off_centre = places[i] - (rounded - ROUNDER);
        found[i] = floatBitsToUint(rounded) - floatBitsToUint(ROUNDER);
        unsure[i] = inside[i] && abs(off_centre) >= 0.5 - margin;
    }
#ifndef NEVER_UNSURE
    if (any(unsure)) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) if (unsure[i]) found[i] = search(Key(quad[i]), places[i]);
    }
#endif
#ifdef PRIVATE_TABLES
    // On a CPU, adding zero is quicker than a branch.
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        counters[(inside[i] ? found[i] : 0u) * copies + gl_LocalInvocationID.x] += uint(inside[i]);
    }
#else
    [[unroll]] for (uint i = 0u; i < 4u; i++) if (inside[i]) add_to(found[i]);
#endif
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
            if (first + row * THREADS < n / 4u) count_quad(quads[row], 4u);
        }
    }
    if (gl_GlobalInvocationID.x == 0u) count_quad(x.at[min(n, capacity - 1u) / 4u], n % 4u);

    if (copies > 0u) {
        barrier();
        for (uint bin = gl_LocalInvocationID.x; bin < bins; bin += THREADS) {
            uint total = 0u;
            for (uint copy = 0u; copy < copies; copy++)
                total += counters[bin * copies + (copy + bin) % max(copies, 1u)];
            if (total > 0u) atomicAdd(counts.at[bin], total);
#ifdef WATCHED
            tables.at[gl_WorkGroupID.x * bins + bin] = total;
#endif
        }
    }
}
