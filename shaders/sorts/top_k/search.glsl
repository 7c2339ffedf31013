// A row's search for its k-th best key, which fixes a digit at a time from the top. It starts as zeros.
#include "lib/core.glsl"

const uint RADIX = 256u;

struct Search {
    uint64_t prefix, fixed_bits;
    uint better;        // how many keys have a better prefix
    uint settled;       // if all that have this one are wanted, no further digit matters
    uint counts[RADIX]; // of those, for each value of the next digit
};

UPDATES(Searches, Search, 8);
