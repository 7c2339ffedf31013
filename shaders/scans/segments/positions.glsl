// The monoids "argmin" and "argmax", by OP, on the bits of numbers as lib/order.glsl takes them. See monoid.glsl.
// A Value is a position and a rank. The higher rank wins, and of equal ones the earlier. NaN has the highest.
#include "lib/order.glsl"

const bool IN_ANY_ORDER = true;

#if KEY_BITS == 64
#define rank_of(value) get_64(value, 1u)
#else
#define rank_of(value) get_32(value, 1u)
#endif

Value placed(uint position, Key rank) {
    Value value;
    value.word[0] = position;
    put(value, 1u, rank);
    return value;
}

// To turn floats round, count down from one short of the top: NaN then wraps round to the top again.
Key ranked(Key bits) {
    return OP == MAX ? ordered(bits) : KEY_MASK - Key(KEY_KIND == FLOATING) - ordered(bits);
}

Value merge(Value a, Value b) {
    bool higher = rank_of(b) > rank_of(a), equal = rank_of(b) == rank_of(a), sooner = b.word[0] < a.word[0];
    bool wins = equal ? sooner : higher;
    return wins ? b : a;
}

#define NOTHING placed(~0u, Key(0))
#define LIFT(value, first_word, bytes, element, position) value = placed(position, ranked(Key(element)))
#define LOWER(value, first_word, bytes) value.word[0]
