// Numbers as unsigned integers that compare as NumPy sorts them: -0.0 ties with 0.0, and NaNs of either sign
// come last. Define KEY_BITS (8 to 64) and KEY_KIND (UNSIGNED, SIGNED or FLOATING) first.
#ifndef VKKIT_ORDER
#define VKKIT_ORDER
#include "core.glsl"

// A number's bits in a register.
#if KEY_BITS == 64
#define Key uint64_t
#else
#define Key uint
#endif

const Key KEY_MASK = ~Key(0) >> (KEY_BITS == 64 ? 0 : 32 - KEY_BITS);
const Key KEY_SIGN = Key(1) << KEY_BITS - 1;

#if KEY_KIND == UNSIGNED
const Key LEAST_KEY = Key(0), GREATEST_KEY = KEY_MASK;
Key ordered(Key key) { return key; }
#elif KEY_KIND == SIGNED
const Key LEAST_KEY = KEY_SIGN, GREATEST_KEY = KEY_SIGN - 1u;
Key ordered(Key key) { return key + KEY_SIGN & KEY_MASK; }
#else
const Key KEY_INFINITY = KEY_SIGN - (Key(1) << (KEY_BITS == 16 ? 10 : KEY_BITS == 32 ? 23 : 52));
const Key LEAST_KEY = KEY_SIGN | KEY_INFINITY, GREATEST_KEY = KEY_MASK;

// Counts up from minus infinity.
Key ordered(Key key) {
    Key magnitude = KEY_BITS == 64 ? min(key, key + KEY_SIGN) : key & KEY_SIGN - 1u;
    return magnitude > KEY_INFINITY ? KEY_MASK : key >= KEY_SIGN ? KEY_INFINITY - magnitude : KEY_INFINITY + magnitude;
}
#endif

#endif
