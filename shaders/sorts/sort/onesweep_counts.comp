// In: keys, read once. Out: `counts` of every digit of every pass, added to zeros; and the first table of
// onesweep.comp's `state`, cleared. The passes cover `width` bits from `low_bit` on. `bits_seen` may be None.
// If HYBRID, the first few workgroups count nothing, and forecast the `cut` instead.
#version 460
#include "lib/order.glsl"
#include "seen.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint digit_bits = 8u;
layout(constant_id = 2) const uint passes = 4u;
layout(constant_id = 3) const bool descending = false;
layout(constant_id = 4) const bool drops = false; // see pass.glsl
layout(constant_id = 5) const uint room = 8192u; // words of shared memory to fill with copies
layout(constant_id = 6) const bool force_fallback = false; // for tests: forecast the best, whatever the keys

READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
UPDATES(Counts, uint, 4);
WRITES(State, uint, 4);

layout(push_constant) uniform Arguments {
    Quads keys;
    Counts counts;
    State state;
    Seen bits_seen;
    Counts cut;
    Count count;
    uint capacity;
    uint low_bit;
    uint width;
    uint tile_keys;
    uint longest_run;
};

const uint RADIX = 1u << digit_bits, THREADS = gl_WorkGroupSize.x, ROWS = 4u;

// A digit's row has several copies of each pass's counter. Neighbouring lanes count different passes at any
// moment, and farther ones use different copies, so no two meet in a bank, whatever the keys.
const uint COLUMNS_FIT = room / RADIX < SUBGROUP_SIZE ? room / RADIX : SUBGROUP_SIZE;
const uint COPIES = COLUMNS_FIT > passes ? COLUMNS_FIT / passes : 1u;
const uint COLUMNS = COPIES * passes, COUNTERS = RADIX * COLUMNS;
shared uint counters[COUNTERS];

#if HYBRID
#include "forecast.glsl"
#else
const uint FORECASTS = 0u;
#define forecast(number, n)
#endif

void count_key(Key key) {
    if (drops && key >= KEY_SIGN) return;
    Key bits = (descending ? ~ordered(key) : ordered(key)) >> low_bit & KEY_MASK >> KEY_BITS - width;
    [[unroll]] for (uint step = 0u; step < passes; step++) {
        uint lane = gl_LocalInvocationID.x, pass = (lane + step) % passes;
        uint digit = uint(bits >> pass * digit_bits) & RADIX - 1u;
        atomicAdd(counters[digit * COLUMNS + lane / passes % COPIES * passes + pass], 1u);
    }
}

void main() {
    uint n = live_length(count, capacity);
    if (gl_WorkGroupID.x + 1u <= FORECASTS) {
        forecast(gl_WorkGroupID.x, n);
        return;
    }
    uint group = gl_WorkGroupID.x - FORECASTS, thread = group * THREADS + gl_LocalInvocationID.x;
    uint stride = (gl_NumWorkGroups.x - FORECASTS) * THREADS;
    for (uint i = thread; i < ceil_div(n, tile_keys) * RADIX; i += stride) state.at[i] = 0u;
    for (uint i = gl_LocalInvocationID.x; i < COUNTERS; i += THREADS) counters[i] = 0u;
    barrier();

    // From the end, so that the keys which the first pass wants first are still in the cache.
    for (uint first = group * THREADS * ROWS + gl_LocalInvocationID.x; first < n / 4u; first += stride * ROWS) {
        UVEC4(KEY_BITS) quads[ROWS];
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            quads[row] = keys.at[n / 4u - min(first + row * THREADS + 1u, n / 4u)];
        }
        [[unroll]] for (uint row = 0u; row < ROWS; row++) {
            if (first + row * THREADS < n / 4u) [[unroll]] for (uint i = 0u; i < 4u; i++) count_key(Key(quads[row][i]));
        }
    }
    if (thread < n % 4u) count_key(Key(keys.at[min(n, capacity - 1u) / 4u][thread]));
    barrier();

    Key set = Key(drops), clear = Key(drops); // the pass that drops keys must run
    for (uint i = gl_LocalInvocationID.x; i < passes * RADIX; i += THREADS) {
        uint digit = i / passes, pass = i % passes, total = 0u;
        for (uint copy = 0u; copy < COPIES; copy++)
            total += counters[digit * COLUMNS + (copy + digit) % COPIES * passes + pass];
        if (total == 0u) continue;
        atomicAdd(counts.at[pass * RADIX + digit], total);
        set |= Key(digit) << pass * digit_bits;
        clear |= Key(RADIX - 1u - digit) << pass * digit_bits;
    }
    if (!IS_NONE(bits_seen)) add_seen(bits_seen, set & KEY_MASK, clear);
}
