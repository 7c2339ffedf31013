// How an INPUT becomes the VALUE that is accumulated, and that an OUTPUT, for the OP and the output's KIND and BITS.
// Integer sums are unsigned, so they wrap. Minima and maxima work on bits that order as the numbers do,
// with NaN at whichever end wins: subgroupMin and subgroupMax of floats would drop it.
#include "lib/core.glsl"

#define VALUE_BITS BITS
#define Bits UINT(BITS)
const Bits SIGN = Bits(1) << BITS - 1;

#if BITS == 32
#define float_bits floatBitsToUint
#define bits_float uintBitsToFloat
const Bits INFINITE = 0x7F800000u;
#else
#define float_bits doubleBitsToUint64
#define bits_float uint64BitsToDouble
const Bits INFINITE = 0x7FF0000000000000ul;
#endif

#if KIND == FLOATING && OP == SUM
#define VALUE OUTPUT
#define to_bits float_bits
#define from_bits bits_float
#else
#define VALUE Bits
#define to_bits(value) (value)
#define from_bits(bits) (bits)
#endif

#if OP == MIN
#define IDENTITY (~Bits(0))
#elif OP == MAX
#define IDENTITY Bits(0)
#endif

#if OP == SUM || KIND == UNSIGNED
VALUE lift(OUTPUT number) { return VALUE(number); }
OUTPUT lower(VALUE value) { return OUTPUT(value); }
#elif KIND == SIGNED
VALUE lift(OUTPUT number) { return Bits(number) + SIGN; }
OUTPUT lower(VALUE value) { return OUTPUT(value + SIGN); }
#else
// Counts up from the infinity that is the identity; MIN is the mirror image of MAX.
const Bits MIRROR = IDENTITY, TOWARDS = IDENTITY & SIGN;

VALUE lift(OUTPUT number) {
    Bits bits = float_bits(number) + TOWARDS, magnitude = min(bits, bits + SIGN);
    return (bits >= SIGN && magnitude <= INFINITE ? INFINITE - magnitude : INFINITE + magnitude) ^ MIRROR;
}

OUTPUT lower(VALUE value) {
    Bits rank = value ^ MIRROR;
    Bits bits = rank < INFINITE ? INFINITE - rank + SIGN : rank - INFINITE;
    return bits_float(rank == INFINITE ? Bits(0) : bits + TOWARDS);
}
#endif

#include "lib/operator.glsl"

READS(Input, INPUT4, INPUT_BITS / 2);

// Elements 4 * quad to 4 * quad + 3. Unless they are `inside` for sure, those from `n` on are the identity.
void load_quad(Input x, uint quad, uint n, bool inside, out VALUE values[4]) {
    INPUT4 loaded = x.at[inside || 4u * quad < n ? quad : 0u];
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        values[i] = inside || 4u * quad + i < n ? lift(OUTPUT(loaded[i])) : IDENTITY;
    }
}

VALUE quad_total(Input x, uint quad, uint n, bool inside) {
    VALUE values[4];
    load_quad(x, quad, n, inside, values);
    return combine(combine(values[0], values[1]), combine(values[2], values[3]));
}
