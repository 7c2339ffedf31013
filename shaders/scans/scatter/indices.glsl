// An index, of INDEX_KIND and INDEX_BITS, as a row of the result. Negative ones count from the end.
#include "lib/core.glsl"

const uint NOWHERE = ~0u;

#if INDEX_BITS == 64
#define Index uint64_t
#else
#define Index uint
#endif

// NOWHERE if it is out of range.
uint row_of(Index index, uint rows) {
    Index sign = INDEX_KIND == SIGNED ? index >> INDEX_BITS - 1 : Index(0);
    index += sign * Index(rows) - (sign << INDEX_BITS - 1 << 1);
    return index < Index(rows) ? uint(index) : NOWHERE;
}
