// In: a picture in floats and, for a mesh, each pixel's triangle (else None). Out: 8-bit RGBA, a third of the
// bytes to download, with `background` where there is no triangle.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Colors, vec3, 4);
READS(Ids, int, 4);
WRITES(Pixels, uint, 4);

layout(push_constant) uniform Arguments {
    vec3 background;
    uint n;
    Colors color;
    Ids triangle;
    Pixels pixels;
};

void main() {
    uint i = thread_index();
    if (i >= n) return;
    bool bare = !IS_NONE(triangle) && triangle.at[i] < 0;
    pixels.at[i] = packUnorm4x8(vec4(bare ? background : color.at[i], 1.0));
}
