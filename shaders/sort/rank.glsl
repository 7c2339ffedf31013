// Part of tile.glsl.
#ifndef RANK
#define RANK 0
#endif
#ifndef SYNC
#define SYNC 1
#endif
#if RANK == 1 || RANK == 2
const uint TEAM = min(16u, SUBGROUP_SIZE);
const uint COUNT_SHIFT = 16u;
#else
const uint TEAM = SUBGROUP_SIZE;
const uint COUNT_SHIFT = 0u;
#endif
const uint TEAMS = THREADS / TEAM;
const uint STAGED_WORDS = KEY_BITS == 64 || PAYLOAD_BITS == 64 ? 2u * TILE : TILE;

// First each team's counter for each digit, then the reordered keys, then the values.
shared uint staging[STAGED_WORDS > TEAMS * RADIX ? STAGED_WORDS : TEAMS * RADIX];

Key own_keys[items];
uint own_ranks[items / 2u]; // two to a register

uint rank_of(uint i) { return own_ranks[i / 2u] >> i % 2u * 16u & 0xFFFFu; }
void add_to_rank(uint i, uint amount) { own_ranks[i / 2u] += amount << i % 2u * 16u; }
uint own_counter(uint i) { return local_index() / TEAM * RADIX + digit_of(own_keys[i]); }

void sync_lanes() {
#if SYNC == 1
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, gl_StorageSemanticsShared, gl_SemanticsAcquireRelease);
#elif SYNC == 2
    controlBarrier(gl_ScopeSubgroup, gl_ScopeSubgroup, 0, 0);
#endif
}

void clear_counters() {
    const uint COUNTERS = SUBGROUP_SIZE / TEAM * RADIX;
    [[unroll]] for (uint i = 0u; i < COUNTERS; i += SUBGROUP_SIZE) {
        if (COUNTERS >= SUBGROUP_SIZE || gl_SubgroupInvocationID < COUNTERS) staging[gl_SubgroupID * COUNTERS + i + gl_SubgroupInvocationID] = 0u;
    }
    [[unroll]] for (uint i = 0u; i < items / 2u; i++) own_ranks[i] = 0u;
    sync_lanes();
}

void rank_by_ballots() {
    clear_counters();
    Lanes team = LANES_OF(subgroupBallot(gl_SubgroupInvocationID < TEAM));
    if (TEAM < SUBGROUP_SIZE) team <<= gl_SubgroupInvocationID / TEAM * TEAM; else team = ~Lanes(0u);
    Lanes lower = LANES_OF(gl_SubgroupLtMask) & team, higher = LANES_OF(gl_SubgroupGtMask) & team;
    [[unroll]] for (uint i = 0u; i < items; i++) {
#if RANK == 4
        Lanes peers = subgroupPartitionNV(digit_of(own_keys[i])).x;
#else
        Lanes peers = subgroup_match(digit_of(own_keys[i]), digit_bits);
#endif
#if RANK == 5
        uint below = count_lanes(peers & lower), old = 0u;
        if ((peers & higher) == 0u) old = atomicAdd(staging[own_counter(i)], below + 1u);
        uint rank = subgroupShuffle(old, findMSB(peers)) + below;
#else
        uint rank = (staging[own_counter(i)] >> COUNT_SHIFT) + count_lanes(peers & lower);
        sync_lanes();
        if ((peers & higher) == Lanes(0u)) staging[own_counter(i)] = rank + 1u << COUNT_SHIFT;
#endif
        sync_lanes();
        add_to_rank(i, rank);
    }
}

void rank_keys() {
#if RANK == 1
    clear_counters();
    uint bit = 1u << gl_SubgroupInvocationID % TEAM;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        atomicOr(staging[own_counter(i)], bit);
        sync_lanes();
        uint word = staging[own_counter(i)];
        sync_lanes();
        uint rank = (word >> 16) + bitCount(word & bit - 1u);
        if ((word & 0xFFFFu) < 2u * bit) staging[own_counter(i)] = rank + 1u << 16;
        sync_lanes();
        add_to_rank(i, rank);
    }
#elif RANK == 2
    clear_counters();
    uint bit = 1u << gl_SubgroupInvocationID % TEAM, seen = 0u;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint word = atomicAdd(staging[own_counter(i)], 0x10000u | bit);
        sync_lanes();
        atomicAnd(staging[own_counter(i)], 0xFFFF0000u);
        sync_lanes();
        seen |= word;
        add_to_rank(i, word >> 16);
    }
#ifndef NOREDO
    if (subgroupAny((seen & 0xFFFFu) >= bit)) rank_by_ballots();
#endif
#elif RANK == 3
    clear_counters();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        add_to_rank(i, atomicAdd(staging[own_counter(i)], 1u));
        sync_lanes();
    }
#else
    rank_by_ballots();
#endif
}
