// A workgroup's chunk: local_size * items keys of one row, held in registers.
// In: rows of keys, of which the first `width` count, and their `indices` (None: their columns).
// Out: shorter rows of the best keys and their indices. These are not sorted, but equal keys keep their order, and the
// earliest are chosen. Assumes whole subgroups, at most 32 `items`, and at most 32,768 keys in a chunk.
// First define TABLES, the further push constants, and MOST_CHOSEN, the room in the list of chosen keys.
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
    TABLES
    Count width;
    Count count;
    uint capacity;
    uint rows_each; // for each step along the first axis
    uint row_length;
    uint next_row_length;
    uint k;
    bool largest;
};

shared uint16_t chosen[MOST_CHOSEN]; // places in the chunk

uint row, chunks, chunk, size;
Key own_keys[items]; // the better, the smaller

// Each subgroup takes a run of the chunk, a key for each lane at a time.
uint place_of(uint i) {
    return (gl_SubgroupID * items + i) * SUBGROUP_SIZE + gl_SubgroupInvocationID;
}

// False if this workgroup has none.
bool find_chunk() {
    chunks = ceil_div(row_length, CHUNK), row = group_index() / chunks, chunk = group_index() % chunks;
    uint live = live_length(width, row_length);
    size = min(live - chunk * CHUNK, CHUNK);
    return row < live_length(count, capacity) * rows_each && chunk * CHUNK < live;
}

// Places past the end are the worst, and come last, so they are never wanted.
void load_chunk() {
    uint start = row * row_length + chunk * CHUNK;
    [[unroll]] for (uint i = 0u; i < items; i++) own_keys[i] = Key(keys.at[start + min(place_of(i), size - 1u)]);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Key key = ordered(own_keys[i]);
        own_keys[i] = place_of(i) >= size ? KEY_MASK : largest ? KEY_MASK - key : key;
    }
}

// A bit for each item that beats the threshold, and one for each that equals it.
uvec2 compare_with(Key threshold) {
    uvec2 found = uvec2(0u);
    [[unroll]] for (uint i = 0u; i < items; i++) found |= uvec2(own_keys[i] < threshold, own_keys[i] == threshold) << i;
    return found;
}

// How many of each there are in the chunk, and in the subgroups `before` this one. Both go through one scan.
uvec2 count_found(uvec2 found, out uvec2 before) {
    uint total, earlier = scan_subgroups(subgroup_reduce(uint(bitCount(found.x) | bitCount(found.y) << 16)), total);
    before = uvec2(earlier & 0xFFFFu, earlier >> 16);
    return uvec2(total & 0xFFFFu, total >> 16);
}

// Lists in `chosen` the keys that beat the threshold and then those that equal it, up to `wanted`. Gives both totals.
uvec2 choose(Key threshold, uint wanted) {
    uvec2 found = compare_with(threshold), next, totals = count_found(found, next);
    next.y += totals.x;
    for (uint left = subgroup_or(found.x | found.y); left != 0u; left &= left - 1u) {
        uint i = uint(findLSB(left));
        bool beats = (found.x >> i & 1u) != 0u, equals = (found.y >> i & 1u) != 0u;
        Lanes better = LANES_OF(subgroupBallot(beats)), equal = LANES_OF(subgroupBallot(equals));
        Lanes earlier = (beats ? better : equal) & LANES_OF(gl_SubgroupLtMask);
        uint rank = (beats ? next.x : next.y) + count_lanes(earlier);
        if ((beats || equals) && rank < wanted) chosen[rank] = uint16_t(place_of(i));
        next += uvec2(count_lanes(better), count_lanes(equal));
    }
    barrier();
    return totals;
}

// Copies the i-th of the chosen to a place in the shorter row.
void keep(uint i, uint place) {
    uint column = chunk * CHUNK + uint(chosen[i]), from = row * row_length + column, to = row * next_row_length + place;
    best_keys.at[to] = keys.at[from];
    best_indices.at[to] = IS_NONE(indices) ? column : indices.at[from];
}
