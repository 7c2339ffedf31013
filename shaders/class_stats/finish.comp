// In: the counts and sums of accumulate.comp. Out: each class's statistics, and its number as `label`.
#version 460
layout(local_size_x = 64) in;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Counts, uvec4, 16);
READS(Sums, dvec4, 16);
WRITES(Whole, uint, 4);
WRITES(Real, double, 8);
WRITES(Labels, int64_t, 8);

layout(push_constant) uniform Arguments {
    Counts counts;
    Sums sums;
    Whole count, kept, rises, falls;
    Real mean_change, mean_rise, mean_fall, ratio;
    Labels label;
    int64_t first_class;
    uint num_classes;
};

void main() {
    uint i = thread_index();
    if (i >= num_classes) return;
    uvec4 rows = counts.at[i];
    dvec4 sum = sums.at[i];
    uint within = rows.x + rows.y + rows.z, all_rows = within + rows.w;
    count.at[i] = all_rows;
    kept.at[i] = within;
    rises.at[i] = rows.x;
    falls.at[i] = rows.y;
    mean_change.at[i] = (sum.x + sum.y) / double(max(within, 1u));
    mean_rise.at[i] = sum.x / double(max(rows.x, 1u));
    mean_fall.at[i] = sum.y / double(max(rows.y, 1u));
    ratio.at[i] = all_rows == 0u ? 1.0 : sum.w / sum.z;
    label.at[i] = first_class + i;
}
