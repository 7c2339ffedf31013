// Part of tile.glsl. If PAIRED, a key and its value lie side by side between passes, so that a pass scatters half as
// many runs. The first half of the pairs then fill the keys' buffer, and the rest the values'.
// Assumes 32-bit keys and values, and an even capacity.
#if PAIRED
SOURCE(Pairs, uvec2, 8);
TARGET(SortedPairs, uvec2, 8);

#define READS_PAIRS (turn > 0u)
#define WRITES_PAIRS (!is_last)

uint first_half() {
    return capacity / 2u;
}

Pairs pairs_from(uint index) {
    bool first = index < first_half();
    return Pairs((first ? uint64_t(keys_in) : uint64_t(values_in)) + 8ul * (first ? index : index - first_half()));
}

void write_pair(uint index, uint key, uint value) {
    bool first = index < first_half();
    SortedPairs pairs = SortedPairs(first ? uint64_t(keys_out) : uint64_t(values_out));
    pairs.at[first ? index : index - first_half()] = uvec2(key, value);
}

#define key_at(index) (READS_PAIRS ? pairs_from(index).at[0].x : keys_in.at[index])
#else
#define READS_PAIRS false
#define WRITES_PAIRS false
#define write_pair(index, key, value)
#define key_at(index) Key(keys_in.at[index])
#endif
