// Rounding, division, roots, logarithms, powers and circular functions of the type Real. Part of real.glsl.
// GLSL's own are too rough, or are undefined for much of their range, or are missing for doubles. These reduce their
// argument exactly and sum a Taylor series. They need no fused multiply-add, and `precise` keeps their order of steps.
#ifndef VKKIT_MATHS
#define VKKIT_MATHS
#define BY_WIDTH(narrow, wide) (FRACTION == 23 ? narrow : wide)
#define INFINITY real_of(INFINITE_BITS)
#define NOT_A_NUMBER real_of(INFINITE_BITS + (Bits(1) << FRACTION - 1))
#define PI Real(3.14159265358979323846lf)
#define LOG2_E Real(1.44269504088896340736lf)
#define LN_2 Real(0.69314718055994530942lf)
#define LN_2_HIGH Real(0.693145751953125lf) // has 15 bits, so its product with an exponent is exact
#define LN_2_LOW Real(1.42860682030941723212e-6lf)
#define EXP_LIMIT (Real(REAL_BIAS + FRACTION + 2) * LN_2) // past it, the result is 0 or infinite

// The bits of 2 / pi, after 64 zeros.
const uint TWO_OVER_PI[40] = {
    0x00000000u, 0x00000000u, 0xA2F9836Eu, 0x4E441529u, 0xFC2757D1u, 0xF534DDC0u, 0xDB629599u, 0x3C439041u,
    0xFE5163ABu, 0xDEBBC561u, 0xB7246E3Au, 0x424DD2E0u, 0x06492EEAu, 0x09D1921Cu, 0xFE1DEB1Cu, 0xB129A73Eu,
    0xE88235F5u, 0x2EBB4484u, 0xE99C7026u, 0xB45F7E41u, 0x3991D639u, 0x835339F4u, 0x9C845F8Bu, 0xBDF9283Bu,
    0x1FF897FFu, 0xDE05980Fu, 0xEF2F118Bu, 0x5A0A6D1Fu, 0x6D367ECFu, 0x27CB09B7u, 0x4F463F66u, 0x9E5FEA2Du,
    0x7527BAC7u, 0xEBE5F17Bu, 0x3D0739F7u, 0x8A5292EAu, 0x6BFB5FB1u, 0x1F8D5D08u, 0x56033046u, 0xFC7B6BABu,
};
#endif

// So small that its square is lost beside 1.
bool is_tiny(Real x) { return magnitude_of(x) < bits_of(Real(exp2(-30.0))); }

// A sum this large has no bits for a fraction. lavapipe's own roundEven and trunc go wrong for doubles past 2^24.
Real np_rint(Real x) {
    const Real LARGE = Real(Bits(1) << FRACTION);
    precise Real rounded = np_absolute(x) + LARGE - LARGE;
    return magnitude_of(x) < bits_of(LARGE) ? np_copysign(rounded, x) : x;
}

precise Real np_floor(Real x) {
    Real rounded = np_rint(x);
    return np_less(x, rounded) ? rounded - Real(1) : rounded;
}

// For x finite and not zero: an integer with its top bit at FRACTION, such that |x| = it * 2^(exponent - FRACTION).
Bits significand_of(Real x, out int exponent) {
    Bits bits = magnitude_of(x);
    bool subnormal = bits >> FRACTION == Bits(0);
    if (subnormal) bits = bits_of(Real(bits));
    int field = int(bits >> FRACTION);
    exponent = field - REAL_BIAS - (subnormal ? REAL_BIAS + FRACTION - 1 : 0);
    return bits - (Bits(field - 1) << FRACTION);
}

// x * 2^n, in two steps, since 2^n itself may be out of range.
precise Real scaled(Real x, int n) {
    n = clamp(n, 2 - 2 * REAL_BIAS, 2 * REAL_BIAS);
    return x * real_of(Bits(REAL_BIAS + (n >> 1)) << FRACTION) * real_of(Bits(REAL_BIAS + n - (n >> 1)) << FRACTION);
}

// Its upper half of the bits, so that the product of two such is exact.
precise Real upper_half(Real x) {
    Real spread = x * Real(BY_WIDTH(4097, 134217729));
    return spread - (spread - x);
}

