// In and out: the `searches`, one for each workgroup. Each fixes its digit at `shift` from its counts, and clears them.
#version 460
layout(local_size_x = 64) in;

#include "search.glsl"
#include "lib/grid.glsl"
#include "lib/workgroup.glsl"

layout(push_constant) uniform Arguments {
    Searches searches;
    Count width;
    uint rows, row_length, k, shift;
};

const uint DIGITS = RADIX / gl_WorkGroupSize.x;

void main() {
    uint row = group_index(), first = local_index() * DIGITS, own[DIGITS], own_total = 0u, total;
    if (row >= rows) return;
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        own[i] = searches.at[row].counts[first + i], own_total += own[i];
        searches.at[row].counts[first + i] = 0u;
    }
    uint wanted = min(k, live_length(width, row_length)), better = searches.at[row].better;
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeWorkgroup, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    better += workgroup_exclusive(own_total, total);
    [[unroll]] for (uint i = 0u; i < DIGITS; i++) {
        if (better < wanted && wanted <= better + own[i]) {
            searches.at[row].prefix += uint64_t(first + i) << shift;
            searches.at[row].fixed_bits += uint64_t(RADIX - 1u) << shift;
            searches.at[row].better = better;
            searches.at[row].settled = uint(wanted == better + own[i]);
        }
        better += own[i];
    }
}
