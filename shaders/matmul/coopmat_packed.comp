// In: a and b as pack_fragments.comp leaves them. Out: c = a @ b, summed in float32 by cooperative matrices.
// Each lane loads its share of a fragment as one vector, `depth` steps before it is needed. Nothing is staged in
// shared memory and no subgroup waits for another: what they have in common, they find in the cache.
// Assumes whole rows of subgroups_n, and that fragments_m, fragments_n and depth divide STRIP.
#version 460
layout(local_size_x_id = 0) in;

#define Operand Octets
#define STAGED_OCTETS 0u
#include "subgroup_tile.glsl"

const uint STEP_OCTETS = STRIP * SUBGROUP_SIZE;
const uint RUN = 8u; // slices, a power of 2

uint64_t a_address, b_address;
uvec4 a_next[depth][fragments_m], b_next[depth][fragments_n];

// Of this lane's octet of a fragment. One that lies past the matrix is read from the last strip, and never stored.
uint64_t address_of(Octets packed, uint matrix, uint fragment, uint fragments, uint step) {
    uint strips = ceil_div(fragments, STRIP), steps = ceil_div(k, STRIP * FRAGMENT_K) * STRIP;
    uint strip = matrix * strips + min(fragment / STRIP, strips - 1u);
    uint octet = (strip * steps + step) * STEP_OCTETS + fragment % STRIP * SUBGROUP_SIZE + gl_SubgroupInvocationID;
    return uint64_t(packed) + 16ul * octet;
}

void fetch(uint step) {
    [[unroll]] for (uint j = 0u; j < fragments_n; j++) {
        b_next[step % depth][j] = Octets(b_address).at[step * STEP_OCTETS + j * SUBGROUP_SIZE];
    }
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) {
        a_next[step % depth][i] = Octets(a_address).at[step * STEP_OCTETS + i * SUBGROUP_SIZE];
    }
}

// Written out, since one more level of loops is more than NVIDIA's compiler will unroll.
#define PAIR(fragment, i, word) fragment[i] = unpackFloat2x16(word).x, fragment[i + 1] = unpackFloat2x16(word).y
#define UNPACK(name, Fragment) \
    Fragment name(uvec4 octet) { \
        Fragment result = Fragment(0.0); \
        PAIR(result, 0, octet.x), PAIR(result, 2, octet.y), PAIR(result, 4, octet.z), PAIR(result, 6, octet.w); \
        return result; \
    }
UNPACK(unpack_a, FragmentA)
UNPACK(unpack_b, FragmentB)

void multiply(uint step) {
    FragmentA left[fragments_m];
    FragmentB right[fragments_n];
    [[unroll]] for (uint j = 0u; j < fragments_n; j++) right[j] = unpack_b(b_next[step][j]);
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) left[i] = unpack_a(a_next[step][i].xzyw); // as packed
    [[unroll]] for (uint i = 0u; i < fragments_m; i++) {
        [[unroll]] for (uint j = 0u; j < fragments_n; j++) sums[i][j] = coopMatMulAdd(left[i], right[j], sums[i][j]);
    }
}

void main() {
    Share share;
    if (!find_share(TILE_ROWS, TILE_COLUMNS, share)) return;
    uvec2 corner = uvec2(share.row, share.column) + subgroup_corner();
    a_address = address_of(a, share.a, corner.x / FRAGMENT_M, ceil_div(m, FRAGMENT_M), share.first / FRAGMENT_K);
    b_address = address_of(b, share.b, corner.y / FRAGMENT_N, ceil_div(n, FRAGMENT_N), share.first / FRAGMENT_K);

    // Workgroups that share an operand keep pace. If all went in one order, all would wait for device memory
    // at every slice of `depth` steps. So each takes a whole run of slices in an order of its own, and finds most of
    // them in the cache, where the others brought them.
    uint slices = ceil_div(share.end - share.first, TILE_K);
    uint order = (share.row / TILE_ROWS + share.column / TILE_COLUMNS) & (RUN - 1u);
    uint slice = RUN - 1u < slices ? order : 0u;
    a_address += slice * 16u * depth * STEP_OCTETS;
    b_address += slice * 16u * depth * STEP_OCTETS;

    clear_sums();
    [[unroll]] for (uint step = 0u; step < depth; step++) fetch(step);
    [[dont_unroll]] for (uint turn = 1u; turn <= slices; turn++) {
        uint next = (turn | (RUN - 1u)) < slices ? turn ^ order : turn;
        int64_t jump = int64_t(int(next - slice) * int(16u * depth * STEP_OCTETS));
        slice = next;
        a_address += uint64_t(jump);
        b_address += uint64_t(jump);
        [[unroll]] for (uint step = 0u; step < depth; step++) {
            multiply(step);
            fetch(step);
            subgroupBarrier(); // orders no data; it keeps the compiler from moving the loads away from their step
        }
    }
    store_tile(share);
}
