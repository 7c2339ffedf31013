// In: a Raster's three images. Out: nvdiffrast's one, of (u, v, z / w, triangle + 1).
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Ids, int, 4);
READS(Weights, vec2, 8);
READS(Depths, float, 4);
WRITES(Result, vec4, 16);

layout(push_constant) uniform Arguments {
    Ids triangle;
    Weights weights;
    Depths depth;
    Result result;
    uint n;
};

void main() {
    uint i = thread_index();
    if (i < n) result.at[i] = vec4(weights.at[i], depth.at[i], float(triangle.at[i] + 1));
}
