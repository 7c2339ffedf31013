// How an OUTPUT becomes the Number that is accumulated, and back, for the OP and the output's KIND and BITS.
// Integer sums are unsigned, so they wrap. Minima and maxima work on bits that order as the numbers do,
// with NaN at whichever end wins: a subgroup's min and max of floats would drop it.
// AS_BITS: for those on a device without float64, INPUT and OUTPUT are a double's bits.
#include "lib/core.glsl"

#define Bits UINT(BITS)
const Bits SIGN = Bits(1) << BITS - 1;

#if BITS == 32
#define float_bits floatBitsToUint
#define bits_float uintBitsToFloat
const Bits INFINITE = 0x7F800000u;
#else
#ifdef AS_BITS
#define float_bits Bits
#define bits_float Bits
#else
#define float_bits doubleBitsToUint64
#define bits_float uint64BitsToDouble
#endif
const Bits INFINITE = 0x7FF0000000000000ul;
#endif

#if KIND == FLOATING && OP == SUM
#define Number OUTPUT
#define number_bits float_bits
#define bits_number bits_float
#else
#define Number Bits
#define number_bits(value) (value)
#define bits_number(bits) (bits)
#endif

#if OP == MIN
#define NEUTRAL (~Bits(0))
#else
#define NEUTRAL Bits(0)
#endif

#if OP == SUM || KIND == UNSIGNED
Number lift(OUTPUT number) { return Number(number); }
OUTPUT lower(Number value) { return OUTPUT(value); }
#elif KIND == SIGNED
Number lift(OUTPUT number) { return Bits(number) + SIGN; }
OUTPUT lower(Number value) { return OUTPUT(value + SIGN); }
#else
// Counts up from the infinity that is the identity; MIN is the mirror image of MAX.
const Bits MIRROR = NEUTRAL, TOWARDS = NEUTRAL & SIGN;

Number lift(OUTPUT number) {
    Bits bits = float_bits(number) + TOWARDS, magnitude = min(bits, bits + SIGN);
    return (bits >= SIGN && magnitude <= INFINITE ? INFINITE - magnitude : INFINITE + magnitude) ^ MIRROR;
}

OUTPUT lower(Number value) {
    Bits rank = value ^ MIRROR;
    Bits bits = rank < INFINITE ? INFINITE - rank + SIGN : rank - INFINITE;
    return bits_float(rank == INFINITE ? Bits(0) : bits + TOWARDS);
}
#endif
