// Reorders one tile of local_size * items keys by their digit, stably. A workgroup calls, in this order:
//   load_keys, load_values, rank_keys, count_digits, stage_keys; it sets digit_offsets; barrier, write_tile.
// The keys pass through shared memory, so that neighbouring threads write neighbouring addresses.
// Assumes whole subgroups, an even `items`, and fewer than 65,536 keys in a tile.
#include "pass.glsl"
#include "lib/workgroup.glsl"

layout(constant_id = 20) const uint items = 16u;
layout(constant_id = 21) const bool force_fallback = false; // for tests: take the paths that hardly ever run
const uint THREADS = gl_WorkGroupSize.x;
const uint TILE = THREADS * items;
const uint DIGITS = (RADIX + THREADS - 1u) / THREADS; // that each thread looks after

#include "rank.glsl"

// Where a digit's keys go, less their place in the staged tile.
shared uint digit_offsets[RADIX];

Payload own_values[items];

uint own_digit(uint i) {
    return local_index() * DIGITS + i;
}

// Each team takes a run of the tile, a row at a time. This is the thread's place in the first row.
uint first_item() {
    return local_index() / TEAM * TEAM * items + local_index() % TEAM;
}

// Keys past the end get the last digit: they come last as they are, so they stay last, and are never written.
void load_keys(uint start, uint n) {
    // One address and constant offsets: an address for each item would take two registers.
    uint first = start + first_item();
    Keys own = Keys(uint64_t(keys_in) + uint64_t(first) * (KEY_BITS / 8));
    if (start + TILE <= n) {
        [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = Key(own.at[i * TEAM]);
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            own_keys[i] = descending ? LEAST_KEY : GREATEST_KEY;
            if (int(i * TEAM) < int(n - first)) own_keys[i] = Key(own.at[i * TEAM]);
        }
    }
}

// They are not needed for a long while, which hides their latency; but any load that follows waits for them.
void load_values(uint start, uint n) {
    uint first = start + first_item();
    Values theirs = Values(uint64_t(values_in) + uint64_t(first) * (STORED_BITS / 8));
    bool indexed = PAYLOAD_BITS == 0 || IS_NONE(values_in);
    if (start + TILE <= n && !indexed) {
        [[unroll]] for (uint i = 0u; i < items; i++) own_values[i] = Payload(theirs.at[i * TEAM]);
    } else {
        int left = indexed ? 0 : int(n - first);
        [[unroll]] for (uint i = 0u; i < items; i++) {
            own_values[i] = Payload(first + i * TEAM);
            if (int(i * TEAM) < left) own_values[i] = Payload(theirs.at[i * TEAM]);
        }
    }
}

// How many keys of the tile have each of this thread's digits.
void count_digits(out uint counts[DIGITS]) {
    barrier(); // every team has finished counting
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        counts[i] = 0u;
        if (own_digit(i) >= RADIX) continue;
        [[unroll]] for (uint team = 0u; team < TEAMS; team++) counts[i] += staging[team * STRIDE + own_digit(i)];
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
void unstage(uint place, out uint64_t bits) { bits = join_halves(uvec2(staging[place], staging[TILE + place])); }
#endif

// Puts the keys in order in shared memory, and gives the place where each of this thread's digits starts.
void stage_keys(uint counts[DIGITS], out uint starts[DIGITS]) {
    scan_digits(counts, starts);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (own_digit(i) >= RADIX) continue;
        uint next = starts[i];
        [[unroll]] for (uint team = 0u; team < TEAMS; team++) {
            uint counted = staging[team * STRIDE + own_digit(i)] >> COUNT_SHIFT;
            staging[team * STRIDE + own_digit(i)] = next;
            next += counted;
        }
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint team_start = staging[own_counter(i)];
        add_to_rank(i, team_start);
        digit_shift += pace(i, team_start);
    }
    barrier(); // the keys are about to overwrite the counters
    [[unroll]] for (uint i = 0u; i < items; i++) stage(rank_of(i), own_keys[i]);
}

// Once the staged keys have been read: the values take their places.
void stage_values() {
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) stage(rank_of(i), own_values[i]);
    barrier();
}

// `left` is how far the end of the input lies beyond this thread's first place.
void write_rows(bool whole, int left, bool with_keys) {
    uint own = local_index(), targets[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Key key;
        unstage(i * THREADS + own, key);
        targets[i] = digit_offsets[digit_of(key)] + i * THREADS + own;
        if (with_keys && (whole || int(i * THREADS) < left)) keys_out.at[targets[i]] = UINT(KEY_BITS)(key);
        own += pace(i, whole ? targets[i] : 0u);
    }
#if PAYLOAD_BITS > 0
    stage_values();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Payload value;
        unstage(i * THREADS + own, value);
        if (whole || int(i * THREADS) < left) values_out.at[targets[i]] = UINT(PAYLOAD_BITS)(value);
    }
#endif
}

void write_tile(uint start, uint n) {
    // The usual case gets a copy of its own, without the tests.
    if (start + TILE <= n && !IS_NONE(keys_out)) write_rows(true, 0, true);
    else write_rows(false, int(min(n - start, TILE) - local_index()), !IS_NONE(keys_out));
}
