// Part of tile.glsl: gives each key its rank among the earlier keys of its team that have the same digit, and
// leaves the team's count of each digit in `staging`. A team is a subgroup or, with ATOMIC_RANKS, 16 lanes of one.

// NVIDIA has one instruction for this. A shader cannot have it both ways: the ballots become four times as slow.
#if PARTITIONS
#extension GL_NV_shader_subgroup_partitioned : require
#define lanes_with(digit) LANES_OF(subgroupPartitionNV(digit))
#else
#define lanes_with(digit) subgroup_match(digit, digit_bits)
#endif

#if ATOMIC_RANKS
const uint TEAM = min(16u, SUBGROUP_SIZE);
const uint COUNT_SHIFT = 16u; // below the count, a counter has a bit for each lane of the team
#else
const uint TEAM = SUBGROUP_SIZE;
const uint COUNT_SHIFT = 0u;
#endif
const uint TEAMS = THREADS / TEAM;
const uint STRIDE = TEAM < SUBGROUP_SIZE ? RADIX + TEAM : RADIX; // keeps a subgroup's teams in different banks
const uint STAGED_WORDS = KEY_BITS == 64 || PAYLOAD_BITS == 64 ? 2u * PART : PART;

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

// Ballots find the team's lanes with one digit, and the last of them moves its counter on.
void rank_by_ballots() {
    clear_ranks();
    uint own_team = gl_SubgroupInvocationID / TEAM;
    Lanes team = LANES_OF(subgroupBallot(true));
    if (TEAM < SUBGROUP_SIZE) team = subgroup_match(own_team, uint(findMSB(SUBGROUP_SIZE / TEAM)));
    [[unroll]] for (uint i = 0u; i < items; i++) {
        bool counts = !is_dropped(own_keys[i]);
        Lanes peers = lanes_with(digit_of(own_keys[i])) & team;
        if (drops) peers &= LANES_OF(subgroupBallot(counts));
        uint rank = (staging[own_counter(i)] >> COUNT_SHIFT) + count_lanes(peers & LANES_OF(gl_SubgroupLtMask));
        sync_lanes();
        bool last = (peers & LANES_OF(gl_SubgroupGtMask)) == Lanes(0u);
        if (counts && last) staging[own_counter(i)] = rank + 1u << COUNT_SHIFT;
        sync_lanes();
        add_to_rank(i, counts ? rank : 0u);
        digit_shift += pace(i, rank);
    }
}

// An atomic add gives the rank at once if colliding lanes are served in their order. Hardware tends to do that,
// but nothing promises it, so each lane also leaves its bit. False if a higher one got there first.
bool rank_by_atomics() {
    uint own_bit = 1u << gl_SubgroupInvocationID % TEAM, seen = 0u;
    clear_ranks();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        bool counts = !is_dropped(own_keys[i]);
        uint word = 0u;
        if (counts) word = atomicAdd(staging[own_counter(i)], 0x10000u | own_bit);
        sync_lanes();
        if (counts) atomicAnd(staging[own_counter(i)], 0xFFFF0000u);
        sync_lanes();
        seen |= word;
        add_to_rank(i, word >> 16);
        digit_shift += pace(i, word);
    }
    return subgroupAll((seen & 0xFFFFu) < own_bit) && !force_fallback;
}

// Atomics on one counter take turns, so ballots are quicker on `crowded` keys, of which many share a digit.
void rank_keys(bool crowded) {
#if ATOMIC_RANKS
    if (!crowded && rank_by_atomics()) return;
#endif
    rank_by_ballots();
}
