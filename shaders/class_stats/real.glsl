// Float64 as `Real`: the device's own, or with SOFT_FLOAT one that is made of integers. Then the host passes every
// float as its bits, and `to_real` needs the kind and size that the number had.
#include "lib/core.glsl"

#if SOFT_FLOAT
#include "soft_float.glsl"

#define Real uint64_t
#define NAN NAN_BITS
#define ZERO 0ul
#define ONE 0x3FF0000000000000ul
#define exactly(x, kind, bytes) decode(uint64_t(int64_t(x)), kind, bytes)
#define to_real(x, kind, bytes) (kind == FLOATING && bytes == 8 ? uint64_t(x) : encode(exactly(x, kind, bytes)))
#define real_add(a, b) soft_add(decode(a), decode(b))
#define real_subtract(a, b) soft_subtract(decode(a), decode(b))
#define real_divide soft_divide
#define real_negate(x) ((x) + (1ul << 63))
#define real_abs soft_abs
#define real_less soft_less
#define real_greater(a, b) soft_less(b, a)
#define is_nan soft_is_nan

bool is_finite(uint64_t x) {
    return x << 1 < INFINITY_BITS << 1;
}
#else
#define Real double
#define NAN uint64BitsToDouble(0x7FF8000000000000ul)
#define ZERO 0.0
#define ONE 1.0
#define to_real(x, kind, bytes) double(x)
#define real_add(a, b) ((a) + (b))
#define real_subtract(a, b) ((a) - (b))
#define real_divide(a, b) ((a) / (b))
#define real_negate(x) (-(x))
#define real_abs abs
#define real_less(a, b) ((a) < (b))
#define real_greater(a, b) ((a) > (b))

// By their bits, since a compiler may assume that no float is NaN or infinite.
bool is_finite(double x) {
    return (unpackDouble2x32(x).y & 0x7FF00000u) != 0x7FF00000u;
}

bool is_nan(double x) {
    return doubleBitsToUint64(x) << 1 > 0xFFE0000000000000ul;
}
#endif
