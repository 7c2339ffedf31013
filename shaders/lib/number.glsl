// Conversions between any integer or float and any float, in integer arithmetic. They need no float64 from the device,
// keep subnormal numbers, and round as IEEE 754 says.
#ifndef VKKIT_NUMBER
#define VKKIT_NUMBER
#include "core.glsl"

// digits * 2^(exponent - BIAS - 63), with the top digit set. So it holds any float64 or 64-bit integer exactly.
// Zero has the exponent 0. With the exponent NOT_FINITE, it is infinity if it has no digits, and otherwise NaN.
struct Number {
    bool negative;
    int exponent;
    uint64_t digits;
};

const int BIAS = 4096, NOT_FINITE = 8192;

int leading_zeros(uint64_t bits) {
    uvec2 halves = halves_of(bits);
    return halves.y != 0u ? 31 - findMSB(halves.y) : 63 - findMSB(halves.x);
}

// The lowest bit is sticky: it is set if any that fell off were. That is all that rounding needs to know of them.
uint64_t shift_right(uint64_t bits, int by) {
    uint64_t kept = bits >> min(by, 63);
    uvec2 halves = halves_of(kept);
    return join_halves(uvec2(halves.x | uint(kept << min(by, 63) != bits), halves.y));
}

// whole * 2^power
Number make_number(bool negative, uint64_t whole, int power) {
    int zeros = min(leading_zeros(whole), 63);
    return Number(negative, whole == 0ul ? 0 : power + BIAS + 63 - zeros, whole << zeros);
}

int fraction_bits(int bytes) {
    return bytes == 8 ? 52 : bytes == 4 ? 23 : 10;
}

// `bits` is an integer, extended to 64 bits, or the bits of a float of that many `bytes`.
Number decode(uint64_t bits, int kind, int bytes) {
    if (kind != FLOATING) {
        bool negative = kind == SIGNED && int64_t(bits) < 0l;
        return make_number(negative, negative ? 0ul - bits : bits, 0);
    }
    int places = fraction_bits(bytes), most = (1 << 8 * bytes - 1 - places) - 1;
    int top = int(bits >> places), field = top & most;
    bool negative = top > most;
    uint64_t fraction = bits - (uint64_t(uint(top)) << places); // a mask would crash lavapipe: see join_halves
    if (field == most) return Number(negative, NOT_FINITE, fraction);
    return make_number(negative, fraction + (uint64_t(field != 0) << places), max(field, 1) - most / 2 - places);
}

Number decode(uint64_t bits) {
    return decode(bits, FLOATING, 8);
}

// The bits of the nearest float of that many `bytes`, ties to even.
uint64_t encode(Number x, int bytes) {
    int places = fraction_bits(bytes), most = (1 << 8 * bytes - 1 - places) - 1;
    if (x.exponent == NOT_FINITE && x.digits != 0ul) return uint64_t(2 * most + 1) << places - 1;
    int field = x.exponent - BIAS + most / 2;
    uint64_t digits = shift_right(x.digits, 61 - places + max(1 - field, 0)); // with two bits to round by
    digits = digits + uint64_t(1u + (uint(digits) >> 2 & 1u)) >> 2;
    // The top digit adds one to the field, or two if rounding carried.
    uint64_t magnitude = field >= most ? uint64_t(most) << places : (uint64_t(max(field - 1, 0)) << places) + digits;
    return (uint64_t(x.negative) << 8 * bytes - 1) + magnitude;
}

uint64_t encode(Number x) {
    return encode(x, 8);
}

#endif
