// Reorders one tile of local_size * items keys by their digit, stably. A workgroup calls, in this order:
//   load_tile, rank_keys, count_digits, stage_keys; then sets digit_offsets, and calls barrier and write_tile.
// The keys pass through shared memory, so that neighbouring threads write neighbouring addresses.
// Assumes whole subgroups, an even `items`, and fewer than 65,536 keys in a tile.
#include "pass.glsl"
#include "lib/workgroup.glsl"

layout(constant_id = 1) const uint items = 16u;
const uint THREADS = gl_WorkGroupSize.x;
const uint TILE = THREADS * items;
const uint DIGITS = (RADIX + THREADS - 1u) / THREADS; // that each thread looks after

#include "rank.glsl"

// Where a digit's keys go, less their place in the staged tile.
shared uint digit_offsets[RADIX];

uint own_digit(uint i) {
    return local_index() * DIGITS + i;
}

// Each team of lanes takes a run of the tile, a row at a time.
uint index_in_tile(uint item) {
    return local_index() / TEAM * TEAM * items + local_index() % TEAM + item * TEAM;
}

// Keys past the end get the last digit. They come last as they are, so they stay last, and are never written.
void load_tile(uint start, uint n) {
    Keys from = Keys(uint64_t(keys_in) + uint64_t(start) * (KEY_BITS / 8));
    if (start + TILE <= n) {
        [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = Key(from.at[index_in_tile(i)]);
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            own_keys[i] = descending ? LEAST_KEY : GREATEST_KEY;
            if (index_in_tile(i) < n - start) own_keys[i] = Key(from.at[index_in_tile(i)]);
        }
    }
}

// How many keys of the tile have each of this thread's digits.
void count_digits(out uint counts[DIGITS]) {
    barrier(); // every team has finished counting
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        counts[i] = 0u;
        if (own_digit(i) >= RADIX) continue;
        [[unroll]] for (uint team = 0u; team < TEAMS; team++) counts[i] += staging[team * RADIX + own_digit(i)];
        counts[i] >>= COUNT_SHIFT;
    }
}

// The exclusive prefix sum of one number for each digit.
void scan_digits(uint counts[DIGITS], out uint starts[DIGITS]) {
    uint sum = 0u, total;
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) sum += counts[i];
    starts[0] = workgroup_exclusive(sum, total);
    [[unroll]] for (uint i = 1u; i < DIGITS; i++) starts[i] = starts[i - 1u] + counts[i - 1u];
}

void stage(uint place, uint bits) { staging[place] = bits; }
void unstage(uint place, out uint bits) { bits = staging[place]; }
#if KEY_BITS == 64 || PAYLOAD_BITS == 64
void stage(uint place, uint64_t bits) { staging[place] = uint(bits), staging[TILE + place] = uint(bits >> 32); }
void unstage(uint place, out uint64_t bits) { bits = pack64(uvec2(staging[place], staging[TILE + place])); }
#endif

#if PAYLOAD_BITS > 0
Payload own_values[items];
#endif

// Puts the keys in order in shared memory, and gives the place where each of this thread's digits starts.
void stage_keys(uint start, uint n, uint counts[DIGITS], out uint starts[DIGITS]) {
    scan_digits(counts, starts);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (own_digit(i) >= RADIX) continue;
        uint next = starts[i];
        [[unroll]] for (uint team = 0u; team < TEAMS; team++) {
            uint counted = staging[team * RADIX + own_digit(i)] >> COUNT_SHIFT;
            staging[team * RADIX + own_digit(i)] = next;
            next += counted;
        }
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) add_to_rank(i, staging[own_counter(i)]);
    barrier(); // the keys are about to overwrite the counters
    [[unroll]] for (uint i = 0u; i < items; i++) stage(rank_of(i), own_keys[i]);

#if PAYLOAD_BITS > 0
    // Asked for now, so that they arrive while the caller works out its offsets.
    Values from = Values(uint64_t(values_in) + uint64_t(start) * (PAYLOAD_BITS / 8));
    if (start + TILE <= n && !IS_NONE(values_in)) {
        [[unroll]] for (uint i = 0u; i < items; i++) own_values[i] = Payload(from.at[index_in_tile(i)]);
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) own_values[i] = value_at(min(start + index_in_tile(i), n - 1u));
    }
#endif
}

void write_rows(uint live, bool with_keys) {
    uint digits[items / 2u];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint place = i * THREADS + local_index();
        Key key;
        unstage(place, key);
        uint digit = digit_of(key), to = digit_offsets[digit] + place;
        digits[i / 2u] = i % 2u == 0u ? digit : digits[i / 2u] | digit << 16;
        if (with_keys && (live == TILE || place < live)) keys_out.at[to] = UINT(KEY_BITS)(key);
    }
#if PAYLOAD_BITS > 0
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) stage(rank_of(i), own_values[i]);
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint place = i * THREADS + local_index();
        Payload value;
        unstage(place, value);
        uint to = digit_offsets[digits[i / 2u] >> i % 2u * 16u & 0xFFFFu] + place;
        if (live == TILE || place < live) values_out.at[to] = UINT(PAYLOAD_BITS)(value);
    }
#endif
}

void write_tile(uint start, uint n) {
    // The usual case gets a copy of its own, without the tests.
    if (start + TILE <= n && !IS_NONE(keys_out)) write_rows(TILE, true);
    else write_rows(min(n - start, TILE), !IS_NONE(keys_out));
}
