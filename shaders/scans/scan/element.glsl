// How an INPUT becomes the VALUE that is accumulated, and that an OUTPUT, for the OP and the output's KIND and BITS.
// Integer sums are unsigned, so they wrap. Minima and maxima work on bits that order as the numbers do,
// with NaN at whichever end wins: a subgroup's min and max of floats would drop it.
// AS_BITS: for those on a device without float64, INPUT and OUTPUT are a double's bits.
#include "lib/core.glsl"

#define VALUE_BITS BITS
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

// A lane takes a run of as many elements as make one 16-byte store.
const uint WIDTH = 128u / BITS;
READS(Input, INPUT_RUN, INPUT_BITS * 16 / BITS);

// Unless they are `inside` for sure, the elements from `n` on are the identity.
void load_run(Input x, uint run, uint n, bool inside, out VALUE values[WIDTH]) {
    INPUT_RUN loaded = x.at[inside || WIDTH * run < n ? run : 0u];
    [[unroll]] for (uint i = 0u; i < WIDTH; i++) {
        values[i] = inside || WIDTH * run + i < n ? lift(OUTPUT(loaded[i])) : IDENTITY;
    }
}

VALUE run_total(Input x, uint run, uint n, bool inside) {
    VALUE values[WIDTH];
    load_run(x, run, n, inside, values);
    [[unroll]] for (uint i = 1u; i < WIDTH; i++) values[0] = combine(values[0], values[i]);
    return values[0];
}
