// The inverse circular and hyperbolic functions of the type Real, and log1p. Part of real.glsl, after maths.glsl.
// They divide and take roots as the device does, which is much quicker than exactly, and good for moderate numbers.

// The angle of (x, y), which are not negative, not huge, and not both zero.
precise Real first_quadrant(Real y, Real x) {
    Real small = min(y, x), large = max(y, x);
    bool turned = small > large * Real(0.41421356); // past pi / 8
    Real t = (turned ? small - large : small) / (turned ? small + large : large), sum = Real(0);
    [[unroll]] for (int k = BY_WIDTH(19, 41); k > 1; k -= 2) sum = (Real(1) / Real(k) - sum) * (t * t);
    Real angle = t - t * sum;
    if (turned) angle += PI / Real(4);
    return y > x ? PI / Real(2) - angle : angle;
}

precise Real np_arctan2(Real y, Real x) {
    bool steep = magnitude_of(y) > magnitude_of(x);
    Real t = np_absolute(np_divide(steep ? x : y, steep ? y : x));
    if (magnitude_of(x) == magnitude_of(y)) t = is_zero(x) ? Real(0) : Real(1);
    Real angle = first_quadrant(steep ? Real(1) : t, steep ? t : Real(1));
    if (np_signbit(x)) angle = PI - angle;
    return are_numbers(x, y) ? np_copysign(angle, y) : NOT_A_NUMBER;
}

Real np_arctan(Real x) {
    Real angle = first_quadrant(real_of(min(magnitude_of(x), bits_of(Real(1e18)))), Real(1));
    return is_tiny(x) || np_isnan(x) ? x : np_copysign(angle, x);
}

precise Real other_leg(Real x) { return sqrt((Real(1) - x) * (Real(1) + x)); }

Real np_arcsin(Real x) {
    Real angle = np_copysign(first_quadrant(abs(x), other_leg(x)), x);
    return magnitude_of(x) > bits_of(Real(1)) ? NOT_A_NUMBER : is_tiny(x) ? x : angle;
}

precise Real np_arccos(Real x) {
    Real angle = first_quadrant(other_leg(x), abs(x));
    return magnitude_of(x) > bits_of(Real(1)) ? NOT_A_NUMBER : np_signbit(x) ? PI - angle : angle;
}

// For a finite x over -1. The sum is never subnormal, so its exponent is read straight from its bits.
precise Real log_of_one_plus(Real x) {
    const Bits ROOT_HALF = Bits(BY_WIDTH(0x3F3504F3ul, 0x3FE6A09E667F3BCDul)), FIELD = Bits(1) << FRACTION;
    Real sum = Real(1) + x, lost = (x - (sum - Real(1))) / min(sum, Real(1e30));
    Bits shifted = bits_of(sum) - ROOT_HALF + Bits(REAL_BIAS) * FIELD;
    Real exponent = Real(int(shifted / FIELD) - REAL_BIAS), rest = log_near_one(real_of(shifted % FIELD + ROOT_HALF));
    return exponent * LN_2_HIGH + (rest + (lost + exponent * LN_2_LOW));
}

precise Real np_log1p(Real x) {
    return magnitude_of(x) < bits_of(Real(1e-18)) ? x : logarithm_or_special(Real(1) + x, log_of_one_plus(x));
}

// Past 1e9, this and the next are ln(2x), whose square would leave the range.
precise Real np_arcsinh(Real x) {
    Real size = abs(x), square = x * x;
    bool huge = size > Real(1e9);
    Real logarithm = log_of_one_plus(size + (huge ? Real(-1) : square / (Real(1) + sqrt(Real(1) + square))));
    return is_tiny(x) || !np_isfinite(x) ? x : np_copysign(logarithm + (huge ? LN_2 : Real(0)), x);
}

precise Real np_arccosh(Real x) {
    bool huge = x > Real(1e9);
    Real logarithm = log_of_one_plus(x - Real(1) + (huge ? Real(0) : sqrt((x - Real(1)) * (x + Real(1)))));
    if (np_signbit(x) || bits_of(x) < bits_of(Real(1))) return NOT_A_NUMBER;
    return np_isfinite(x) ? logarithm + (huge ? LN_2 : Real(0)) : x;
}

precise Real np_arctanh(Real x) {
    Real size = log_of_one_plus(Real(2) * abs(x) / (Real(1) - abs(x))) * Real(0.5);
    if (magnitude_of(x) >= bits_of(Real(1))) size = magnitude_of(x) == bits_of(Real(1)) ? INFINITY : NOT_A_NUMBER;
    return is_tiny(x) ? x : np_copysign(size, x);
}
