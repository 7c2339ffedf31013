// In: keys and values that fit in one tile. Out: both, sorted. One workgroup runs every pass, in shared memory.
// The passes cover the bits from `shift` up to `high_bit`.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

#define TABLES uint high_bit;
#include "tile.glsl"
#include "write.glsl"

void main() {
    begin_pass();
    uint n = live_length(count, capacity);
    if (n == 0u) return;
    load_tile(0u, n);
    for (uint digit = local_index(); digit < RADIX; digit += THREADS) digit_offsets[digit] = 0u;

    for (;; digit_shift += digit_bits) {
        digit_mask = (1u << min(digit_bits, high_bit - digit_shift)) - 1u;
        uint own[DIGITS], starts[DIGITS];
        rank_keys(false);
        count_digits(own);
        stage_keys(own, starts);
        barrier();
        if (digit_shift + digit_bits >= high_bit) break;

        [[unroll]] for (uint i = 0u; i < items; i++) unstage(first_item() + i * TEAM, own_keys[i]);
#if PAYLOAD_BITS > 0
        stage_values(0u);
        [[unroll]] for (uint i = 0u; i < items; i++) unstage(first_item() + i * TEAM, own_values[i]);
#endif
        barrier(); // the next pass's counters overwrite what was staged
    }
    write_tile(0u, n, n);
}
