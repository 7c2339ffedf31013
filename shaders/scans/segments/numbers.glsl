// The monoids "sum", "min" and "max", on the numbers of ../scan/number.glsl. See monoid.glsl.
#include "../scan/number.glsl"

const bool IN_ANY_ORDER = true;

Value value_of(Number number) {
    Value value;
    put(value, 0u, number_bits(number));
    return value;
}

Number number_of(Value value) {
    return bits_number(GET(BITS, value, 0u));
}

Value merge(Value earlier, Value later) {
    Number a = number_of(earlier), b = number_of(later);
    return value_of(OP == SUM ? a + b : OP == MIN ? min(a, b) : max(a, b));
}

#define NOTHING value_of(Number(NEUTRAL))
#define LIFT(value, first_word, bytes, element, position) value = value_of(lift(OUTPUT(element)))
#define LOWER(value, first_word, bytes) lower(number_of(value))
