// In and out: as in chunk.glsl, for a `k` that is too large for a chunk. One `step` of a radix selection:
//   COUNT   adds to each row's search the next digits of the keys that have its prefix so far
//   TALLY   sets `tallies`, as [rows, 2, chunks], to how many keys beat that prefix and how many have it
//   GATHER  writes each row's k best, given in `tallies` the exclusive scan of that
#version 460
#include "search.glsl"

layout(constant_id = 2) const uint step = 0u;
const uint COUNT = 0u, TALLY = 1u, GATHER = 2u;

UPDATES(Tallies, uint, 4);
#define TABLES Searches searches; Tallies tallies;
#define MOST_CHOSEN step == GATHER ? CHUNK : 1u
#include "chunk.glsl"

shared uint counters[RADIX];

void count_digits(Key prefix, Key fixed_bits) {
    for (uint digit = local_index(); digit < RADIX; digit += THREADS) counters[digit] = 0u;
    barrier();
    uvec2 ones = bitCount(halves_of(uint64_t(fixed_bits)));
    uint shift = KEY_BITS - 8u - ones.x - ones.y;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        if ((own_keys[i] & fixed_bits) == prefix) atomicAdd(counters[uint(own_keys[i] >> shift) % RADIX], 1u);
    }
    barrier();
    for (uint digit = local_index(); digit < RADIX; digit += THREADS) {
        if (counters[digit] > 0u) atomicAdd(searches.at[row].counts[digit], counters[digit]);
    }
}

void gather(Key prefix, uint tally) {
    uint wanted = min(k, live_length(width, row_length));
    uvec2 places = uvec2(tallies.at[tally], tallies.at[tally + chunks]) - tallies.at[tally - chunk];
    uvec2 found = choose(prefix, CHUNK);
    for (uint i = local_index(); i < found.x + found.y; i += THREADS) {
        uint place = i < found.x ? places.x + i : places.y + i - found.x;
        if (place < wanted) keep(i, place);
    }
}

void main() {
    if (!find_chunk() || (step == COUNT && searches.at[row].settled != 0u)) return;
    Key prefix = Key(searches.at[row].prefix), fixed_bits = Key(searches.at[row].fixed_bits);
    load_chunk();
    if (step == COUNT) {
        count_digits(prefix, fixed_bits);
        return;
    }
    [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] &= fixed_bits;
    uint tally = 2u * row * chunks + chunk;
    if (step == GATHER) {
        gather(prefix, tally);
        return;
    }
    uvec2 before, found = count_found(compare_with(prefix), before);
    if (local_index() == 0u) tallies.at[tally] = found.x, tallies.at[tally + chunks] = found.y;
}
