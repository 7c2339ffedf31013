// In: x, one column of count * per_count live rows, and its heads (segmented.glsl). Out: each segment's running total.
// One pass: a workgroup scans a tile of local_size * items rows, and looks back through `state` no further than a head.
// A lone tile has no state. Assumes whole subgroups, items a multiple of 4, and at most 15 VALUE_WORDS.
#version 460
#include "segmented.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;

Segmented shuffled(Segmented own, uint lane) {
    [[unroll]] for (uint i = 0u; i < VALUE_WORDS; i++) own.value.word[i] = subgroup_shuffle(own.value.word[i], lane);
    return Segmented(own.value, subgroup_shuffle(own.has_head, lane));
}

#if VALUE_WORDS == 1
#define VALUE_BITS 64
uint64_t to_bits(Segmented own) { return join_halves(uvec2(own.value.word[0], own.has_head)); }
Segmented from_bits(uint64_t bits) { return Segmented(Value(uint[1](uint(bits))), uint(bits >> 32)); }
#else
#define VALUE_BITS (32 * VALUE_WORDS + 32)
uint[VALUE_WORDS + 1] to_bits(Segmented own) {
    uint bits[VALUE_WORDS + 1];
    [[unroll]] for (uint i = 0u; i < VALUE_WORDS; i++) bits[i] = own.value.word[i];
    bits[VALUE_WORDS] = own.has_head;
    return bits;
}

Segmented from_bits(uint bits[VALUE_WORDS + 1]) {
    Value value;
    [[unroll]] for (uint i = 0u; i < VALUE_WORDS; i++) value.word[i] = bits[i];
    return Segmented(value, bits[VALUE_WORDS]);
}
#endif

#define VALUE Segmented
#define IDENTITY NO_ROWS
#define COMBINE join
#define SHUFFLE shuffled
#include "lib/lookback.glsl"

layout(push_constant) uniform Arguments {
    ARRAYS
    Heads heads;
    State state;
    Count count;
    uint capacity, per_count;
    uint line_rows;
    uint exclusive;
};

#include "arrays.glsl"

const uint RUNS = items / 4u;
const uint TILE = gl_WorkGroupSize.x * items;

// Scans a run in place, and gives its total.
Segmented scan_run(inout Value values[4], uint run_heads) {
    [[unroll]] for (uint i = 1u; i < 4u; i++) {
        if ((run_heads >> i & 1u) == 0u) values[i] = merge(values[i - 1u], values[i]);
    }
    return Segmented(values[3], uint(run_heads != 0u));
}

// The fallback only ever needs whole tiles, since a later one exists.
Segmented tile_total(uint tile) {
    Segmented total = NO_ROWS;
    for (uint first = 0u; first < TILE / 4u; first += SUBGROUP_SIZE) {
        uint run = tile * (TILE / 4u) + first + gl_SubgroupInvocationID;
        Value values[4] = load_run(run, 0u);
        total = join(total, subgroup_reduce(scan_run(values, four_heads(heads, line_rows, 4u * run))));
    }
    return total;
}

// As announce() and look_back(), but nothing before a head matters. So later tiles need not wait for a tile that has
// one, and a tile whose first thread `starts_with_head` need not look back.
Segmented before_tile(uint tile, Segmented total, bool starts_with_head) {
    if (gl_SubgroupID == 0u) {
        publish(state, tile, total.has_head != 0u ? RUNNING_TOTAL : OWN_TOTAL, total);
        Segmented carry = NO_ROWS;
        if (!subgroup_first(starts_with_head)) carry = subgroup_look_back(state, tile);
        if (total.has_head == 0u) publish(state, tile, RUNNING_TOTAL, join(carry, total));
        if (subgroupElect()) carry_in = carry;
    }
    barrier();
    return carry_in;
}

void main() {
    uint tile = IS_NONE(state) ? 0u : claim_tile(state), n = live_length(count, capacity) * per_count;
    if (tile * TILE >= n) return;

    // A subgroup owns a stretch of the tile, and a lane every SUBGROUP_SIZE-th run of that.
    // Past the end it reads the last run again, which changes nothing before the end.
    uint first = tile * (TILE / 4u) + gl_SubgroupID * SUBGROUP_SIZE * RUNS + gl_SubgroupInvocationID;
    Value values[RUNS][4];
    uint runs[RUNS], own_heads[RUNS];
    [[unroll]] for (uint r = 0u; r < RUNS; r++) {
        runs[r] = min(first + r * SUBGROUP_SIZE, (n - 1u) / 4u);
        values[r] = load_run(runs[r], 0u);
    }
    if (IS_NONE(heads)) { // one branch for all the runs, so that their loads overlap
        [[unroll]] for (uint r = 0u; r < RUNS; r++) own_heads[r] = regular_heads(line_rows, 4u * runs[r]);
    } else {
        [[unroll]] for (uint r = 0u; r < RUNS; r++) own_heads[r] = marked_heads(heads, 4u * runs[r]);
    }

    // Scan the stretch. A lane's first `open` elements come before its first head, so they still lack what precedes it.
    Segmented running = NO_ROWS;
    uint open = 0u;
    [[unroll]] for (uint r = 0u; r < RUNS; r++) {
        Segmented own = scan_run(values[r], own_heads[r]), before = join(running, subgroup_exclusive(own));
        running = shuffled(join(before, own), SUBGROUP_SIZE - 1u);
        uint headless = uint(findLSB(own_heads[r] | 16u));
        if (before.has_head == 0u) open += headless;
        Value previous = before.value;
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            Value including = i < headless ? merge(before.value, values[r][i]) : values[r][i];
            values[r][i] = exclusive == 0u ? including : (own_heads[r] >> i & 1u) == 0u ? previous : NOTHING;
            previous = including;
        }
    }

    Segmented total, carry = scan_subgroups(running, total);
    if (!IS_NONE(state)) carry = join(before_tile(tile, total, (own_heads[0] & 1u) != 0u), carry);

    [[unroll]] for (uint r = 0u; r < RUNS; r++) {
        [[unroll]] for (uint i = 0u; i < 4u; i++) {
            if (4u * r + i < open) values[r][i] = merge(carry.value, values[r][i]);
        }
        uint run = first + r * SUBGROUP_SIZE;
        if (4u * run + 4u <= n) {
            store_run(run, values[r]);
        } else {
            [[unroll]] for (uint i = 0u; i < 3u; i++) if (4u * run + i < n) store(4u * run + i, values[r][i]);
        }
    }
}
