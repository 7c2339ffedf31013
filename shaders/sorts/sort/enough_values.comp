// In: the numbers of keys and of values, which only the device knows. Out: `fault` is set if a key has no value.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 1) in;

WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    Count keys;
    Count values;
    Fault fault;
};

void main() {
    if (values.at[0] < keys.at[0]) fault.at[0] = 1u;
}
