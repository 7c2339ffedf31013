// What a cell of the result holds while values gather in it. The result's numbers are of KEY_KIND and KEY_BITS.
// For the OP SUM, that is the sum's bits. MIN and MAX are both a maximum of unsigned ranks, in which NaN is highest.
// Either way the identity is zero, so one fill starts any result.
#include "lib/order.glsl"

#define Cell Key

#if KEY_BITS == 32
#define Float float
#define as_float uintBitsToFloat
#define as_bits floatBitsToUint
#else
#define Float double
#define as_float uint64BitsToDouble
#define as_bits doubleBitsToUint64
#endif

#if OP != SUM
#define combine max
#elif KEY_KIND == FLOATING
#define combine(a, b) as_bits(as_float(a) + as_float(b))
#else
#define combine(a, b) ((a) + (b))
#endif

// Turns the order of the numbers around. It is its own inverse.
Key mirrored(Key bits) {
    return OP != MIN ? bits : KEY_KIND == FLOATING ? bits + KEY_SIGN : ~bits;
}

// From the bits of a value of that `width`, which may be narrower than the result.
Cell to_cell(Key bits, int width) {
    if (KEY_KIND == SIGNED) bits -= bits >> width - 1 << width - 1 << 1; // extends the sign
    if (KEY_KIND == FLOATING && width == 16) bits = floatBitsToUint(unpackHalf2x16(uint(bits)).x);
    return OP == SUM ? bits : ordered(mirrored(bits));
}

// The bits of a minimum or a maximum.
Key from_cell(Cell rank) {
#if KEY_KIND == FLOATING
    if (rank == KEY_INFINITY) return Key(0);
    if (rank == KEY_MASK) return KEY_SIGN - 1u; // a NaN
    return mirrored(rank < KEY_INFINITY ? KEY_INFINITY - rank + KEY_SIGN : rank - KEY_INFINITY);
#else
    return mirrored(ordered(rank));
#endif
}