#if REAL_BITS == 32
// A GPU's quotient and root may be a few steps off. Their remainders are exact in integers, and say how far.
float np_divide(float a, float b) {
    int top, bottom;
    uint n = significand_of(a, top), d = significand_of(b, bottom);
    int field = top - bottom + REAL_BIAS - int(n < d);
    n <<= uint(n < d);
    float inverse = 1.0 / float(d);
    int q = int(float(n) * inverse * exp2(23.0));
    q += int(roundEven(float(int((n << 23) - uint(q) * d)) * inverse));
    int rest = 2 * int((n << 23) - uint(q) * d);
    q += int(rest > int(d)) - int(rest < -int(d));

    uint bits = field < 1 ? 0u : min((uint(min(field, 255) - 1) << 23) + uint(q), INFINITE_BITS);
    bool huge = np_isinf(a) || is_zero(b), tiny = is_zero(a) || np_isinf(b);
    if (huge || tiny) bits = huge ? INFINITE_BITS : 0u;
    float quotient = with_sign(real_of(bits), np_signbit(a) != np_signbit(b));
    return !are_numbers(a, b) || (huge && tiny) ? NOT_A_NUMBER : quotient;
}

float np_sqrt(float x) {
    int exponent;
    uint n = significand_of(x, exponent);
    n <<= exponent & 1;
    int q = int(sqrt(float(n) * exp2(23.0)));
    q += int(roundEven(float(int(n << 23) - q * q) / float(2 * q)));
    int rest = int(n << 23) - q * q;
    q += int(rest > q) - int(rest <= -q);
    float root = real_of((uint((exponent >> 1) + REAL_BIAS - 1) << 23) + uint(q));
    return is_zero(x) ? x : np_signbit(x) ? NOT_A_NUMBER : np_isfinite(x) ? root : x;
}
#else
precise double np_divide(double a, double b) { return a / b; }
precise double np_sqrt(double x) { return np_signbit(x) && !is_zero(x) ? NOT_A_NUMBER : sqrt(x); }
#endif

// |a| = whole * |b| + rest exactly, with the nearest whole number. False unless that is small and b is moderate, so
// that its products with the halves of b are exact.
bool divides_quickly(Real a, Real b, out Real whole, out Real rest) {
    whole = roundEven(abs(a) / abs(b));
    precise Real high = upper_half(abs(b)), left = abs(a) - whole * high - whole * (abs(b) - high);
    rest = left;
    bool moderate = magnitude_of(b) - bits_of(Real(1e-18)) < bits_of(Real(1e18)) - bits_of(Real(1e-18));
    return moderate && magnitude_of(whole) < bits_of(Real(2048));
}

// Exact. A large quotient takes a long division of the significands, as many bits at a time as fit above them.
Real np_fmod(Real a, Real b) {
    if (!np_isfinite(a) || np_isnan(b) || is_zero(b)) return NOT_A_NUMBER;
    if (magnitude_of(a) < magnitude_of(b)) return a;
    Real whole, left;
    if (divides_quickly(a, b, whole, left)) return np_copysign(left < Real(0) ? left + abs(b) : left, a);
    int top, bottom;
    Bits rest = significand_of(a, top), divisor = significand_of(b, bottom);
    const int STEP = REAL_BITS - FRACTION - 1;
    for (int left = top - bottom; left >= 0; left -= STEP) rest = (rest << min(left, STEP)) % divisor;
    return np_copysign(scaled(Real(rest), bottom - FRACTION), a);
}

// As in Python: the floor of the exact quotient, which that of a / b may not be.
precise Real np_floor_divide(Real a, Real b) {
    bool negative = np_signbit(a) != np_signbit(b);
    Real whole, rest;
    if (divides_quickly(a, b, whole, rest)) {
        if (is_zero(whole)) rest = Real(!is_zero(a)); // a may be subnormal
        return with_sign(negative ? whole + Real(rest > Real(0)) : whole - Real(rest < Real(0)), negative);
    }
    if (is_zero(b)) return np_divide(a, b);
    rest = np_fmod(a, b);
    Real nearly = np_divide(a - rest, b) - Real(negative && !is_zero(rest));
    whole = np_floor(nearly);
    return with_sign(whole + Real(np_less(Real(0.5), nearly - whole)), negative);
}

// e^r - 1, for |r| up to ln(2) / 2.
precise Real expm1_series(Real r) {
    Real sum = Real(1);
    [[unroll]] for (int k = BY_WIDTH(8, 14); k > 2; k--) sum = Real(1) + sum * (r * (Real(1) / Real(k)));
    return r + sum * r * r * Real(0.5);
}

