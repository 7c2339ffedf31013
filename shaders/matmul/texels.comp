// In: an image. Out: its `texels`, line by line, for a picture of it.
#version 460
layout(local_size_x = 16, local_size_y = 8) in;

#include "lib/core.glsl"

layout(binding = 0) uniform sampler2D image;

WRITES(Texels, vec4, 16);

layout(push_constant) uniform Arguments {
    Texels texels;
    uint width, height;
};

void main() {
    uvec2 at = gl_GlobalInvocationID.xy;
    if (at.x < width && at.y < height) texels.at[at.y * width + at.x] = texelFetch(image, ivec2(at), 0);
}
