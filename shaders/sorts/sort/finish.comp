// The end of the hybrid sort, in place of the passes below the cut. In: the spare keys and values, in order from the
// cut up, so that keys which agree there form runs. Out: both, sorted; but for the `leftovers`, which mend.comp sorts.
//
// A workgroup sorts the runs that start in its slice, a tile of them at a time. A run gets a bin for each of its keys,
// and a key's next bits choose its bin. A counting sort orders the bins, and within one, keys are compared.
// Assumes whole subgroups, up to 32 `items`, and a tile of over ALIGNMENT and under 2^14 keys.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

WRITES(Ranges, uvec2, 8);
UPDATES(Counter, uint, 4);
#define TABLES Ranges leftovers; Counter left;
#include "lib/slice.glsl"
#include "tile.glsl"

const uint ALIGNMENT = 32u; // of a tile's start, so that a row of keys does not straddle lines of the cache
const uint FULL_BIN = 512u; // comparing takes time by the square of a bin's size
const uint COMPARED = 4u;   // at once, which is all of a bin nearly every time

uint own_places[items]; // each key's run; then its bin; then its place
uint first_position, cut_bit;

uint position(uint i) {
    return first_position + i * TEAM;
}

// Adds zero, for a `number` under 2^31, but the compiler cannot know. It then works the positions out afresh, where it
// would have kept a register for each, and left room for only half as many workgroups.
void forget_positions(uint number) {
    first_position += number >> 31;
}

Key bits_of(Key key) {
    return descending ? ~ordered(key) : ordered(key);
}

// Stages where each run starts in the tile, from the key `from` on, and numbers the keys' runs from 1. The end of the
// keys starts one too. Returns how many start, and how many of those before `end`.
uvec2 find_runs(uint start, uint from, uint end, uint n) {
    uint lane = gl_SubgroupInvocationID, first = start + position(0u), found = 0u, owned = 0u, heads = 0u;
    Key above = ordered(key_at(clamp(first - lane, 1u, n) - 1u)), low_bits = (Key(1) << cut_bit) - 1u;
    if (first == lane) above = ~above; // nothing comes before the first key
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Key bits = ordered(own_keys[i]);
        Key previous = subgroup_shuffle(lane < TEAM - 1u ? bits : above, (lane - 1u) % TEAM);
        bool head = (previous ^ bits) > low_bits || n - first == i * TEAM;
        above = bits;
        if (i * TEAM < ALIGNMENT) head = head && first + i * TEAM >= from;
        Lanes votes = LANES_OF(subgroupBallot(head));
        own_places[i] = found + count_lanes(votes & LANES_OF(gl_SubgroupLeMask));
        found += count_lanes(votes);
        heads |= uint(head) << i;
    }
    uint rows = first < end ? min(ceil_div(end - first, TEAM), items) : 0u;
    owned = bitCount(bitfieldExtract(heads, 0, int(rows)));
    uint total, before = scan_subgroups(found | subgroup_reduce(owned) << 16, total) & 0xFFFFu;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        own_places[i] += before;
        if ((heads >> i & 1u) != 0u) staging[own_places[i] - 1u] = position(i);
    }
    barrier();
    return uvec2(total & 0xFFFFu, total >> 16);
}

// A key outside the first `runs` runs has a bin to itself, and so stays where it is.
void choose_bins(uint runs) {
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint run = min(own_places[i] - 1u, runs - 1u), low = staging[run], high = staging[run + 1u];
        uint fraction = uint(bits_of(own_keys[i]) >> cut_bit - 16u) & 0xFFFFu;
        own_places[i] = run == own_places[i] - 1u ? low + (fraction * (high - low) >> 16) : position(i);
    }
    barrier();
}

// Gives each key its slot in its bin, in the high half. Stages each bin's start in 14 bits, with its size above them.
// False if a bin is too full.
bool count_bins() {
    [[unroll]] for (uint i = 0u; i < items; i++) staging[position(i)] = 0u;
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) own_places[i] += atomicAdd(staging[own_places[i]], 0x10000u);
    barrier();
    uint own = local_index() * items, sum = 0u, any = 0u, total;
    [[unroll]] for (uint i = 0u; i < items; i++) sum += staging[own + i], any |= staging[own + i];
    // A full bin sets a bit above the sums, so that one scan serves both.
    uint next = workgroup_exclusive(sum >> 16 | uint(any >= FULL_BIN << 16) << 16, total);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint size = staging[own + i] >> 16;
        staging[own + i] = next + (size << 14);
        next += size;
    }
    barrier();
    forget_positions(total);
    return total == TILE;
}

