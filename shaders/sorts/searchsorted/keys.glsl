// The arrays a and v, whose types may differ, as keys of one type: that of KEY_BITS and KEY_KIND, which is either a
// wider integer or float64. Floats are converted in integer arithmetic, so the device needs no float64.
#include "lib/order.glsl"
#if KEY_KIND == FLOATING && KEY_BITS == 64
#include "lib/number.glsl"
#endif

Key key_of(Key bits, int kind, int width) {
    if (kind == KEY_KIND && width == KEY_BITS) return ordered(bits);
    if (kind == SIGNED) bits -= bits >> width - 1 << width - 1 << 1; // extends the sign
#if KEY_KIND == FLOATING && KEY_BITS == 64
    return ordered(encode(decode(bits, kind, width / 8)));
#else
    return ordered(bits & KEY_MASK);
#endif
}

#ifdef A_BITS
READS(Sorted, UINT(A_BITS), A_BITS / 8);
#define key_in_a(i) key_of(Key(a.at[i]), A_KIND, A_BITS)
#endif

#ifdef V_BITS
READS(Sought, UINT(V_BITS), V_BITS / 8);
#define key_in_v(i) key_of(Key(v.at[i]), V_KIND, V_BITS)
#endif

// A node of the search tree has four keys, and five children: those of node i are 5 i + 1 to 5 i + 5.
#if KEY_BITS == 64
#define Node u64vec4
#else
#define Node uvec4
#endif
const Key NO_KEY = ~Key(0); // stands past the end of a. It is below no key.