// e^(high + low) = 2^n * (1 + the result).
precise Real exp_parts(Real high, Real low, out int n) {
    Real whole = roundEven((high + low) * LOG2_E);
    n = int(whole);
    return expm1_series(high - whole * LN_2_HIGH + low - whole * LN_2_LOW);
}

precise Real np_exp(Real x) {
    int n;
    Real rest = exp_parts(clamp(x, -EXP_LIMIT, EXP_LIMIT), Real(0), n);
    return np_isnan(x) ? x : scaled(Real(1) + rest, n);
}

precise Real np_expm1(Real x) {
    int n;
    Real rest = exp_parts(clamp(x, -EXP_LIMIT, EXP_LIMIT), Real(0), n);
    Real result = n > 60 ? scaled(Real(1) + rest, n) : scaled(Real(1), n) - Real(1) + scaled(rest, n);
    return np_isnan(x) || is_zero(x) ? x : result;
}

precise Real np_exp2(Real x) {
    Real limited = clamp(x, Real(-2 * REAL_BIAS), Real(2 * REAL_BIAS)), whole = roundEven(limited);
    return np_isnan(x) ? x : scaled(Real(1) + expm1_series((limited - whole) * LN_2), int(whole));
}

// |x| = 2^exponent * the result, which is between the roots of 1/2 and 2.
precise Real near_one(Real x, out Real exponent) {
    int whole;
    Real m = real_of(significand_of(x, whole) + (Bits(REAL_BIAS - 1) << FRACTION));
    bool halved = m > Real(1.41421356);
    exponent = Real(whole + int(halved));
    return halved ? m * Real(0.5) : m;
}

// With s = (m - 1) / (m + 1), ln(m) is s * (2 + this).
precise Real log_series(Real s) {
    Real sum = Real(0);
    [[unroll]] for (int k = BY_WIDTH(11, 23); k > 1; k -= 2) sum = (sum + Real(2) / Real(k)) * (s * s);
    return sum;
}

precise Real log_near_one(Real m) {
    Real f = m - Real(1), s = f / (m + Real(1));
    return f - s * (f - log_series(s));
}

Real logarithm_or_special(Real x, Real logarithm) {
    return is_zero(x) ? np_negative(INFINITY) : np_signbit(x) ? NOT_A_NUMBER : np_isfinite(x) ? logarithm : x;
}

precise Real np_log(Real x) {
    Real exponent, rest = log_near_one(near_one(x, exponent));
    precise Real sum = exponent * LN_2_HIGH + (rest + exponent * LN_2_LOW);
    return logarithm_or_special(x, sum);
}

precise Real np_log2(Real x) {
    Real exponent, rest = log_near_one(near_one(x, exponent));
    return logarithm_or_special(x, exponent + rest * LOG2_E);
}

// e^(y ln x) magnifies the logarithm's error by up to EXP_LIMIT, so that is carried in two parts.
Real power_of_magnitude(Real x, Real y) {
    Real exponent, m = near_one(x, exponent);
    precise Real d = m + Real(1), s = (m - Real(1)) / d, s_high = upper_half(s), d_high = upper_half(d);
    precise Real s_low = (m - Real(1) - s_high * d_high - s_high * (m - (d_high - Real(1)))) / d;
    precise Real whole = s_high + s_low, tail = Real(2) * s_low + whole * log_series(whole) + exponent * LN_2_LOW;
    precise Real high = upper_half(exponent * LN_2_HIGH + Real(2) * s_high + tail);
    precise Real low = exponent * LN_2_HIGH - high + Real(2) * s_high + tail;

    bool extreme = is_zero(x) || np_isinf(x) || np_isinf(y) || abs(y * high) > EXP_LIMIT + Real(1);
    if (extreme) return (magnitude_of(x) > bits_of(Real(1))) != np_signbit(y) ? INFINITY : Real(0);
    int n;
    precise Real y_high = upper_half(y), small = (y - y_high) * high + y * low;
    precise Real rest = Real(1) + exp_parts(y_high * high, small, n);
    return scaled(rest, n);
}

