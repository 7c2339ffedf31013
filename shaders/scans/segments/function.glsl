// The monoid of a traced Python function, on the bits of its arrays' elements. See monoid.glsl.
// MERGE calls formula() on `earlier` and `later`, and puts its results in `merged`. IDENTITY_WORDS are the user's.
// A Value's last word says whether it holds any element, so the function never sees the identity. It would often
// make NaN of that: 0 * infinity in a product of maps, 0 / 0 in a running mean.

const bool IN_ANY_ORDER = false;
const uint FILLED = VALUE_WORDS - 1u;

Value merge(Value earlier, Value later) {
    Value merged = later;
    MERGE
    return earlier.word[FILLED] == 0u ? later : later.word[FILLED] == 0u ? earlier : merged;
}

void put_element(inout Value value, uint first_word, uint bytes, uint64_t bits) {
    if (bytes == 8u) put(value, first_word, bits);
    else put(value, first_word, uint(bits));
    value.word[FILLED] = 1u;
}

#define NOTHING Value(uint[VALUE_WORDS](IDENTITY_WORDS, 0u))
#define LIFT(value, first_word, bytes, element, position) put_element(value, first_word, bytes, uint64_t(element))
#define LOWER(value, first_word, bytes) (bytes == 8 ? get_64(value, first_word) : uint64_t(get_32(value, first_word)))
