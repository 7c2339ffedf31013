// In: rows of keys, of which the first `width` count, and their `indices` (None: their columns). A workgroup takes a
// chunk of local_size * items keys of one row. Out: each chunk's `k` best and their indices, as shorter rows of which
// the first `next_width` count. They are not sorted, but equal keys keep their order, and the earliest are chosen.
// The chunk stays in registers while a bisection finds its k-th best key.
// Assumes whole subgroups, at most 32 `items` and 32,768 keys in a chunk, and a `k` of at most half of a chunk.
#version 460
#include "lib/order.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 32u;
const uint THREADS = gl_WorkGroupSize.x, CHUNK = THREADS * items;
#include "lib/grid.glsl"
#include "lib/workgroup.glsl"

READS(Keys, UINT(KEY_BITS), KEY_BITS / 8);
READS(Indices, uint, 4);
WRITES(BestKeys, UINT(KEY_BITS), KEY_BITS / 8);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Keys keys;
    Indices indices;
    BestKeys best_keys;
    Words best_indices;
    Words next_width; // may be None
    Count width;
    Count count;
    uint capacity;
    uint rows_each; // for each step along the first axis
    uint row_length;
    uint next_row_length;
    uint k;
    bool largest;
};

shared Key lows[SUBGROUPS], highs[SUBGROUPS];
shared uint16_t chosen[CHUNK / 2u]; // places in the chunk

Key own_keys[items]; // the better, the smaller

// Each subgroup takes a run of the chunk, a key for each lane at a time.
uint place_of(uint i) {
    return (gl_SubgroupID * items + i) * SUBGROUP_SIZE + gl_SubgroupInvocationID;
}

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

// Lists the keys that beat the threshold, and then those that equal it.
void choose(Key threshold, uint wanted) {
    uint own_better = 0u, own_equal = 0u, total; // a bit for each item
    [[unroll]] for (uint i = 0u; i < items; i++) {
        own_better |= uint(own_keys[i] < threshold) << i;
        own_equal |= uint(own_keys[i] == threshold) << i;
    }
    uint counts = uint(bitCount(own_better) | bitCount(own_equal) << 16); // both go through one scan
    uint before = scan_subgroups(subgroup_reduce(counts), total);
    uint next_better = before & 0xFFFFu, next_equal = (total & 0xFFFFu) + (before >> 16);
    for (uint left = subgroup_or(own_better | own_equal); left != 0u; left &= left - 1u) {
        uint i = uint(findLSB(left));
        bool beats = (own_better >> i & 1u) != 0u, equals = (own_equal >> i & 1u) != 0u;
        Lanes better = LANES_OF(subgroupBallot(beats)), equal = LANES_OF(subgroupBallot(equals));
        Lanes earlier = (beats ? better : equal) & LANES_OF(gl_SubgroupLtMask);
        uint rank = (beats ? next_better : next_equal) + count_lanes(earlier);
        if ((beats || equals) && rank < wanted) chosen[rank] = uint16_t(place_of(i));
        next_better += count_lanes(better), next_equal += count_lanes(equal);
    }
    barrier();
}

void main() {
    uint chunks = ceil_div(row_length, CHUNK), row = group_index() / chunks, chunk = group_index() % chunks;
    uint live = live_length(width, row_length), column = chunk * CHUNK, start = row * row_length + column;
    if (!IS_NONE(next_width) && group_index() == 0u && local_index() == 0u) {
        next_width.at[0] = live / CHUNK * k + min(live % CHUNK, k);
    }
    if (row >= live_length(count, capacity) * rows_each || column >= live) return;

    // Places past the end are the worst, and come last, so they are never chosen.
    uint size = min(live - column, CHUNK), wanted = min(k, size);
    [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = Key(keys.at[start + min(place_of(i), size - 1u)]);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Key key = ordered(own_keys[i]);
        own_keys[i] = place_of(i) >= size ? KEY_MASK : largest ? KEY_MASK - key : key;
    }
    choose(find_threshold(wanted), wanted);

    for (uint i = local_index(); i < wanted; i += THREADS) {
        uint place = uint(chosen[i]), to = row * next_row_length + chunk * k + i;
        best_keys.at[to] = keys.at[start + place];
        best_indices.at[to] = IS_NONE(indices) ? column + place : indices.at[start + place];
    }
}
