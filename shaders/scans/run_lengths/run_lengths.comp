// In: x. Out: the first element of each run of equal ones in `values`, its length in `counts`, and how many `runs`.
// Equal is as in lib/order.glsl: all NaNs are, and so are both zeros. A thread keeps only a bit for each element, so
// tiles can be large. Assumes whole subgroups, and items a multiple of 4, up to 64.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

// Of some elements: how many runs start among them, and where the last of those does.
#define VALUE uvec2
#define IDENTITY uvec2(0u)
#define COMBINE(earlier, later) uvec2(earlier.x + later.x, max(earlier.y, later.y))
#define VALUE_BITS 64
#define to_bits join_halves
#define from_bits halves_of
#include "lib/lookback.glsl"
#include "lib/order.glsl"

READS(Elements, UINT(KEY_BITS), KEY_BITS / 8);
READS(Quads, UVEC4(KEY_BITS), KEY_BITS / 2);
WRITES(Values, UINT(KEY_BITS), KEY_BITS / 8);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Elements x;
    Values values;
    Words counts;
    Words runs;
    State state;
    Count count;
    uint capacity;
};

const uint ROWS = items / 4u, TILE_QUADS = gl_WorkGroupSize.x * ROWS;

// Bit i is set if a run starts at the quad's element i. It has no branch, so that a thread's loads can overlap.
uint starts_in(uint quad, uint n) {
    uint live = min(n - min(4u * quad, n), 4u), first = live > 0u ? 4u * quad : 0u, bits = uint(first == 0u);
    UVEC4(KEY_BITS) loaded = Quads(x).at[first / 4u];
    Key before = ordered(Key(x.at[max(first, 1u) - 1u]));
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        Key key = ordered(Key(loaded[i]));
        bits |= uint(key != before) << i;
        before = key;
    }
    return bits & (1u << live) - 1u;
}

// The fallback only ever needs whole tiles, since a later one exists.
uvec2 tile_total(uint tile) {
    uvec2 total = IDENTITY;
    for (uint i = gl_SubgroupInvocationID; i < TILE_QUADS; i += SUBGROUP_SIZE) {
        uint quad = tile * TILE_QUADS + i, bits = starts_in(quad, capacity);
        if (bits != 0u) total = uvec2(total.x + bitCount(bits), 4u * quad + findMSB(bits));
    }
    return subgroup_reduce(total);
}

// For writing, a subgroup's stretch is dealt out afresh in turns of an element a lane, so that neighbours write to
// neighbours. These have a bit for each turn: where a run starts at this lane, and where one is yet to be written.
uvec2 own_starts = uvec2(0u), unwritten;

void deal_out(uvec2 found) {
    uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        own_starts |= (subgroup_shuffle(found, (i * SUBGROUP_SIZE + lane) / 4u) >> lane % 4u & 0x11111111u) << i;
    }
    if (items <= 32u) own_starts.y = 0u;
    unwritten = subgroup_or(own_starts);
}

// A batch of turns, whose loads overlap.
const uint BATCH = 4u;
uint turn_firsts[BATCH];
bool starts[BATCH];
Key loaded[BATCH];

// Takes the next turns that have any start. False if there are none.
bool fetch(uint first) {
    if (unwritten == uvec2(0u)) return false;
    [[unroll]] for (uint i = 0u; i < BATCH; i++) {
        uvec2 turn = unwritten.x != 0u ? uvec2(unwritten.x & -unwritten.x, 0u) : uvec2(0u, unwritten.y & -unwritten.y);
        unwritten ^= turn;
        turn_firsts[i] = first + (turn.x != 0u ? findLSB(turn.x) : 32 + findLSB(turn.y)) * SUBGROUP_SIZE;
        starts[i] = (own_starts & turn) != uvec2(0u);
        if (starts[i]) loaded[i] = Key(x.at[turn_firsts[i] + gl_SubgroupInvocationID]);
    }
    return true;
}

// Writes the runs that start in the batch, and the lengths of those that end there.
void write_batch(inout uvec2 before) {
    [[unroll]] for (uint i = 0u; i < BATCH; i++) {
        uvec4 all_starts = subgroupBallot(starts[i]), earlier = all_starts & gl_SubgroupLtMask;
        uint run = before.x + count_lanes(LANES_OF(earlier)), found = count_lanes(LANES_OF(all_starts));
        uint previous = run > before.x ? turn_firsts[i] + subgroupBallotFindMSB(earlier) : before.y;
        if (starts[i]) values.at[run] = UINT(KEY_BITS)(loaded[i]);
        if (starts[i] && run > 0u) counts.at[run - 1u] = turn_firsts[i] + gl_SubgroupInvocationID - previous;
        if (found > 0u) before = uvec2(before.x + found, turn_firsts[i] + subgroupBallotFindMSB(all_starts));
    }
}

void main() {
    uint tile = claim_tile(state), n = live_length(count, capacity), quads = ceil_div(n, 4u);
    if (tile > 0u && tile * TILE_QUADS >= quads) return;

    // A subgroup owns a stretch of the tile, and reads it in rows of one quad a lane.
    uint first = tile * TILE_QUADS + gl_SubgroupID * SUBGROUP_SIZE * ROWS, own_first = first + gl_SubgroupInvocationID;
    uvec2 found = uvec2(0u);
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        found[row / 8u] |= starts_in(own_first + row * SUBGROUP_SIZE, n) << row % 8u * 4u;
    }
    uint number = bitCount(found.x) + bitCount(found.y);
    uint last = found.y != 0u ? 32 + findMSB(found.y) : findMSB(found.x);
    uvec2 own = uvec2(number, number > 0u ? 4u * (own_first + last / 4u * SUBGROUP_SIZE) + last % 4u : 0u);
    uvec2 total, within = scan_subgroups(subgroup_reduce(own), total);
    announce(state, tile, total);
    deal_out(found);
    bool more = fetch(4u * first);
    uvec2 carry = look_back(state, tile, total), before = combine(carry, within);

    for (; more; more = fetch(4u * first)) write_batch(before);
    if (gl_LocalInvocationID.x == 0u && (tile + 1u) * TILE_QUADS >= quads) {
        total = combine(carry, total);
        runs.at[0] = total.x;
        if (total.x > 0u) counts.at[total.x - 1u] = n - total.y;
    }
}
