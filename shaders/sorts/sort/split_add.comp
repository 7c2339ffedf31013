// In: `zeros_before` each key within its block, and `running_zeros`, the inclusive sums of the blocks' totals.
// Out: `zeros_before` each key in the whole input.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;
#include "lib/grid.glsl"

READS(Sums, uint, 4);
BUFFER(restrict, Words, uint, 4);

layout(push_constant) uniform Arguments {
    Words zeros_before;
    Sums running_zeros;
    Count count;
    uint capacity;
};

void main() {
    uint i = thread_index(), block = i / gl_WorkGroupSize.x;
    if (block > 0u && i < live_length(count, capacity)) zeros_before.at[i] += running_zeros.at[block - 1u];
}