Real np_power(Real x, Real y) {
    if (is_zero(y) || bits_of(x) == bits_of(Real(1))) return Real(1);
    if (!are_numbers(x, y)) return NOT_A_NUMBER;
    Real magnitude = magnitude_of(x) == bits_of(Real(1)) ? Real(1) : power_of_magnitude(x, y);
    if (!np_signbit(x)) return magnitude;
    bool whole = np_equal(np_rint(y), y), odd = whole && !np_equal(np_rint(y * Real(0.5)), y * Real(0.5));
    return whole || is_zero(x) || np_isinf(x) ? with_sign(magnitude, odd) : NOT_A_NUMBER;
}

// |x| less the nearest multiple of pi / 2, and which multiple that is, modulo 4. A small multiple is subtracted in
// parts that are short enough for exact products (Cody and Waite's method). Otherwise the significand is multiplied by
// just those bits of 2 / pi that matter at its exponent (Payne and Hanek's).
precise Real within_an_octant(Real x, out uint quadrant) {
    if (magnitude_of(x) < bits_of(Real(1024))) {
        quadrant = uint(abs(x) * (Real(2) / PI) + Real(0.5));
        Real rest = np_absolute(x), multiple = Real(quadrant);
        rest -= multiple * Real(BY_WIDTH(1.5706787109375lf, 1.5707963267341256lf));
        rest -= multiple * Real(BY_WIDTH(1.1761486530303955e-4lf, 6.077100506303966e-11lf));
        rest -= multiple * Real(BY_WIDTH(9.918039722833782e-10lf, 2.0222662487111665e-21lf));
        return rest - multiple * Real(BY_WIDTH(2.896073971621982e-13lf, 8.4784276603689e-32lf));
    }
    quadrant = 0u;
    if (!np_isfinite(x)) return NOT_A_NUMBER;
    const int WORDS = BY_WIDTH(3, 6);
    int exponent;
    uvec2 significand = halves_of(uint64_t(significand_of(x, exponent)));
    int first = exponent - FRACTION + 62;
    uint window[WORDS], product[WORDS]; // lowest word first
    [[unroll]] for (int i = 0; i < WORDS; i++) {
        int at = (first >> 5) + WORDS - 1 - i;
        window[i] = TWO_OVER_PI[at] << (first & 31) | TWO_OVER_PI[at + 1] >> 1 >> 31 - (first & 31);
        product[i] = 0u;
    }
    [[unroll]] for (int word = 0; word < REAL_BITS / 32; word++) {
        uint64_t carry = 0ul;
        [[unroll]] for (int i = word; i < WORDS; i++) {
            carry += uint64_t(significand[word]) * uint64_t(window[i - word]) + uint64_t(product[i]);
            product[i] = uint(carry);
            carry >>= 32;
        }
    }

    // The top two bits count quadrants. If the next is set, the next multiple is nearer, and the rest is negative.
    uint top = product[WORDS - 1], flip = uint(int(top << 2) >> 31);
    quadrant = top + (1u << 29) >> 30;
    Real rest = Real(0);
    [[unroll]] for (int i = 0; i < WORDS; i++) {
        rest = rest * Real(exp2(-32.0)) + Real((product[i] ^ flip) & (i == WORDS - 1 ? 0x3FFFFFFFu : ~0u));
    }
    return with_sign(rest * (PI * Real(exp2(-31.0))), flip != 0u);
}

// sin(r + quadrant * pi / 2), for |r| up to pi / 4.
precise Real sine(Real r, uint quadrant) {
    bool cosine = (quadrant & 1u) != 0u;
    Real sum = Real(1);
    [[unroll]] for (int k = BY_WIDTH(10, 18); k > 0; k -= 2) {
        sum = Real(1) - sum * (r * r) * (cosine ? Real(1) / Real(k * (k - 1)) : Real(1) / Real(k * (k + 1)));
    }
    if (!cosine) sum *= r;
    return (quadrant & 2u) != 0u ? np_negative(sum) : sum;
}

Real np_sin(Real x) {
    uint quadrant;
    Real r = within_an_octant(x, quadrant);
    return sine(r, np_signbit(x) ? quadrant + 2u : quadrant);
}

Real np_cos(Real x) {
    uint quadrant;
    Real r = within_an_octant(x, quadrant);
    return sine(r, quadrant + 1u);
}

precise Real np_tan(Real x) {
    uint quadrant;
    Real r = within_an_octant(x, quadrant), s = sine(r, 0u), c = sine(r, 1u);
    bool odd = (quadrant & 1u) != 0u;
    Real ratio = (odd ? -c : s) / (odd ? s : c);
    return is_tiny(x) ? x : np_signbit(x) ? np_negative(ratio) : ratio;
}
