// The numbers of number.glsl as the VALUE of lib/operator.glsl, and how runs of an INPUT are read as those.
#include "number.glsl"

#define VALUE Number
#define VALUE_BITS BITS
#define to_bits number_bits
#define from_bits bits_number
#if OP != SUM
#define IDENTITY NEUTRAL
#endif

#include "lib/operator.glsl"

// A lane takes a run of as many elements as make one 16-byte store.
const uint WIDTH = 128u / BITS;
READS(Input, INPUT_RUN, INPUT_BITS * 16 / BITS);

// Unless they are `inside` for sure, the elements from `n` on are the identity.
void load_run(Input x, uint run, uint n, bool inside, out VALUE values[WIDTH]) {
    INPUT_RUN loaded = x.at[inside || WIDTH * run < n ? run : 0u];
    [[unroll]] for (uint i = 0u; i < WIDTH; i++) {
        values[i] = inside || WIDTH * run + i < n ? lift(OUTPUT(loaded[i])) : IDENTITY;
    }
}

VALUE run_total(Input x, uint run, uint n, bool inside) {
    VALUE values[WIDTH];
    load_run(x, run, n, inside, values);
    [[unroll]] for (uint i = 1u; i < WIDTH; i++) values[0] = combine(values[0], values[i]);
    return values[0];
}
