// A plain copy, to measure the speed of memory. In: `source`. Out: `target`.
// Assumes one thread for each 16 bytes, in whole workgroups.
#include "../lib/core.glsl"

layout(local_size_x = 512) in;

READS(Source, uvec4, 16);
WRITES(Target, uvec4, 16);

layout(push_constant) uniform Arguments {
    Source source;
    Target target;
};

void main() {
    target.at[gl_GlobalInvocationID.x] = source.at[gl_GlobalInvocationID.x];
}
