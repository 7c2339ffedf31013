// A traced Python function, as `void formula(inputs..., out results...)`. The host's Formula.macros() gives:
//   PARAMETERS, BODY   the function
//   CONSTANTS          the words of its numbers. Without that macro, the including shader defines constant_word().
//   DOUBLES            if it computes in float64. Otherwise such numbers can still be compared, chosen and cast.
//   KEEPS_SPECIALS     if the driver can be told to keep NaN, infinity and -0.0
// Include it before any declaration. Values are held as in types.glsl. `failed` is set by input that NumPy refuses.
#include "lib/core.glsl"

#ifdef KEEPS_SPECIALS
#extension GL_EXT_spirv_intrinsics : require
spirv_execution_mode(capabilities = [4466], 4461, 32); // SignedZeroInfNanPreserve
#ifdef DOUBLES
spirv_execution_mode(capabilities = [4466], 4461, 64);
#endif
#endif

#include "types.glsl"

#define Integer int
#include "integer.glsl"
#define Integer uint
#include "integer.glsl"
#define Integer int64_t
#include "integer.glsl"
#define Integer uint64_t
#include "integer.glsl"

#define Real float
#define REAL_BITS 32
#include "real.glsl"
#define Real Double
#define REAL_BITS 64
#include "real.glsl"

#ifdef CONSTANTS
const uint constant_words[] = {CONSTANTS};
uint constant_word(uint i) { return constant_words[i]; }
#else
uint constant_word(uint i);
#endif

uint64_t constant_words_from(uint i) { return join_halves(uvec2(constant_word(i), constant_word(i + 1u))); }

bool failed = false;

void formula(PARAMETERS) { BODY }
