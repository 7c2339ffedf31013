// The roofline's ceiling for plain arithmetic: CHAINS fused multiply-adds a step, none waiting for another.
// In: nothing but the two factors, which the compiler must not know. Out: one sum a thread.
// Assumes that the device has arithmetic on REAL.
#include "../lib/core.glsl"

#define REAL float32_t
#define CHAINS 32

layout(local_size_x = 256) in;

WRITES(Floats, float, 4);

layout(push_constant) uniform Arguments {
    Floats sink;
    uint steps;
    float factor, term;
};

void main() {
    REAL values[CHAINS], scale = REAL(factor), offset = REAL(term), sum = REAL(0);
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) values[chain] = REAL(gl_LocalInvocationID.x + chain);
    // Four steps a turn, so that the loop's own instructions hardly count.
    for (uint step = 0u; step < steps; step += 4u) {
        [[unroll]] for (uint i = 0u; i < 4u * CHAINS; i++) values[i % CHAINS] = fma(values[i % CHAINS], scale, offset);
    }
    [[unroll]] for (uint chain = 0u; chain < CHAINS; chain++) sum += values[chain];
    sink.at[gl_GlobalInvocationID.x] = float(sum);
}
