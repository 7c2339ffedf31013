// In: float32 or float16 matrices a and b. Out: c = a @ b, summed in float32.
// A workgroup makes tile_m x tile_n of c, and each thread keeps thread_m x thread_n of those sums in registers.
// Slices of a and b, tile_k deep, pass through two sides of shared memory: one is read while the other is filled.
// Assumes multiples of 4 throughout, one thread for each thread tile, and an even number of those down the tile.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint tile_m = 128u;
layout(constant_id = 2) const uint tile_n = 128u;
layout(constant_id = 3) const uint tile_k = 8u;
layout(constant_id = 4) const uint thread_m = 8u;
layout(constant_id = 5) const uint thread_n = 8u;
layout(constant_id = 6) const bool aligned_k = true;
layout(constant_id = 7) const bool early_fetch = false;

#define Operand Input
#include "product.glsl"

const uint THREADS = gl_WorkGroupSize.x, DOWN = tile_m / thread_m, ACROSS = tile_n / thread_n;
const uint A_WIDTH = tile_k / 4u, A_QUADS = tile_m * A_WIDTH, A_LOADS = (A_QUADS + THREADS - 1u) / THREADS;
const uint B_WIDTH = tile_n / 4u, B_QUADS = tile_k * B_WIDTH, B_LOADS = (B_QUADS + THREADS - 1u) / THREADS;

// a's slice is kept transposed, so that one read gives four rows. Its lines are padded against bank conflicts.
const uint A_STRIDE = tile_m / 4u + 1u, A_SIZE = tile_k * A_STRIDE;
shared vec4 a_tile[2u * A_SIZE];
shared vec4 b_tile[2u * B_QUADS];

Quad a_next[A_LOADS], b_next[B_LOADS];
vec4 a_now[2][thread_m / 4u], b_now[2][thread_n / 4u];
float sums[thread_m][thread_n];

// From device memory to registers. Past the end of k it gives zeros.
void fetch(Share share, uint start) {
    int left = int(share.end - start);
    [[unroll]] for (uint i = 0u; i < A_LOADS; i++) {
        uint quad = (gl_LocalInvocationID.x + i * THREADS) % A_QUADS;
        uint row = min(share.row + quad / A_WIDTH, m - 1u), depth = quad % A_WIDTH * 4u;
        a_next[i] = load_quad(a, (share.a * m + row) * k + depth + start, left - int(depth), aligned_k);
    }
    [[unroll]] for (uint i = 0u; i < B_LOADS; i++) {
        uint quad = (gl_LocalInvocationID.x + i * THREADS) % B_QUADS;
        uint depth = quad / B_WIDTH, column = share.column + quad % B_WIDTH * 4u;
        uint at = (share.b * k + depth) * n + column;
        b_next[i] = load_quad(b, at + start * n, int(depth) < left ? int(n - column) : 0, aligned_n);
    }
}

// From those registers to shared memory.
void stash(uint side) {
    [[unroll]] for (uint i = 0u; i < A_LOADS; i++) {
        uint quad = gl_LocalInvocationID.x + i * THREADS, row = quad / A_WIDTH, depth = quad % A_WIDTH * 4u;
        if (A_QUADS % THREADS != 0u && quad >= A_QUADS) break;
        [[unroll]] for (uint j = 0u; j < 4u; j++) {
            a_tile[side * A_SIZE + (depth + j) * A_STRIDE + row / 4u][row % 4u] = float(a_next[i][j]);
        }
    }
    [[unroll]] for (uint i = 0u; i < B_LOADS; i++) {
        uint quad = gl_LocalInvocationID.x + i * THREADS;
        if (B_QUADS % THREADS == 0u || quad < B_QUADS) b_tile[side * B_QUADS + quad] = vec4(b_next[i]);
    }
}

// A thread's quads are spread over the tile, so that neighbouring threads read neighbouring ones.
void read(uint side, uint depth, uint x, uint y) {
    [[unroll]] for (uint i = 0u; i < thread_m / 4u; i++) {
        a_now[depth % 2u][i] = a_tile[side * A_SIZE + depth * A_STRIDE + y + i * DOWN];
    }
    [[unroll]] for (uint j = 0u; j < thread_n / 4u; j++) {
        b_now[depth % 2u][j] = b_tile[side * B_QUADS + depth * B_WIDTH + x + j * ACROSS];
    }
}

// Goes to and fro along the rows, so that each multiplication shares an operand with the one before.
void multiply(uint depth) {
    [[unroll]] for (uint i = 0u; i < thread_m; i++) {
        [[unroll]] for (uint step = 0u; step < thread_n; step++) {
            uint j = i % 2u == 1u ? thread_n - 1u - step : step;
            sums[i][j] = fma(a_now[depth % 2u][i / 4u][i % 4u], b_now[depth % 2u][j / 4u][j % 4u], sums[i][j]);
        }
    }
}

void main() {
    Share share;
    if (!find_share(tile_m, tile_n, share)) return;
    // Four neighbouring threads form a square, whose reads of shared memory merge in pairs.
    uint id = gl_LocalInvocationID.x, x = id / 2u % ACROSS, y = id / (2u * ACROSS) * 2u + id % 2u, side = 0u;
    [[unroll]] for (uint i = 0u; i < thread_m; i++) {
        [[unroll]] for (uint j = 0u; j < thread_n; j++) sums[i][j] = 0.0;
    }

    fetch(share, share.first);
    stash(side);
    barrier();
    read(side, 0u, x, y);
    [[dont_unroll]] for (uint start = share.first; start < share.end; start += tile_k) {
        fetch(share, start + tile_k);
        // Reads run one step ahead, so the sides change before the last multiplication, which then hides the wait.
        [[unroll]] for (uint depth = 0u; depth < tile_k; depth++) {
            if (depth == tile_k - 1u) {
                side ^= 1u;
                stash(side);
                barrier();
            }
            // Orders no data. Without it, NVIDIA's compiler puts the fetch off until just before the stash.
            if (early_fetch && depth == 1u) subgroupBarrier();
            read(side, (depth + 1u) % tile_k, x, y);
            multiply(depth);
        }
    }

    [[unroll]] for (uint i = 0u; i < thread_m; i++) {
        [[unroll]] for (uint j = 0u; j < thread_n; j += 4u) {
            OutputQuad quad = OutputQuad(sums[i][j], sums[i][j + 1u], sums[i][j + 2u], sums[i][j + 3u]);
            store_sums(share, (y + i / 4u * DOWN) * 4u + i % 4u, 4u * x + j * ACROSS, quad);
        }
    }
}
