// The device layer of a single-pass scan: each tile publishes its total, and adds up those of the tiles before it.
// No GPU has to promise that an earlier workgroup makes progress, so the wait is limited: after `polls` tries
// a tile works out the missing totals itself (Smith, Levien and Owens, "Decoupled Fallback").
//
// The including shader defines tile_total(), which one whole subgroup calls. If VALUE is not a uint, it also defines
// VALUE_BITS, to_bits() and from_bits(). Bits are a uint, a uint64_t, or past 64 a uint[VALUE_BITS / 32], up to 512.
// `state` starts as zeros.
#ifndef VKKIT_LOOKBACK
#define VKKIT_LOOKBACK
#include "grid.glsl"
#include "workgroup.glsl"

layout(constant_id = 100) const uint polls = 64u;
layout(constant_id = 101) const bool ticket = true;          // for devices that start groups out of order
layout(constant_id = 102) const bool force_fallback = false; // for tests: odd tiles never publish

#ifndef VALUE_BITS
#define VALUE_BITS 32
#define to_bits(value) (value)
#define from_bits(bits) (bits)
#endif

VALUE tile_total(uint tile);

// Each word has a status and 16 bits of the value, so nothing wider than a 32-bit atomic is needed.
// A value is whole when all its words have one status. The first slot is the ticket counter, and each tile has one
// to itself: where neighbours share a line of the cache, their writes hold up everyone who polls it.
UPDATES(State, uint, 4);
const uint STATE_WORDS = VALUE_BITS / 16;
const uint SLOT_WORDS = 32u;
const uint SILENT = 0u, OWN_TOTAL = 1u, RUNNING_TOTAL = 2u;

#if VALUE_BITS > 64
#define StateBits uint[VALUE_BITS / 32]
#define get_word(bits, word) (bits[word / 2u] >> 16u * (word % 2u) & 0xFFFFu)
#define put_word(bits, word, part) bits[word / 2u] = word % 2u == 0u ? (part) : bits[word / 2u] | (part) << 16
#else
#define StateBits UINT(VALUE_BITS)
#define get_word(bits, word) (uint(bits >> 16u * word) & 0xFFFFu)
#define put_word(bits, word, part) bits = word == 0u ? StateBits(part) : bits | StateBits(part) << 16u * word
#endif

shared uint claimed_tile;
shared VALUE carry_in;

#ifdef WATCHED
// In subgroup 0, after look_back(): how many earlier tiles went into the carry, and how many of them it summed itself.
uint tiles_seen = 0u, tiles_redone = 0u;
#endif

uint claim_tile(State state) {
    if (!ticket) return group_index();
    if (gl_LocalInvocationIndex == 0u) claimed_tile = atomicAdd(state.at[0], 1u);
    barrier();
    return claimed_tile;
}

void publish(State state, uint tile, uint status, VALUE value) {
    StateBits bits = to_bits(value);
    [[unroll]] for (uint first = 0u; first < STATE_WORDS; first += SUBGROUP_SIZE) {
        uint word = first + gl_SubgroupInvocationID;
        if (word < STATE_WORDS && !(force_fallback && tile % 2u == 1u)) {
            uint part = get_word(bits, word);
            atomicStore(state.at[(tile + 1u) * SLOT_WORDS + word], status << 16 | part, gl_ScopeDevice, 0, 0);
        }
    }
}

uint peek(State state, uint tile, out VALUE value) {
    uint any_bits = 0u, all_bits = ~0u;
    StateBits bits;
    [[unroll]] for (uint word = 0u; word < STATE_WORDS; word++) {
        uint stored = atomicLoad(state.at[(tile + 1u) * SLOT_WORDS + word], gl_ScopeDevice, 0, 0);
        put_word(bits, word, stored & 0xFFFFu);
        any_bits |= stored;
        all_bits &= stored;
    }
    value = from_bits(bits);
    return any_bits >> 16 == all_bits >> 16 ? any_bits >> 16 : SILENT;
}

// One subgroup looks at a window of tiles at a time, the nearest in lane 0, until one has a running total.
VALUE subgroup_look_back(State state, uint tile) {
    uint lane = gl_SubgroupInvocationID;
    VALUE carry = IDENTITY;
    for (uint end = tile, tries = 0u;;) {
        VALUE value = IDENTITY;
        uint status = lane < end ? peek(state, end - 1u - lane, value) : RUNNING_TOTAL;
        uvec4 finished = subgroupBallot(status == RUNNING_TOTAL);
        bool needed = subgroupBallotExclusiveBitCount(finished) == 0u;
        uvec4 missing = subgroupBallot(needed && status == SILENT);
        if (missing != uvec4(0u) && ++tries < polls) continue;
#ifdef WATCHED
        tiles_seen += subgroupBallotBitCount(subgroupBallot(needed && lane < end));
        tiles_redone += subgroupBallotBitCount(missing);
#endif

        while (missing != uvec4(0u)) {
            uint silent_lane = subgroupBallotFindLSB(missing);
            VALUE total = tile_total(end - 1u - silent_lane);
            if (lane == silent_lane) value = total;
            missing = subgroupBallot(needed && status == SILENT && lane > silent_lane);
        }
        if (!needed) value = IDENTITY;
#if !COMMUTES
        value = SHUFFLE(value, SUBGROUP_SIZE - 1u - lane); // the earliest tile to lane 0
#endif
        carry = combine(subgroup_reduce(value), carry);
        if (finished != uvec4(0u)) return carry;
        end -= SUBGROUP_SIZE;
        tries = 0u;
    }
}

// Tells later tiles this one's total. Whatever work can come between this and look_back() hides the wait.
void announce(State state, uint tile, VALUE total) {
    if (gl_SubgroupID == 0u) publish(state, tile, OWN_TOTAL, total);
}

// The total of all tiles before this one. Every thread must call it, after announce().
VALUE look_back(State state, uint tile, VALUE total) {
    if (gl_SubgroupID == 0u) {
        VALUE carry = subgroup_look_back(state, tile);
        publish(state, tile, RUNNING_TOTAL, combine(carry, total));
        if (subgroupElect()) carry_in = carry;
    }
    barrier();
    return carry_in;
}

#endif
