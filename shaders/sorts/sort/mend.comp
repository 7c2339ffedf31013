// Sorts what finish.comp left: runs that are longer than its tile, and tiles with a bin that is too full.
// In: the `leftovers`, and the spare keys and values, which it overwrites. Out: those ranges of the sorted ones.
// One workgroup takes a range through a radix sort of its own, by the digits that vary in it.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Ranges, uvec2, 8);
#define TABLES Ranges leftovers; Count left;
#define REREADS
#include "reorder.glsl"

shared uint varying_digits;

// Runs `statement` for each `key` of the range. Several loads are under way at once.
#define FOR_KEYS(statement) \
    for (uint first = start + local_index(); first < end; first += TILE) { \
        [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = key_at(min(first + i * THREADS, end - 1u)); \
        [[unroll]] for (uint i = 0u; i < items; i++) { \
            Key key = own_keys[i]; \
            if (first + i * THREADS < end) statement; \
        } \
    }

// A bit for each digit.
uint find_varying_digits(uint start, uint end) {
    if (local_index() == 0u) varying_digits = 0u;
    barrier();
    Key one = ordered(key_at(start)), bits = Key(0);
    FOR_KEYS(bits |= ordered(key) ^ one)
    uint digits = 0u;
    [[unroll]] for (uint i = 0u; i * digit_bits < KEY_BITS; i++) {
        digits |= uint(subgroupAny((uint(bits >> i * digit_bits) & digit_mask) != 0u)) << i;
    }
    if (subgroupElect()) atomicOr(varying_digits, digits);
    barrier();
    return varying_digits;
}

void sort_by_digit(uint start, uint end) {
    for (uint digit = local_index(); digit < RADIX; digit += THREADS) digit_offsets[digit] = 0u;
    barrier();
    FOR_KEYS(atomicAdd(digit_offsets[digit_of(key)], 1u))
    barrier();
    uint totals[DIGITS], next[DIGITS];
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) totals[i] = own_digit(i) < RADIX ? digit_offsets[own_digit(i)] : 0u;
    scan_digits(totals, next);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) next[i] += start;
    reorder_slice(start, end, 0u, next);
    memoryBarrierBuffer();
    barrier();
}

void main() {
    digit_mask = RADIX - 1u;
    for (uint range = gl_WorkGroupID.x; range < left.at[0]; range += gl_NumWorkGroups.x) {
        uint start = leftovers.at[range].x, end = leftovers.at[range].y;
        from_spare(true);
        uint digits = find_varying_digits(start, end);
        for (bool outward = true; digits != 0u || outward; outward = !outward) {
            // A last pass may be needed only to reach the output. It takes the top digit, which is in order by then.
            digit_shift = digits != 0u ? uint(findLSB(digits)) * digit_bits : KEY_BITS - digit_bits;
            digits &= digits - 1u;
            from_spare(outward);
            sort_by_digit(start, end);
        }
    }
}
