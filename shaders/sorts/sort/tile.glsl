// Reorders one tile of local_size * items keys by their digit, stably. A workgroup calls load_keys, load_values,
// rank_keys, count_digits and stage_keys, sets digit_offsets, and after a barrier calls write.glsl's write_tile.
// The keys pass through shared memory, so that neighbouring threads write neighbouring addresses. They may do so
// `in_halves`, which lets two large tiles share a multiprocessor.
// Assumes whole subgroups, an even `items`, and fewer than 65,536 keys in a tile.
#include "pass.glsl"
#include "lib/workgroup.glsl"

layout(constant_id = 20) const uint items = 16u;
layout(constant_id = 21) const bool force_fallback = false; // for tests: take the paths that hardly ever run
layout(constant_id = 22) const bool in_halves = false;
const uint THREADS = gl_WorkGroupSize.x;
const uint TILE = THREADS * items;
const uint ROWS = in_halves ? items / 2u : items, PART = THREADS * ROWS; // what is staged at once
const uint NO_PLACE = 0xFFFFu; // the rank of a dropped key
const uint DIGITS = (RADIX + THREADS - 1u) / THREADS; // that each thread looks after

#include "pairs.glsl"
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
// A pass that drops keys drops these too.
void load_keys(uint start, uint n) {
    // One address and constant offsets: an address for each item would take two registers.
    uint first = start + first_item();
    Keys own = Keys(uint64_t(keys_in) + uint64_t(first) * (KEY_BITS / 8));
    if (start + TILE <= n) {
        [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = Key(own.at[i * TEAM]);
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            own_keys[i] = drops ? KEY_SIGN : descending ? LEAST_KEY : GREATEST_KEY;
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

#if PAIRED
// In place of the two above, where the pass before left pairs.
void load_pairs(uint start, uint n) {
    uint first = start + first_item();
    if (start + TILE <= n && (start >= first_half() || start + TILE <= first_half())) {
        Pairs own = pairs_from(first);
        [[unroll]] for (uint i = 0u; i < items; i++) {
            uvec2 pair = own.at[i * TEAM];
            own_keys[i] = pair.x, own_values[i] = pair.y;
        }
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            uvec2 pair = uvec2(descending ? LEAST_KEY : GREATEST_KEY);
            if (int(i * TEAM) < int(n - first)) pair = pairs_from(first + i * TEAM).at[0];
            own_keys[i] = pair.x, own_values[i] = pair.y;
        }
    }
}
#else
#define load_pairs(start, n)
#endif

void load_tile(uint start, uint n) {
    if (READS_PAIRS) {
        load_pairs(start, n);
    } else {
        load_keys(start, n);
        load_values(start, n);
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

// The exclusive prefix sum of one number for each digit. Returns the total.
uint scan_digits(uint counts[DIGITS], out uint starts[DIGITS]) {
    uint sum = 0u, total;
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) sum += counts[i];
    starts[0] = workgroup_exclusive(sum, total);
    [[unroll]] for (uint i = 1u; i < DIGITS; i++) starts[i] = starts[i - 1u] + counts[i - 1u];
    return total;
}

void stage(uint place, uint bits) { staging[place] = bits; }
void unstage(uint place, out uint bits) { bits = staging[place]; }
#if KEY_BITS == 64 || PAYLOAD_BITS == 64
void stage(uint place, uint64_t bits) { staging[place] = uint(bits), staging[PART + place] = uint(bits >> 32); }
void unstage(uint place, out uint64_t bits) { bits = join_halves(uvec2(staging[place], staging[PART + place])); }
#endif

// Stages the items whose ranks lie in one part of the tile: 0, or for the second half 1.
#define STAGE_PART(own, part) \
    [[unroll]] for (uint item = 0u; item < items; item++) { \
        uint place = rank_of(item) - (part) * PART; \
        if (!in_halves && !drops || place < PART) stage(place, own[item]); \
    }

// Puts the first part of the keys in order in shared memory, and gives the place where each of this thread's digits
// starts. Returns how many keys have a place.
uint stage_keys(uint counts[DIGITS], out uint starts[DIGITS]) {
    uint total = scan_digits(counts, starts);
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
        add_to_rank(i, is_dropped(own_keys[i]) ? NO_PLACE : team_start);
        digit_shift += pace(i, team_start);
    }
    barrier(); // the keys are about to overwrite the counters
    STAGE_PART(own_keys, 0u)
    return total;
}

// Once what was staged has been read: a part of the values takes its place.
void stage_values(uint part) {
    barrier();
    STAGE_PART(own_values, part)
    barrier();
}
