// In: float16 matrices a and b. Out: c = a @ b, summed in float32 by cooperative matrices.
// A workgroup walks along k, `depth` fragments at a time: while it multiplies one slice of a and b out of shared
// memory, the next is on its way into registers. Assumes whole subgroups, in whole rows of subgroups_n.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 5) const bool aligned_k = true;

// a's slice comes first in `scratch`, then b's.
#define A_STRIDE (TILE_K / 8u | 1u)
#define B_STRIDE (TILE_COLUMNS / 8u | 1u)
#define B_START (TILE_ROWS * A_STRIDE)
#define STAGED_OCTETS (B_START + TILE_K * B_STRIDE)
#define Operand Input
#include "subgroup_tile.glsl"

const uint THREADS = gl_WorkGroupSize.x;
const uint A_WIDTH = TILE_K / 8u, A_OCTETS = TILE_ROWS * A_WIDTH, A_LOADS = (A_OCTETS + THREADS - 1u) / THREADS;
const uint B_WIDTH = TILE_COLUMNS / 8u, B_OCTETS = TILE_K * B_WIDTH, B_LOADS = (B_OCTETS + THREADS - 1u) / THREADS;

uvec4 a_next[A_LOADS], b_next[B_LOADS];

// From device memory to registers. Past the end of k it gives zeros.
void fetch(Share share, uint start) {
    int left = int(share.end - start);
    [[unroll]] for (uint i = 0u; i < A_LOADS; i++) {
        uint octet = (gl_LocalInvocationID.x + i * THREADS) % A_OCTETS;
        uint row = min(share.row + octet / A_WIDTH, m - 1u), along = octet % A_WIDTH * 8u;
        a_next[i] = load_octet(a, (share.a * m + row) * k + along + start, left - int(along), aligned_k);
    }
    [[unroll]] for (uint i = 0u; i < B_LOADS; i++) {
        uint octet = (gl_LocalInvocationID.x + i * THREADS) % B_OCTETS;
        uint along = octet / B_WIDTH, column = share.column + octet % B_WIDTH * 8u;
        uint at = (share.b * k + along) * n + column;
        b_next[i] = load_octet(b, at + start * n, int(along) < left ? int(n - column) : 0, aligned_n);
    }
}

// From those registers to shared memory.
void stash() {
    [[unroll]] for (uint i = 0u; i < A_LOADS; i++) {
        uint octet = gl_LocalInvocationID.x + i * THREADS;
        uint at = octet / A_WIDTH * A_STRIDE + octet % A_WIDTH;
        if (A_OCTETS % THREADS == 0u || octet < A_OCTETS) scratch[at] = a_next[i];
    }
    [[unroll]] for (uint i = 0u; i < B_LOADS; i++) {
        uint octet = gl_LocalInvocationID.x + i * THREADS;
        uint at = B_START + octet / B_WIDTH * B_STRIDE + octet % B_WIDTH;
        if (B_OCTETS % THREADS == 0u || octet < B_OCTETS) scratch[at] = b_next[i];
    }
}

void multiply(uint along) {
    uvec2 corner = subgroup_corner();
    FragmentB right[fragments_n];
    [[unroll]] for (uint j = 0u; j < fragments_n; j++) {
        uint at = B_START + along * B_STRIDE + (corner.y + j * FRAGMENT_N) / 8u;
        coopMatLoad(right[j], scratch, at, B_STRIDE, ROW_MAJOR);
    }
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) {
        FragmentA left;
        coopMatLoad(left, scratch, (corner.x + i * FRAGMENT_M) * A_STRIDE + along / 8u, A_STRIDE, ROW_MAJOR);
        [[unroll]] for (uint j = 0u; j < fragments_n; j++) sums[i][j] = coopMatMulAdd(left, right[j], sums[i][j]);
    }
}

void main() {
    Share share;
    if (!find_share(TILE_ROWS, TILE_COLUMNS, share)) return;
    clear_sums();
    fetch(share, share.first);
    [[dont_unroll]] for (uint start = share.first; start < share.end; start += TILE_K) {
        stash();
        fetch(share, start + TILE_K);
        barrier();
        [[unroll]] for (uint step = 0u; step < depth; step++) multiply(step * FRAGMENT_K);
        barrier(); // before `scratch` is written again
    }
    store_tile(share);
}
