// The roofline's ceiling for cooperative matrices: CHAINS products of float16 a step, each into its own float32 sum.
// In: nothing but the operands' values, which the compiler must not know. Out: one sum a thread.
// Assumes that the device offers the shape FRAGMENT_M x FRAGMENT_N x FRAGMENT_K.
#pragma use_vulkan_memory_model
#extension GL_KHR_cooperative_matrix : require
#include "../lib/core.glsl"

#define CHAINS 8
#define Left coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_K, gl_MatrixUseA>
#define Right coopmat<float16_t, gl_ScopeSubgroup, FRAGMENT_K, FRAGMENT_N, gl_MatrixUseB>
#define Sums coopmat<float, gl_ScopeSubgroup, FRAGMENT_M, FRAGMENT_N, gl_MatrixUseAccumulator>

layout(local_size_x = 256) in;

WRITES(Floats, float, 4);

layout(push_constant) uniform Arguments {
    Floats sink;
    uint steps;
    float factor, term;
};

void main() {
    Left a = Left(factor);
    Right b = Right(term);
    Sums sums[CHAINS];
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) sums[chain] = Sums(float(chain));
    for (uint step = 0u; step < steps; step++) {
        [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) sums[chain] = coopMatMulAdd(a, b, sums[chain]);
    }
    // Every element counts, or the compiler could leave some out of the products.
    float total = 0.0;
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) {
        [[unroll]] for (int i = 0; i < sums[chain].length(); i++) total += sums[chain][i];
    }
    sink.at[gl_GlobalInvocationID.x] = total;
}
