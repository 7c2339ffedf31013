// Cooperative matrices, here called fragments, of the shape FRAGMENT_M x FRAGMENT_N x FRAGMENT_K that the device
// reports. A packed operand holds them as the lanes of a subgroup do, in one vector of eight elements each:
// [matrices, strips, steps along k, STRIP fragments, lanes]. A strip spans rows of a, or columns of b.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#include "lib/subgroup.glsl"
#include "quads.glsl"

#define FragmentA coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define FragmentB coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define FragmentC coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>
#define ROW_MAJOR gl_CooperativeMatrixLayoutRowMajor

const uint STRIP = 4u;

READS(Octets, uvec4, 16);

// Like load_quad, for eight float16. Here `aligned` rows are a multiple of eight long.
uvec4 load_octet(Input matrix, uint at, int left, bool aligned) {
    uvec4 words = uvec4(0u);
    if (aligned) {
        if (left > 0) words = Octets(matrix).at[at / 8u];
    } else {
        f16vec4 low = load_quad(matrix, at, left, false), high = load_quad(matrix, at + 4u, left - 4, false);
        words = uvec4(packFloat2x16(low.xy), packFloat2x16(low.zw), packFloat2x16(high.xy), packFloat2x16(high.zw));
    }
    return words;
}
