// Reorders a slice of the keys by their digit, tile by tile, in one workgroup.
#include "tile.glsl"
#include "write.glsl"

// `next` is where the next key with each of this thread's digits goes. Indices count from `origin`.
void reorder_slice(uint start, uint end, uint origin, inout uint next[DIGITS]) {
    for (; start < end; start += TILE) {
        uint own[DIGITS], starts[DIGITS];
        load_tile(start, end);
        if (IS_NONE(values_in)) [[unroll]] for (uint i = 0u; i < items; i++) own_values[i] -= origin;
        rank_keys(false);
        count_digits(own);
        uint placed = stage_keys(own, starts);
        [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
            if (own_digit(i) < RADIX) digit_offsets[own_digit(i)] = next[i] - starts[i];
            next[i] += own[i];
        }
        barrier();
        write_tile(start, end, placed);
        barrier(); // the next tile's counters overwrite the staged keys
    }
}
