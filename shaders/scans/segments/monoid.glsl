// An associative operator and its identity, on a Value of VALUE_WORDS words, so that one shader serves every operator.
// Include it before any declaration. Each kind of MONOID gives:
//   NOTHING, merge(earlier, later)                      the identity and the operator
//   IN_ANY_ORDER                                        whether the operator commutes
//   LIFT(value, first_word, bytes, element, position)   puts one array's element into a Value
//   LOWER(value, first_word, bytes)                     takes one array's result out of it
// ARRAYS has an ARRAY(...) for each array that the operator takes, which is defined anew for each use.
// Among the push constants, it declares x0, result0, x1 and so on.
#include "lib/core.glsl"

#define NUMBERS 1
#define POSITIONS 2
#define FUNCTION 3

#if MONOID == FUNCTION
#include "arrays/elementwise/formula.glsl"
#endif

struct Value { uint word[VALUE_WORDS]; };

#define GET(bits, value, at) JOIN(get, _, bits)(value, at)
uint get_32(Value value, uint at) { return value.word[at]; }
uint64_t get_64(Value value, uint at) { return join_halves(uvec2(value.word[at], value.word[at + 1u])); }

void put(inout Value value, uint at, uint bits) { value.word[at] = bits; }
void put(inout Value value, uint at, uint64_t bits) {
    value.word[at] = uint(bits);
    value.word[at + 1u] = uint(bits >> 32);
}

#if MONOID == NUMBERS
#include "numbers.glsl"
#elif MONOID == POSITIONS
#include "positions.glsl"
#else
#include "function.glsl"
#endif

// A run is four neighbours, which one load or store moves.
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    READS(Inputs##k, Input, input_bytes); READS(InputRuns##k, InputRun, 4 * input_bytes); \
    WRITES(Outputs##k, Output, output_bytes); WRITES(OutputRuns##k, OutputRun, 4 * output_bytes);
ARRAYS
#undef ARRAY
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    Inputs##k x##k; Outputs##k result##k;
