// A subgroup's tile of c: fragments_m x fragments_n sums. The workgroup's subgroups lie in rows of subgroups_n, and
// each round of its loop takes `depth` fragments of k. Include it after the layout(local_size...) line, with
// `Operand` defined for product.glsl, and STAGED_OCTETS as how much of `scratch` that loop needs.
#include "fragments.glsl"
#include "product.glsl"

layout(constant_id = 1) const uint subgroups_n = 2u;
layout(constant_id = 2) const uint fragments_m = 4u;
layout(constant_id = 3) const uint fragments_n = 4u;
layout(constant_id = 4) const uint depth = 2u;

#define FragmentOut coopmat<FLOAT(OUTPUT_BITS), gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

const uint ROWS = fragments_m * FRAGMENT_M, COLUMNS = fragments_n * FRAGMENT_N;
const uint TILE_ROWS = SUBGROUPS / subgroups_n * ROWS, TILE_COLUMNS = subgroups_n * COLUMNS;
const uint TILE_K = depth * FRAGMENT_K;

// Lines of shared memory are an odd number of vectors apart, against bank conflicts.
const uint PER_VECTOR = 128u / OUTPUT_BITS, OUT_STRIDE = COLUMNS / PER_VECTOR | 1u, OUT_SIZE = FRAGMENT_M * OUT_STRIDE;
shared uvec4 scratch[STAGED_OCTETS > SUBGROUPS * OUT_SIZE ? STAGED_OCTETS : SUBGROUPS * OUT_SIZE];

FragmentC sums[fragments_m][fragments_n];

// The row and column at which this subgroup's tile starts in the workgroup's.
uvec2 subgroup_corner() {
    return uvec2(gl_SubgroupID / subgroups_n * ROWS, gl_SubgroupID % subgroups_n * COLUMNS);
}

void clear_sums() {
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) {
        [[unroll]] for (uint j = 0u; j < fragments_n; j++) sums[i][j] = FragmentC(0.0);
    }
}

OutputQuad quad_in_scratch(uint line, uint column) {
    uvec4 words = scratch[line + column / PER_VECTOR];
#if OUTPUT_BITS == 32
    return uintBitsToFloat(words);
#else
    uvec2 pairs = column % 8u == 0u ? words.xy : words.zw;
    return f16vec4(unpackFloat2x16(pairs.x), unpackFloat2x16(pairs.y));
#endif
}

// Fragments can be stored only whole and aligned, so they leave through shared memory, a row of them at a time.
void store_tile(Share share) {
    uvec2 corner = subgroup_corner();
    uint own = gl_SubgroupID * OUT_SIZE;
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) {
        [[unroll]] for (uint j = 0u; j < fragments_n; j++) {
            coopMatStore(FragmentOut(sums[i][j]), scratch, own + j * FRAGMENT_N / PER_VECTOR, OUT_STRIDE, ROW_MAJOR);
        }
        subgroupBarrier();
        [[unroll]] for (uint first = 0u; first < FRAGMENT_M * COLUMNS; first += 4u * SUBGROUP_SIZE) {
            uint at = first + 4u * gl_SubgroupInvocationID, row = at / COLUMNS, column = at % COLUMNS;
            if (FRAGMENT_M * COLUMNS % (4u * SUBGROUP_SIZE) == 0u || row < FRAGMENT_M) {
                OutputQuad quad = quad_in_scratch(own + row * OUT_STRIDE, column);
                store_sums(share, corner.x + i * FRAGMENT_M + row, corner.y + column, quad);
            }
        }
        subgroupBarrier(); // before the next row overwrites this one
    }
}
