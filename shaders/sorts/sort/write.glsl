// Writes out a tile that tile.glsl has staged, once `digit_offsets` is set.

uint targets[items]; // where the keys went, for the values to follow

// `left` is how far the end of the staged tile lies beyond this thread's first place.
void write_keys(uint part, bool whole, int left, bool wanted) {
    if (part > 0u) {
        barrier(); // the first half has been read
        STAGE_PART(own_keys, part)
        barrier();
    }
    uint own = local_index();
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        uint i = part * ROWS + row;
        Key key;
        unstage(row * THREADS + own, key);
        targets[i] = digit_offsets[digit_of(key)] + i * THREADS + own;
        if (wanted && (whole || int(i * THREADS) < left)) keys_out.at[targets[i]] = UINT(KEY_BITS)(key);
        own += pace(i, whole ? targets[i] : 0u);
    }
}

void write_values(uint part, bool whole, int left) {
#if PAYLOAD_BITS > 0
    stage_values(part);
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        uint i = part * ROWS + row;
        Payload value;
        unstage(row * THREADS + local_index(), value);
        if (whole || int(i * THREADS) < left) values_out.at[targets[i]] = UINT(PAYLOAD_BITS)(value);
    }
#endif
}

// Not a loop over the parts: NVIDIA's compiler would leave it rolled, and move the keys out of their registers.
void write_parts(bool whole, int left, bool with_keys) {
    write_keys(0u, whole, left, with_keys);
    if (in_halves) write_keys(1u, whole, left, with_keys);
    write_values(0u, whole, left);
    if (in_halves) write_values(1u, whole, left);
}

// `placed` is what stage_keys returned.
void write_tile(uint start, uint n, uint placed) {
    uint size = drops ? placed : min(n - start, TILE);
    // The usual case gets a copy of its own, without the tests.
    if (size == TILE && !IS_NONE(keys_out)) write_parts(true, 0, true);
    else write_parts(false, int(size - local_index()), !IS_NONE(keys_out));
}