// What is compared within a bin. The key's top bits are above the cut, and give way to its position, which breaks ties.
Key entry_of(uint i) {
    return (bits_of(own_keys[i]) << 16) + Key(position(i));
}

void rank_in_bins(uint first_key) {
    // From the top: the slot and the bin's size in 9 bits each, and the bin's start.
    [[unroll]] for (uint i = 0u; i < items; i++) {
        own_places[i] = staging[own_places[i] & 0xFFFFu] + (own_places[i] >> 16 << 23);
    }
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) stage((own_places[i] & 0x3FFFu) + (own_places[i] >> 23), entry_of(i));
    barrier();
    forget_positions(first_key);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint first = own_places[i] & 0x3FFFu, size = own_places[i] >> 14 & 0x1FFu, place = first;
        Key own = entry_of(i), other;
        [[unroll]] for (uint j = 0u; j < COMPARED; j++) {
            other = own;
            if (max(j, 1u) < size) unstage(first + j, other);
            place += uint(other < own);
        }
        [[dont_unroll]] for (uint j = COMPARED; j < size; j++) {
            unstage(first + j, other);
            place += uint(other < own);
        }
        own_places[i] = place;
    }
}

// Writes `own` to the places from `first` up to `last`, through shared memory.
#define WRITE_IN_ORDER(own, Type, Target, target, bits) { \
    barrier(); \
    [[unroll]] for (uint i = 0u; i < items; i++) stage(own_places[i], own[i]); \
    barrier(); \
    Target row = Target(uint64_t(target) + uint64_t(start + position(0u)) * (bits / 8)); \
    [[unroll]] for (uint i = 0u; i < items; i++) { \
        Type item; \
        unstage(position(i), item); \
        if (position(i) - first < last - first) row.at[i * TEAM] = UINT(bits)(item); \
    } \
}

uint leave(uint start, uint end) {
    if (local_index() == 0u) leftovers.at[atomicAdd(left.at[0], 1u)] = uvec2(start, end);
    return end;
}

// Where the run ends that has the key at `low`. Steps double until they pass it, and then halve.
uint end_of_run(uint low, uint n) {
    Key run = ordered(key_at(low)) >> cut_bit;
    for (uint high = n, step = TILE; high - low > 1u; step = min(2u * step, 1u << 30)) {
        uint probe = low + min(step, (high - low) / 2u);
        if (ordered(key_at(probe)) >> cut_bit == run) low = probe;
        else high = probe;
    }
    return low + 1u;
}

// Sorts the whole runs in one tile, from the key `from` on. Returns where to go on.
uint finish_tile(uint from, uint end, uint n) {
    uint start = from / ALIGNMENT * ALIGNMENT;
    first_position = first_item();
    forget_positions(from);
    load_tile(start, n);
    uvec2 found = find_runs(start, from, end, n);
    if (found.y == 0u) return start + TILE;
    uint runs = min(found.y, found.x - 1u), first = staging[0], last = staging[runs];
    if (runs == 0u) {
        if (first >= ALIGNMENT) return start + first; // it may fit in a tile that starts with it
        return leave(start + first, end_of_run(start + first, n));
    }
    forget_positions(found.x << 16);
    choose_bins(runs);
    if (!count_bins()) return leave(start + first, start + last);
    rank_in_bins(first);
    forget_positions(last);
    if (keeps_keys) WRITE_IN_ORDER(own_keys, Key, SortedKeys, sorted_keys, KEY_BITS)
#if PAYLOAD_BITS > 0
    WRITE_IN_ORDER(own_values, Payload, SortedValues, sorted_values, PAYLOAD_BITS)
#endif
    return start + last;
}

void main() {
    cut_bit = cut.at[0];
    if (cut_bit == 0u) return;
    from_spare(true);
    uint n = live_length(count, capacity), from, end;
    for (own_slice(n, ALIGNMENT, from, end); from < end; from = finish_tile(from, end, n));
}
