// NumPy's ufuncs for the type Integer, where GLSL's operators differ or leave the result undefined.
// Included once for each type. Division by zero gives 0, and the least integer divided by -1 wraps to itself.
#define IS_SIGNED (Integer(-1) < Integer(0))
#define INTEGER_BITS (Integer(1ul << 32) == Integer(0) ? 32ul : 64ul)

Integer np_absolute(Integer a) {
    return a < Integer(0) ? -a : a;
}

// Toward zero. Vulkan's own remainder is undefined for negative numbers, so the others build on this.
Integer quotient(Integer a, Integer b) {
    bool negates = IS_SIGNED && b == Integer(-1), zero = b == Integer(0);
    Integer result = a / (negates || zero ? Integer(1) : b);
    return zero ? Integer(0) : negates ? -a : result;
}

Integer np_fmod(Integer a, Integer b) {
    return b == Integer(0) ? b : a - quotient(a, b) * b;
}

Integer np_floor_divide(Integer a, Integer b) {
    Integer rest = np_fmod(a, b);
    return quotient(a, b) - Integer(rest != Integer(0) && (rest < Integer(0)) != (b < Integer(0)));
}

Integer np_remainder(Integer a, Integer b) {
    return b == Integer(0) ? b : a - np_floor_divide(a, b) * b;
}

// A negative count is one past the width too.
Integer np_left_shift(Integer a, Integer count) {
    return count >= Integer(0) && count < Integer(INTEGER_BITS) ? a << uint(count) : Integer(0);
}

Integer np_right_shift(Integer a, Integer count) {
    return count >= Integer(0) && count < Integer(INTEGER_BITS) ? a >> uint(count) : -Integer(a < Integer(0));
}

Integer np_power(Integer a, Integer exponent) {
    Integer result = Integer(1);
    for (; exponent > Integer(0); exponent >>= 1, a *= a) {
        if ((uint(exponent) & 1u) != 0u) result *= a;
    }
    return result;
}

#undef IS_SIGNED
#undef INTEGER_BITS
#undef Integer
