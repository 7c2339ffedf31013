// Finds a key's bin. Include it after push constants with the members of KeyBins, from vkkit/stages/scans/bins.py.

// How far a number is above the least that is counted.
float height(Key key) {
#if KEY_KIND != FLOATING
    return float(ordered(key) - least);
#elif KEY_BITS == 16
    return unpackHalf2x16(key).x - unpackHalf2x16(origin).x;
#elif KEY_BITS == 32
    return uintBitsToFloat(key) - uintBitsToFloat(origin);
#elif HAS_FLOAT64
    return float(uint64BitsToDouble(key) - uint64BitsToDouble(origin));
#else
    return 0.0;
#endif
}

// The bin, among those within `margin` of an estimate, by the exact bounds.
uint search(Key key, float place) {
    uint low = clamp(uint(max(place + 0.5 - margin, 0.0)), first_bin, last_bin);
    uint high = clamp(uint(place + 0.5 + margin), first_bin, last_bin);
    while (low < high) {
        uint middle = (low + high + 1u) / 2u;
        if (ordered(key) >= Key(firsts.at[middle])) low = middle;
        else high = middle - 1u;
    }
    return low;
}
