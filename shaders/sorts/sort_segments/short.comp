// In: keys and values, cut into `rows` of `row_length`, or else into segments by mark.comp's `heads`.
// Out: each segment that fits in a tile, sorted on `bits` bits from `low_bit` on. Longer ones are left alone.
// Of a row, the first `width` keys count, and the first `kept` results are written.
// A workgroup takes the segments that start in its `window` of positions, as many at a time as a tile holds.
// Assumes whole subgroups, an even `items` under 32, a tile of under 65,536 keys, and `heads` padded by a tile.
#version 460
#include "lib/order.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 8u;
layout(constant_id = 2) const bool rows = false;
const uint THREADS = gl_WorkGroupSize.x, TILE = THREADS * items;

#define OP MAX
#define IDENTITY 0u
#include "lib/grid.glsl"
#include "lib/workgroup.glsl"
#include "merge.glsl"

READS(Keys, UINT(KEY_BITS), KEY_BITS / 8);
WRITES(SortedKeys, UINT(KEY_BITS), KEY_BITS / 8);
READS(Heads, uint, 4);
#if PAYLOAD_BITS == 0
#define Stored uint
#else
#define Stored UINT(PAYLOAD_BITS)
#endif
READS(Values, Stored, PAYLOAD_BITS == 0 ? 4 : PAYLOAD_BITS / 8);
WRITES(SortedValues, Stored, PAYLOAD_BITS == 0 ? 4 : PAYLOAD_BITS / 8);

layout(push_constant) uniform Arguments {
    Keys keys;
    Values values; // None: each key's value is its index in its row, or for segments in the whole array
    SortedKeys sorted_keys; // None: nobody wants them
    SortedValues sorted_values;
    Heads heads;
    Count width;
    Count count;
    uint capacity;
    uint keys_each; // for each step along the first axis
    uint row_length;
    uint kept;
    uint window;
    uint low_bit;
    uint bits;
    bool descending;
};

shared uint stop;

// Bit i is set if a segment starts at position + i, for i from 0 to `items`. The end of the keys, n, is such a head.
uint heads_from(uint position, uint n) {
    uint found = 0u;
    if (rows) {
        uint i = (row_length - position % row_length) % row_length;
        for (; i <= items && position + i <= n; i += row_length) found |= 1u << i;
    } else {
        uint word = position / 32u, bit = position % 32u;
        found = heads.at[word] >> bit | heads.at[word + 1u] << 1 << 31u - bit;
    }
    return found & ~0u >> 31u - items;
}

// Sets merge.glsl's bounds. Returns the place of the first head from `limit` on, or else of the last, or else 0.
uint find_segments(uint own_heads, uint limit) {
    uint first = local_index() * items, last;
    uint start = workgroup_exclusive(own_heads == 0u ? 0u : first + uint(findMSB(own_heads)), last);
    starts[local_index()] = uint16_t(start);
    uint later = own_heads & ~1u, past = limit > first + items ? 0u : later & ~0u << max(limit, first) - first;
    if (later != 0u) ends[(start + items - 1u) / items] = uint16_t(first + uint(findLSB(later)));
    if (past != 0u && start < limit) stop = first + uint(findLSB(past));
    barrier();
    if (last < limit) return last;
    return stop;
}

// Here a thread's items lie THREADS apart, so that neighbouring threads have neighbouring addresses.
uint place_of(uint i) { return i * THREADS + local_index(); }

// Puts what was loaded into its sorted order.
void permute(inout Key loaded[items]) {
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) staged[slot(place_of(i))] = loaded[i];
    barrier();
    [[unroll]] for (uint i = 0u; i < items; i++) loaded[i] = staged[slot(own_sources[i])];
}

void sort_batch(uint start, uint size, uint own_heads) {
    // The keys move as they were loaded, so NaNs and zeros keep their bits. A value wider than a Key moves in halves.
    const bool HALVES = PAYLOAD_BITS == 64 && KEY_BITS < 64;
    bool has_values = PAYLOAD_BITS > 0 && !IS_NONE(values);
    uint live = live_length(width, row_length);
    Key loaded[items], low[items], high[items];
    uint counted = 0u;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        bool counts = place_of(i) < size && (!rows || live == row_length || place_of(i) % row_length < live);
        counted |= uint(counts) << i;
        loaded[i] = low[i] = high[i] = Key(0);
        if (counts) loaded[i] = Key(keys.at[start + place_of(i)]);
        if (counts && has_values) {
            Stored value = values.at[start + place_of(i)];
            low[i] = Key(value), high[i] = Key(uint64_t(value) >> 32);
        }
    }
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Key key = (descending ? ~ordered(loaded[i]) : ordered(loaded[i])) >> low_bit & KEY_MASK >> KEY_BITS - bits;
        staged[slot(place_of(i))] = (counted & 1u << i) != 0u ? key : KEY_MASK;
    }
    barrier();
    sort_tile(size, own_heads);

    [[unroll]] for (uint i = 0u; i < items; i++) own_sources[i] = uint(sources[slot(min(place_of(i), size - 1u))]);
    if (!IS_NONE(sorted_keys)) permute(loaded);
    if (has_values) permute(low);
    if (has_values && HALVES) permute(high);
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint to = start + place_of(i);
        bool cuts = rows && kept < row_length;
        if (place_of(i) >= size || (cuts && to % row_length >= kept)) continue;
        if (cuts) to = to / row_length * kept + to % row_length;
        uint index = rows ? own_sources[i] % row_length : start + own_sources[i];
        if (!IS_NONE(sorted_keys)) sorted_keys.at[to] = UINT(KEY_BITS)(loaded[i]);
        if (has_values) sorted_values.at[to] = Stored(HALVES ? join_halves(uvec2(low[i], high[i])) : low[i]);
        else if (PAYLOAD_BITS > 0) sorted_values.at[to] = Stored(index);
    }
}

void main() {
    uint n = live_length(count, capacity) * keys_each, start = group_index() * window, end = min(start + window, n);
    while (start < end) {
        uint own_heads = heads_from(start + local_index() * items, n);
        bool at_head = (heads_from(start, n) & 1u) != 0u; // if not, only look for the next one
        uint size = find_segments(own_heads, at_head ? end - start : 1u);
        if (at_head && size > 0u) sort_batch(start, size, own_heads);
        start += size > 0u ? size : TILE;
        barrier();
    }
}
