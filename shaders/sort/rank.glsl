// Part of tile.glsl: gives each key its rank among the earlier keys of its team that have the same digit, and
// leaves the team's count of each digit in `staging`. A team is a subgroup or, with ATOMIC_RANKS, 16 lanes of one.

#if ATOMIC_RANKS
const uint TEAM = min(16u, SUBGROUP_SIZE);
const uint COUNT_SHIFT = 16u; // below the count, a counter has a bit for each lane of the team
#else
const uint TEAM = SUBGROUP_SIZE;
const uint COUNT_SHIFT = 0u;
#endif
const uint TEAMS = THREADS / TEAM;
const uint STRIDE = TEAM < SUBGROUP_SIZE ? RADIX + TEAM : RADIX; // keeps a subgroup's teams in different banks
const uint STAGED_WORDS = KEY_BITS == 64 || PAYLOAD_BITS == 64 ? 2u * TILE : TILE;

// First each team's counter for each digit, then the reordered keys, then the values.
shared uint staging[STAGED_WORDS > TEAMS * STRIDE ? STAGED_WORDS : TEAMS * STRIDE];

Key own_keys[items];
uint own_ranks[items / 2u]; // two to a register

uint rank_of(uint i) { return own_ranks[i / 2u] >> i % 2u * 16u & 0xFFFFu; }
void add_to_rank(uint i, uint amount) { own_ranks[i / 2u] += amount << i % 2u * 16u; }
uint own_counter(uint i) { return local_index() / TEAM * STRIDE + digit_of(own_keys[i]); }

// Zero, for a `result` under 2^31, but the compiler cannot know. Adding it to what the next items need stops it
// from starting on all items at once, which would take so many registers that only one workgroup could run.
uint pace(uint item, uint result) {
    return item % 8u == 7u || item == items - 1u ? result >> 31 : 0u;
}

void sync_lanes() {
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
}

void clear_ranks() {
    const uint COUNTERS = SUBGROUP_SIZE / TEAM * STRIDE;
    [[unroll]] for (uint first = 0u; first < COUNTERS; first += SUBGROUP_SIZE) {
        uint i = first + gl_SubgroupInvocationID;
        if (COUNTERS % SUBGROUP_SIZE == 0u || i < COUNTERS) staging[gl_SubgroupID * COUNTERS + i] = 0u;
    }
    [[unroll]] for (uint i = 0u; i < items / 2u; i++) own_ranks[i] = 0u;
    sync_lanes();
}

#if ATOMIC_RANKS

// The lanes with one digit mark their bits in its counter, and read off their order.
void rank_by_marks(uint own_bit) {
    clear_ranks();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        atomicOr(staging[own_counter(i)], own_bit);
        sync_lanes();
        uint word = staging[own_counter(i)], rank = (word >> 16) + bitCount(word & own_bit - 1u);
        sync_lanes();
        if ((word & 0xFFFFu) < 2u * own_bit) staging[own_counter(i)] = rank + 1u << 16;
        sync_lanes();
        add_to_rank(i, rank);
        digit_shift += pace(i, rank);
    }
}

// An atomic add gives the rank at once if colliding lanes are served in their order. Hardware tends to do that,
// but nothing promises it, so each lane also leaves its bit, and looks for a higher one that got there first.
void rank_keys() {
    uint own_bit = 1u << gl_SubgroupInvocationID % TEAM, seen = 0u;
    clear_ranks();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint word = atomicAdd(staging[own_counter(i)], 0x10000u | own_bit);
        sync_lanes();
        atomicAnd(staging[own_counter(i)], 0xFFFF0000u);
        sync_lanes();
        seen |= word;
        add_to_rank(i, word >> 16);
        digit_shift += pace(i, word);
    }
    if (subgroupAny((seen & 0xFFFFu) >= own_bit) || force_fallback) rank_by_marks(own_bit);
}

#else

// Ballots find the lanes with one digit, and the last of them moves its counter on.
void rank_keys() {
    clear_ranks();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Lanes peers = subgroup_match(digit_of(own_keys[i]), digit_bits);
        uint rank = staging[own_counter(i)] + count_lanes(peers & LANES_OF(gl_SubgroupLtMask));
        sync_lanes();
        if ((peers & LANES_OF(gl_SubgroupGtMask)) == Lanes(0u)) staging[own_counter(i)] = rank + 1u;
        sync_lanes();
        add_to_rank(i, rank);
        digit_shift += pace(i, rank);
    }
}

#endif
