// IEEE 754 float64 in integer arithmetic, for devices that have none. A float64 is held as its bits. Results are
// rounded to nearest, ties to even, with subnormals, infinities and NaN. A compiler's fast math cannot change them.
//
// Adding goes through 128-bit fixed point, which serves for long sums too: its words can be added by 32-bit atomics.
#include "lib/number.glsl"

const uint64_t INFINITY_BITS = 0x7FF0000000000000ul, NAN_BITS = 0x7FF8000000000000ul;

// Two's complement, lowest word first. Its `scale` is an exponent that no term exceeds, and stands for bit 95. That
// leaves room above for 2^31 terms. At the scale NOT_FINITE, x counts the terms that are +inf and y those that are
// -inf. A NaN is both.
#define Fixed uvec4

Fixed fixed_add(Fixed a, Fixed b) {
    uint64_t low = join_halves(a.xy) + join_halves(b.xy);
    uint64_t high = join_halves(a.zw) + join_halves(b.zw) + uint64_t(low < join_halves(a.xy));
    return Fixed(halves_of(low), halves_of(high));
}

Fixed negated_if(bool wanted, Fixed x) {
    return fixed_add(wanted ? ~x : x, Fixed(uint(wanted), 0u, 0u, 0u));
}

Fixed to_fixed(Number x, int scale) {
    if (scale == NOT_FINITE) {
        bool undefined = x.digits != 0ul;
        return x.exponent == NOT_FINITE ? Fixed(undefined || !x.negative, undefined || x.negative, 0u, 0u) : Fixed(0u);
    }
    int below = scale - x.exponent;
    uint64_t low = shift_right(x.digits, max(below - 32, 0)) << max(32 - below, 0);
    uint high = below < 32 ? halves_of(x.digits).y >> below : 0u;
    return negated_if(x.negative, Fixed(halves_of(low), high, 0u));
}

// Its top 64 bits, of which the lowest is sticky.
Number from_fixed(Fixed x, int scale) {
    if (scale == NOT_FINITE) return Number(x.y != 0u, NOT_FINITE, uint64_t(x.x != 0u && x.y != 0u));
    bool negative = int(x.w) < 0;
    x = negated_if(negative, x);
    uint64_t high = join_halves(x.zw);
    int excess = 64 - leading_zeros(high);
    uint64_t whole = (high << 1 << 63 - excess) + shift_right(join_halves(x.xy), excess);
    return make_number(negative, whole, scale - BIAS - 95 + excess);
}

uint64_t soft_add(Number a, Number b) {
    int scale = max(a.exponent, b.exponent);
    Number sum = from_fixed(fixed_add(to_fixed(a, scale), to_fixed(b, scale)), scale);
    sum.negative = sum.negative || (a.negative && b.negative); // for -0 + -0
    return encode(sum);
}

uint64_t soft_subtract(Number a, Number b) {
    b.negative = !b.negative;
    return soft_add(a, b);
}

// 2^55 a / b, with a sticky bit, for a and b of 53 bits. It is long division in base 2^18. float32 guesses each
// digit, a little low whatever its own errors, so the remainder stays under 2 b and is exact.
uint64_t long_division(uint64_t a, uint64_t b) {
    float reciprocal = (262144.0 - 0.25) / float(uint(b >> 23));
    uint64_t quotient = 0ul;
    [[unroll]] for (uint i = 0u; i < 3u; i++) {
        uint64_t digit = uint64_t(uint(float(uint(a >> 23)) * reciprocal));
        quotient = (quotient << 18) + digit;
        a = (a << 18) - digit * b;
    }
    return (quotient + uint64_t(a >= b) << 1) + uint64_t(a != 0ul && a != b);
}

bool soft_is_nan(uint64_t x) {
    return x << 1 > INFINITY_BITS << 1;
}

uint64_t soft_divide(uint64_t dividend, uint64_t divisor) {
    Number a = decode(dividend), b = decode(divisor);
    bool negative = a.negative != b.negative;
    bool infinite = a.exponent == NOT_FINITE || b.exponent == 0, zero = a.exponent == 0 || b.exponent == NOT_FINITE;
    if ((infinite && zero) || soft_is_nan(dividend) || soft_is_nan(divisor)) return NAN_BITS;
    if (infinite || zero) return encode(Number(negative, infinite ? NOT_FINITE : 0, 0ul));
    return encode(make_number(negative, long_division(a.digits >> 11, b.digits >> 11), a.exponent - b.exponent - 55));
}

uint64_t soft_abs(uint64_t x) {
    return min(x, x + (1ul << 63));
}

bool soft_less(uint64_t a, uint64_t b) {
    int64_t left = int64_t(soft_abs(a)), right = int64_t(soft_abs(b));
    return !soft_is_nan(a) && !soft_is_nan(b) && (int64_t(a) < 0l ? -left : left) < (int64_t(b) < 0l ? -right : right);
}
