// Writes out a tile that tile.glsl has staged, once `digit_offsets` is set.

uint targets[items]; // where the keys went, for the values to follow; or the keys, if they are to go as pairs

// `left` is how far the end of the staged tile lies beyond this thread's first place.
void write_keys(uint part, bool whole, int left, bool wanted, bool as_pairs) {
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
        if (as_pairs) {
            targets[i] = uint(key);
            continue;
        }
        targets[i] = digit_offsets[digit_of(key)] + i * THREADS + own;
        if (wanted && (whole || int(i * THREADS) < left)) keys_out.at[targets[i]] = UINT(KEY_BITS)(key);
        own += pace(i, whole ? targets[i] : 0u);
    }
}

void write_values(uint part, bool whole, int left, bool as_pairs) {
#if PAYLOAD_BITS > 0
    stage_values(part);
    uint own = local_index();
    [[unroll]] for (uint row = 0u; row < ROWS; row++) {
        uint i = part * ROWS + row;
        Payload value;
        unstage(row * THREADS + own, value);
        bool live = whole || int(i * THREADS) < left;
        if (as_pairs) {
            uint target = digit_offsets[digit_of(Key(targets[i]))] + i * THREADS + own;
            if (live) write_pair(target, targets[i], value);
            own += pace(i, whole ? target : 0u);
        } else if (live) {
            values_out.at[targets[i]] = UINT(PAYLOAD_BITS)(value);
        }
    }
#endif
}

// Not a loop over the parts: NVIDIA's compiler would leave it rolled, and move the keys out of their registers.
void write_parts(bool whole, int left, bool with_keys, bool as_pairs) {
    write_keys(0u, whole, left, with_keys, as_pairs);
    if (as_pairs) write_values(0u, whole, left, true);
    if (in_halves) write_keys(1u, whole, left, with_keys, as_pairs);
    if (!as_pairs) write_values(0u, whole, left, false);
    if (in_halves) write_values(1u, whole, left, as_pairs);
}

// `placed` is what stage_keys returned.
void write_tile(uint start, uint n, uint placed) {
    uint size = drops ? placed : min(n - start, TILE);
    int left = int(size - local_index());
    // The usual cases get copies of their own, without the tests.
#if PAIRED
    if (WRITES_PAIRS) {
        if (size == TILE) write_parts(true, 0, true, true);
        else write_parts(false, left, true, true);
        return;
    }
#endif
    if (size == TILE && writes_keys()) write_parts(true, 0, true, false);
    else write_parts(false, left, writes_keys(), false);
}

// For a pass that changes nothing: writes the loaded tile to where it was.
void copy_tile(uint start, uint n) {
    uint first = start + first_item();
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint index = first + i * TEAM;
        if (index < n && WRITES_PAIRS) write_pair(index, own_keys[i], own_values[i]);
        if (index < n && !WRITES_PAIRS && writes_keys()) keys_out.at[index] = UINT(KEY_BITS)(own_keys[i]);
        if (index < n && !WRITES_PAIRS && PAYLOAD_BITS > 0) values_out.at[index] = UINT(STORED_BITS)(own_values[i]);
    }
}
