// In: a number of threads or groups that only the device knows. Out: the three sizes of an indirect dispatch.
// A grid past the device's limit is folded if the shader allows it. Otherwise nothing runs and `fault` is set.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 1) in;

WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Count count;
    Words grid;
    Words fault;
    uint most;
    uint per_group;
    uint limit;
    bool folds;
};

void main() {
    uint total = ceil_div(live_length(count, most), per_group);
    uint rows = max(ceil_div(total, limit), 1u);
    if (rows > 1u && !folds) {
        fault.at[0] = 1u;
        total = 0u;
    }
    grid.at[0] = ceil_div(total, rows);
    grid.at[1] = rows;
    grid.at[2] = 1u;
}
