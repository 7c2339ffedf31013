// In: keys, values, `zeros_before` each key, and `running_zeros`, whose last element counts all zeros.
// Out: both, with the keys whose bit is 0 first. Each group keeps its order.
#version 460
#include "lib/core.glsl"

layout(local_size_x_id = 0) in;

READS(Words, uint, 4);
#define TABLES Words zeros_before; Words running_zeros;
#include "pass.glsl"

void main() {
    uint i = thread_index();
    if (!begin_pass() || i >= live_length(count, capacity)) return;

    Key key = Key(keys_in.at[i]);
    uint zeros = zeros_before.at[i], all_zeros = running_zeros.at[(capacity - 1u) / gl_WorkGroupSize.x];
    uint to = digit_of(key) == 0u ? zeros : all_zeros + (i - zeros);
    if (!IS_NONE(keys_out)) keys_out.at[to] = UINT(KEY_BITS)(key);
#if PAYLOAD_BITS > 0
    values_out.at[to] = UINT(PAYLOAD_BITS)(value_at(i));
#endif
}
