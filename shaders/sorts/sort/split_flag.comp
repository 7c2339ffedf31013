// In: keys. Flags those whose bit is 0, and scans the flags by blocks of local_size.
// Out: `zeros_before` each key within its block, and `block_zeros`, each block's total.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

WRITES(Words, uint, 4);
#define TABLES Words zeros_before; Words block_zeros;
#include "pass.glsl"
#include "lib/workgroup.glsl"

void main() {
    uint block = group_index(), i = block * gl_WorkGroupSize.x + local_index(), n = live_length(count, capacity);
    if (!begin_pass() || block * gl_WorkGroupSize.x >= capacity) return;

    uint flag = i < n && digit_of(Key(keys_in.at[i])) == 0u ? 1u : 0u, total;
    uint before = workgroup_exclusive(flag, total);
    if (i < n) zeros_before.at[i] = before;
    if (local_index() == 0u) block_zeros.at[block] = total;
}
