// In: vertex indices of any type. Out: the same as uint32. One that is negative, too large or not whole becomes
// 2^32 - 1, which is out of range for every mesh.
#version 460
layout(local_size_x = 256) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Given, INDEX, INDEX_BYTES);
WRITES(Indices, uint, 4);

layout(push_constant) uniform Arguments {
    Given given;
    Indices indices;
    uint n;
};

void main() {
    uint i = thread_index();
    if (i >= n) return;
    INDEX index = given.at[i];
    bool fits = float(index) >= 0.0 && float(index) < 2e9 && INDEX(uint(index)) == index;
    indices.at[i] = fits ? uint(index) : ~0u;
}
