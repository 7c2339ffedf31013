// In: `source`. Out: its first `words`, in `target`. A thread copies four, which is the quickest way.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 512, local_size_x_id = 0) in;
#include "lib/grid.glsl"

READS(Source, uvec4, 16);
WRITES(Target, uint, 4);
WRITES(TargetQuads, uvec4, 16);

layout(push_constant) uniform Arguments {
    Source source;
    Target target;
    uint words;
};

void main() {
    uint quad = thread_index();
    if (4u * quad >= words) return;
    uvec4 loaded = source.at[quad];
    if (4u * quad + 4u <= words) {
        TargetQuads(target).at[quad] = loaded;
    } else {
        [[unroll]] for (uint i = 0u; i < 3u; i++) if (4u * quad + i < words) target.at[4u * quad + i] = loaded[i];
    }
}
