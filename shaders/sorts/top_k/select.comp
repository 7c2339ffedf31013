// In and out: as in chunk.glsl. Each chunk passes on its own `k` best, and the first `next_width` of a new row count.
// A bisection finds the chunk's k-th best key. Assumes a `k` of at most half of a chunk.
#version 460
#define TABLES Words next_width; // may be None
#define MOST_CHOSEN CHUNK / 2u
#include "chunk.glsl"

shared Key lows[SUBGROUPS], highs[SUBGROUPS];

// Bounds of the k-th best key. If there are k threads, it is no worse than the worst of the threads' best keys.
void find_bounds(uint wanted, out Key low, out Key high) {
    low = high = own_keys[0];
    [[unroll]] for (uint i = 1u; i < items; i++) low = min(low, own_keys[i]), high = max(high, own_keys[i]);
    if (wanted <= THREADS) high = low;
    [[unroll]] for (uint step = 1u; step < SUBGROUP_SIZE; step *= 2u) {
        low = min(low, subgroup_shuffle_xor(low, step));
        high = max(high, subgroup_shuffle_xor(high, step));
    }
    if (subgroupElect()) lows[gl_SubgroupID] = low, highs[gl_SubgroupID] = high;
    barrier();
    for (uint i = 0u; i < SUBGROUPS; i++) low = min(low, lows[i]), high = max(high, highs[i]);
}

// A threshold that at least `wanted` keys reach, and no more than `wanted` beat. Each round halves the range.
Key find_threshold(uint wanted) {
    Key low, high;
    find_bounds(wanted, low, high);
    while (low < high) {
        Key guess = low + (high - low >> 1);
        uint reached = 0u;
        [[unroll]] for (uint i = 0u; i < items; i++) reached += uint(own_keys[i] <= guess);
        reached = workgroup_reduce(reached);
        barrier();
        if (reached >= wanted) high = guess;
        if (reached <= wanted) low = guess + 1u;
    }
    return high;
}

void main() {
    if (!IS_NONE(next_width) && group_index() == 0u && local_index() == 0u) {
        uint live = live_length(width, row_length);
        next_width.at[0] = live / CHUNK * k + min(live % CHUNK, k);
    }
    if (!find_chunk()) return;
    load_chunk();
    uint wanted = min(k, size);
    choose(find_threshold(wanted), wanted);
    for (uint i = local_index(); i < wanted; i += THREADS) keep(i, chunk * k + i);
}
