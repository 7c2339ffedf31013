// Reads and writes the rows of a matrix four elements at a time. `at` is the first element's index, and `left` says
// how many remain in its row. Rows that are `aligned`, a multiple of four long, take one vector access.
// The host defines INPUT_BITS, OUTPUT_BITS or both, as 16 or 32.
#ifndef MATMUL_QUADS
#define MATMUL_QUADS
#include "lib/core.glsl"

#define FLOAT(bits) JOIN(float, bits, _t)
#define VEC4(bits) JOIN(f, bits, vec4)

#ifdef INPUT_BITS
#define Quad VEC4(INPUT_BITS)
READS(Input, FLOAT(INPUT_BITS), INPUT_BITS / 8);
BUFFER(, InputQuads, Quad, INPUT_BITS / 2); // not readonly, so that a barrier holds their loads in place

// Zero past the end of the row.
Quad load_quad(Input matrix, uint at, int left, bool aligned) {
    Quad quad = Quad(0.0);
    if (aligned) {
        if (left > 0) quad = InputQuads(matrix).at[at / 4u];
    } else {
        [[unroll]] for (int i = 0; i < 4; i++) if (i < left) quad[i] = matrix.at[at + i];
    }
    return quad;
}
#endif

#ifdef OUTPUT_BITS
#define OutputQuad VEC4(OUTPUT_BITS)
WRITES(Output, FLOAT(OUTPUT_BITS), OUTPUT_BITS / 8);
WRITES(OutputQuads, OutputQuad, OUTPUT_BITS / 2);

void store_quad(Output matrix, uint at, int left, bool aligned, OutputQuad quad) {
    if (aligned) {
        if (left > 0) OutputQuads(matrix).at[at / 4u] = quad;
    } else {
        [[unroll]] for (int i = 0; i < 4; i++) if (i < left) matrix.at[at + i] = quad[i];
    }
}
#endif

#endif
