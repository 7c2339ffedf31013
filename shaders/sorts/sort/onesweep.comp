// One pass of Onesweep (Adinets and Merrill). In: keys, values, and the whole input's digit counts. Out: both,
// ordered by this pass's digit. A tile learns where its keys go by looking back at the counts of earlier tiles.
// If it drops keys, it tells how many are `kept`.
// The wait is bounded: after `polls` tries, a thread counts its digit in the silent tile itself.
// `state` has two tables of tiles * RADIX words. Passes take turns: each finds one clear, and clears the other.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 2) const uint window = 4u; // tiles looked at together, to hide the latency
layout(constant_id = 3) const uint polls = 64u;
layout(constant_id = 4) const bool ticket = true; // for devices that start groups out of order

UPDATES(Words, uint, 4);
#define TABLES Words counts; Words state; Words kept; uint tiles; uint passes;
#include "tile.glsl"
#include "crowd.glsl"
#include "write.glsl"

// A word of state is 0 until its tile has counted, then 1 + its own count, then RUNNING + the count up to its end.
const uint RUNNING = TILE + 2u;

shared uint claimed_tile;

uint word_of(uint table, uint tile, uint digit) {
    return (table % 2u * tiles + tile) * RADIX + digit;
}

void publish(uint tile, uint digit, uint word) {
    if (force_fallback && tile % 2u == 1u) return;
    atomicStore(state.at[word_of(turn, tile, digit)], word, gl_ScopeDevice, 0, 0);
}

uint count_in_tile(uint tile, uint digit) {
    uint found = 0u;
    [[dont_unroll]] for (uint i = 0u; i < TILE; i++) {
        Key key = key_at(tile * TILE + i);
        found += uint(digit_of(key) == digit && !is_dropped(key));
    }
    return found;
}

// How many keys of earlier tiles have this digit.
uint look_back(uint tile, uint digit) {
    uint before = 0u, tries = 0u;
    while (tile > 0u) {
        uint words[window];
        [[unroll]] for (uint i = 0u; i < window; i++) {
            words[i] = RUNNING;
            if (i < tile) words[i] = atomicLoad(state.at[word_of(turn, tile - 1u - i, digit)], gl_ScopeDevice, 0, 0);
        }
        [[unroll]] for (uint i = 0u; i < window; i++) {
            if (words[i] >= RUNNING) return before + words[i] - RUNNING;
            if (words[i] == 0u) break;
            before += words[i] - 1u;
            tile--;
        }
        tries = words[0] == 0u ? tries + 1u : 0u;
        if (tries >= polls) {
            before += count_in_tile(--tile, digit);
            tries = 0u;
        }
    }
    return before;
}

void main() {
    if (!begin_pass()) return;
    uint tile = group_index(), n = live_length(count, capacity);
    if (ticket) {
        if (gl_LocalInvocationIndex == 0u) claimed_tile = atomicAdd(counts.at[passes * RADIX + pass], 1u);
        barrier();
        tile = claimed_tile;
    }
    uint start = tile * TILE;
    if (start >= max(n, 1u)) return; // the first tile has to tell that none are kept
    if (READS_PAIRS) load_pairs(start, n);
    else load_keys(start, n);

    // While the keys arrive: where each digit starts in the whole output.
    uint totals[DIGITS], bases[DIGITS];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        totals[i] = own_digit(i) < RADIX ? counts.at[pass * RADIX + own_digit(i)] : 0u;
        if (own_digit(i) < RADIX) state.at[word_of(turn + 1u, tile, own_digit(i))] = 0u;
    }
    note_totals(totals, n);
    uint counted = scan_digits(totals, bases);
    if (drops && tile == 0u && local_index() == 0u) kept.at[0] = counted;

    uint own[DIGITS], starts[DIGITS];
    if (!READS_PAIRS) load_values(start, n);
    bool crowded = is_crowded(n);
    if (crowds() == ALL) {
        copy_tile(start, n);
        return;
    }
    rank_keys(crowded);
    count_digits(own);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) if (own_digit(i) < RADIX) publish(tile, own_digit(i), 1u + own[i]);
    uint placed = stage_keys(own, starts);

    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (own_digit(i) >= RADIX) continue;
        uint before = look_back(tile, own_digit(i));
        publish(tile, own_digit(i), RUNNING + before + own[i]);
        digit_offsets[own_digit(i)] = bases[i] + before - starts[i];
    }
    barrier();
    write_tile(start, n, placed);
}
