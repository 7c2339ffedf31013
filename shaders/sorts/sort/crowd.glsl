// Part of onesweep.comp: tells from the whole input's counts how the keys crowd into this pass's digits.
// A workgroup calls note_totals, and may ask after a barrier.

const uint A_THIRD = 1u, ALL = 2u;
shared uint found_crowd[SUBGROUPS]; // among the subgroup's digits: one that a third of all keys have, or that all have
#if PARTITIONS
shared uint found_spread[SUBGROUPS]; // the sum of the subgroup's totals, each capped at a lane's share of the keys
#endif

void note_totals(uint totals[DIGITS], uint n) {
    uint most = 0u, spread = 0u;
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        most = max(most, totals[i]);
        spread += min(totals[i], n / SUBGROUP_SIZE);
    }
    found_crowd[gl_SubgroupID] = subgroupAny(most == n) ? ALL : subgroupAny(most > n / 3u) ? A_THIRD : 0u;
#if PARTITIONS
    found_spread[gl_SubgroupID] = subgroup_reduce(spread);
#endif
}

uint crowds() {
    uint found = 0u;
    [[unroll]] for (uint i = 0u; i < SUBGROUPS; i++) found |= found_crowd[i];
    return found;
}

// Whether atomics would be the slower way to rank the keys.
bool is_crowded(uint n) {
#if PARTITIONS
    // A partition takes a turn for each digit among the lanes, and the spread says about how many those are.
    const uint MOST_TURNS = 14u;
    uint spread = 0u;
    [[unroll]] for (uint i = 0u; i < SUBGROUPS; i++) spread += found_spread[i];
    return spread < n / SUBGROUP_SIZE * MOST_TURNS;
#else
    return crowds() == A_THIRD;
#endif
}
