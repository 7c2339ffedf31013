// In: float16 matrices, which are the operand b if IS_B, and else a. Out: the same, `packed` as fragments.glsl says
// and padded with zeros; or a `fault` if a lane's share of a fragment is not eight elements.
// A workgroup of STRIP subgroups packs a patch of STRIP x STRIP fragments. One more clears the patch after the last,
// which the multiplication fetches ahead from.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const bool aligned = true;

#include "fragments.glsl"
#include "lib/grid.glsl"

#if IS_B
#define Fragment FragmentB
const uvec2 SHAPE = uvec2(FRAGMENT_N, FRAGMENT_K);
#else
#define Fragment FragmentA
const uvec2 SHAPE = uvec2(FRAGMENT_K, FRAGMENT_M);
#endif

WRITES(Packed, uvec4, 16);
WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    Input source;
    Packed packed;
    Fault fault;
    uint matrices, rows, columns;
};

const uvec2 PATCH = STRIP * SHAPE;
const uint THREADS = STRIP * SUBGROUP_SIZE, WIDTH = PATCH.x / 8u, STRIDE = WIDTH | 1u; // odd, against bank conflicts

shared uvec4 octets[PATCH.y * STRIDE];

void main() {
    uint across = ceil_div(columns, PATCH.x), down = ceil_div(rows, PATCH.y), group = group_index();
    uint x = group % across, y = group / across % down, matrix = group / across / down;
    if (matrix >= matrices) {
        if (group > across * down * matrices) return;
        for (uint i = gl_LocalInvocationID.x; i < STRIP * THREADS; i += THREADS) {
            packed.at[group * STRIP * THREADS + i] = uvec4(0u);
        }
        return;
    }

    uvec4 loaded[STRIP];
    [[unroll]] for (uint i = 0u; i < STRIP; i++) {
        uint octet = gl_LocalInvocationID.x + i * THREADS;
        uint row = y * PATCH.y + octet / WIDTH, column = x * PATCH.x + octet % WIDTH * 8u;
        int left = row < rows ? int(columns - column) : 0;
        loaded[i] = load_octet(source, (matrix * rows + row) * columns + column, left, aligned);
    }
    [[unroll]] for (uint i = 0u; i < STRIP; i++) {
        uint octet = gl_LocalInvocationID.x + i * THREADS;
        octets[octet / WIDTH * STRIDE + octet % WIDTH] = loaded[i];
    }
    barrier();

    // Each subgroup takes one step along k.
    uint steps = (IS_B == 1 ? down : across) * STRIP, step = (IS_B == 1 ? y : x) * STRIP + gl_SubgroupID;
    uint strip = IS_B == 1 ? matrix * across + x : matrix * down + y;
    [[unroll]] for (uint place = 0u; place < STRIP; place++) {
        uvec2 corner = SHAPE * (IS_B == 1 ? uvec2(place, gl_SubgroupID) : uvec2(gl_SubgroupID, place));
        Fragment fragment;
        coopMatLoad(fragment, octets, corner.y * STRIDE + corner.x / 8u, STRIDE, ROW_MAJOR);
        if (fragment.length() != 8) fault.at[0] = 1u;
        uvec4 words;
        [[unroll]] for (int i = 0; i < 4; i++) words[i] = packFloat2x16(f16vec2(fragment[2 * i], fragment[2 * i + 1]));
        if (IS_B == 0) words = words.xzyw; // the order of NVIDIA's registers, which saves moves; any order is right
        packed.at[((strip * steps + step) * STRIP + place) * SUBGROUP_SIZE + gl_SubgroupInvocationID] = words;
    }
}
