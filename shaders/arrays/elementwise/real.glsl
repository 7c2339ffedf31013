// NumPy's ufuncs that need only the bits of the type Real, which has REAL_BITS. Included once for each type.
// Comparing by the bits keeps NaN and subnormal numbers safe from a compiler, and needs no float64 arithmetic.
#if REAL_BITS == 32
#define Bits uint
#define Rank int
#define bits_of bits_float32
#define real_of load_float32
#define FRACTION 23
#define REAL_BIAS 127
#else
#define Bits uint64_t
#define Rank int64_t
#define bits_of bits_float64
#define real_of load_float64
#define FRACTION 52
#define REAL_BIAS 1023
#endif
#define SIGN_BIT (Bits(1) << REAL_BITS - 1)
#define INFINITE_BITS (Bits(2 * REAL_BIAS + 1) << FRACTION)

Bits magnitude_of(Real x) { return min(bits_of(x), bits_of(x) + SIGN_BIT); }

bool np_signbit(Real x) { return bits_of(x) >= SIGN_BIT; }
bool np_isnan(Real x) { return magnitude_of(x) > INFINITE_BITS; }
bool np_isinf(Real x) { return magnitude_of(x) == INFINITE_BITS; }
bool np_isfinite(Real x) { return magnitude_of(x) < INFINITE_BITS; }
bool is_zero(Real x) { return magnitude_of(x) == Bits(0); }

Real np_absolute(Real x) { return real_of(magnitude_of(x)); }
Real np_negative(Real x) { return real_of(bits_of(x) + SIGN_BIT); }
Real with_sign(Real x, bool negative) { return real_of(magnitude_of(x) + (negative ? SIGN_BIT : Bits(0))); }
Real np_copysign(Real x, Real y) { return with_sign(x, np_signbit(y)); }

Rank rank_of(Real x) { return np_signbit(x) ? -Rank(magnitude_of(x)) : Rank(magnitude_of(x)); }
bool are_numbers(Real a, Real b) { return max(magnitude_of(a), magnitude_of(b)) <= INFINITE_BITS; }
bool np_equal(Real a, Real b) { return are_numbers(a, b) && rank_of(a) == rank_of(b); }
bool np_less(Real a, Real b) { return are_numbers(a, b) && rank_of(a) < rank_of(b); }
bool np_less_equal(Real a, Real b) { return are_numbers(a, b) && rank_of(a) <= rank_of(b); }

#if REAL_BITS == 32 || defined(DOUBLES)
#include "maths.glsl"
#include "inverses.glsl"
#endif

#undef Bits
#undef Rank
#undef bits_of
#undef real_of
#undef FRACTION
#undef REAL_BIAS
#undef SIGN_BIT
#undef INFINITE_BITS
#undef REAL_BITS
#undef Real
