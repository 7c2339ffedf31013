// Part of onesweep_counts.comp, for the hybrid sort. A workgroup tries one `bit` as the cut, on a sample of the keys.
// It is good if the keys that agree from there up form runs which finish.comp sorts quickly, in place of enough passes.
// A wrong forecast costs time, and never changes the result.

const uint LEAST_SAVED = KEY_BITS == 64 ? 3u : 2u; // passes, which take as long as finish.comp
const uint FORECASTS = KEY_BITS / 8u - 1u - LEAST_SAVED; // one for each byte that leaves two passes or more
const uint DRAWS = 2u * COUNTERS / THREADS < 16u ? 2u * COUNTERS / THREADS : 16u; // samples for each thread
const uint SAMPLES = THREADS * DRAWS, SLOTS = SAMPLES / 2u;
const uint MOST_IN_SLOT = 20u; // two on average, and never this many by chance
const float ERROR = 0.03; // the standard one of run_length, for even keys
const float TYPICAL_BIN = 12.0; // the most keys, for finish.comp to be worth it

READS(Keys, UINT(KEY_BITS), KEY_BITS / 8);

Key samples[DRAWS];

uint scramble(uint x) {
    x = (x ^ x >> 16) * 0x9E3779B1u;
    x = (x ^ x >> 15) * 0x9E3779B1u;
    return x ^ x >> 16;
}

uint hash_from(uint bit, Key key) {
    uvec2 halves = halves_of(uint64_t(key >> bit));
    return scramble(halves.x + scramble(halves.y + 1u));
}

// The counters serve as the slots of a hash table.
void clear_slots(uint slots) {
    barrier();
    for (uint i = gl_LocalInvocationID.x; i < slots; i += THREADS) counters[i] = 0u;
    barrier();
}

uint sum_of_all(uint own) {
    clear_slots(1u);
    own = subgroup_add(own);
    if (subgroupElect()) atomicAdd(counters[0], own);
    barrier();
    return counters[0];
}

// Whether enough digits under the cut vary, and one above it. A digit that does not vary has no pass to save.
bool saves_passes(uint bit, Key one) {
    Key bits = Key(0);
    [[unroll]] for (uint i = 0u; i < DRAWS; i++) bits |= samples[i] ^ one;
    uint saved = 0u;
    for (uint low = 0u; low < bit; low += 8u) saved += uint(sum_of_all(uint(bits >> low) & 0xFFu) > 0u);
    return sum_of_all(uint(bits >> bit != Key(0))) > 0u && saved >= LEAST_SAVED;
}

// Whether one run has so much of the sample that it would keep a workgroup busy long after the others.
bool has_giant(uint bit) {
    clear_slots(SLOTS);
    uint most = 0u;
    [[unroll]] for (uint i = 0u; i < DRAWS; i++) {
        if (most < MOST_IN_SLOT) most = max(most, atomicAdd(counters[hash_from(bit, samples[i]) % SLOTS], 1u));
    }
    return sum_of_all(uint(most >= MOST_IN_SLOT)) > 0u;
}

// How many of the n keys agree with a typical one from `bit` up, by the birthday problem. Two samples that agree
// meet in their slot 57% of the time; otherwise a third comes between. The first three meetings count as luck.
float run_length(uint bit, uint n) {
    clear_slots(SLOTS);
    uint met = 0u;
    [[unroll]] for (uint i = 0u; i < DRAWS; i++) {
        uint hash = hash_from(bit, samples[i]);
        met += uint(atomicExchange(counters[hash % SLOTS], hash) == hash);
    }
    return float(max(sum_of_all(met), 3u) - 3u) * float(n) / (0.57 * float(SAMPLES * SAMPLES / 2u));
}

bool is_quick(uint bit, uint n) {
    if (has_giant(bit)) return false;
    float run = run_length(bit, n);
    // Of uneven keys, many lie in runs that are longer than the typical one. Even keys have the shortest that can be.
    float shortest = ldexp(float(n), int(bit) - KEY_BITS);
    bool even = run < shortest * (1.0 + 5.0 * ERROR);
    if ((even ? max(shortest, run * (1.0 - 2.0 * ERROR)) : 2.0 * run) > float(longest_run)) return false;
    // A run gets as many bins as it has keys, by its next bits.
    return run_length(bit - uint(findMSB(uint(run)) + 1), n) <= TYPICAL_BIN;
}

void forecast(uint number, uint n) {
    if (n == 0u) return;
    Keys each = Keys(keys);
    [[unroll]] for (uint i = 0u; i < DRAWS; i++) {
        uint index = uint(uint64_t(scramble(i * THREADS + gl_LocalInvocationID.x)) * n >> 32);
        samples[i] = ordered(each.at[index]);
    }
    uint bit = 8u * (LEAST_SAVED + number);
    bool good = saves_passes(bit, ordered(each.at[0])) && (force_fallback || is_quick(bit, n));
    if (good && gl_LocalInvocationID.x == 0u) atomicMax(cut.at[0], bit);
}
