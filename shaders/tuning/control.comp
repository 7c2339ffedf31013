// The tuner's control: a fixed chain of arithmetic, whose time follows the device's clock and little else.
// In: nothing. Out: one float a thread, so that the compiler cannot drop the work.
#include "../lib/core.glsl"

layout(local_size_x = 256) in;

WRITES(Floats, float, 4);

layout(push_constant) uniform Arguments {
    Floats sink;
    uint steps;
};

void main() {
    float value = float(gl_GlobalInvocationID.x);
    for (uint i = 0u; i < steps; i++) value = fma(value, 0.999, 0.5);
    sink.at[gl_GlobalInvocationID.x] = value;
}
