// A 64-bit word of the bits that are set in some key, then one of those that are clear in some key. Both start as 0.
// The keys differ in the bits that are in both.
UPDATES(Seen, uint, 4);

// Every lane of a subgroup must call it.
void add_seen(Seen seen, Key set, Key clear) {
    uvec4 halves = subgroup_or(uvec4(halves_of(uint64_t(set)), halves_of(uint64_t(clear))));
    uint lane = gl_SubgroupInvocationID;
    if (lane < 4u && (halves[lane] & ~atomicLoad(seen.at[lane], gl_ScopeDevice, 0, 0)) != 0u) {
        atomicOr(seen.at[lane], halves[lane]);
    }
}
