// In: the counts and sums of accumulate.comp, or with SOFT_FLOAT the measures and sums of accumulate_fixed.comp.
// Out: each class's statistics, and its number as `label`.
#version 460
layout(local_size_x = 64) in;

#include "lib/grid.glsl"
#include "real.glsl"

READS(Counts, uvec4, 16);
#if SOFT_FLOAT
READS(Sums, Fixed, 16);
#else
READS(Sums, dvec4, 16);
#endif
WRITES(Whole, uint, 4);
WRITES(Reals, Real, 8);
WRITES(Labels, int64_t, 8);

layout(push_constant) uniform Arguments {
    Counts counts;
    Sums sums;
    Whole count, kept, rises, falls;
    Reals mean_change, mean_rise, mean_fall, ratio;
    Labels label;
    int64_t first_class;
    uint num_classes;
};

Real mean(Real sum, uint rows) {
    return real_divide(sum, to_real(max(rows, 1u), UNSIGNED, 4));
}

void main() {
    uint i = thread_index();
    if (i >= num_classes) return;
#if SOFT_FLOAT
    uvec4 rows = counts.at[2u * i], scales = counts.at[2u * i + 1u];
    u64vec4 sum;
    [[unroll]] for (uint j = 0u; j < 4u; j++) sum[j] = encode(from_fixed(sums.at[4u * i + j], int(scales[j])));
#else
    uvec4 rows = counts.at[i];
    dvec4 sum = sums.at[i];
#endif
    uint within = rows.x + rows.y + rows.z, all_rows = within + rows.w;
    count.at[i] = all_rows;
    kept.at[i] = within;
    rises.at[i] = rows.x;
    falls.at[i] = rows.y;
    mean_change.at[i] = mean(real_add(sum.x, sum.y), within);
    mean_rise.at[i] = mean(sum.x, rows.x);
    mean_fall.at[i] = mean(sum.y, rows.y);
    ratio.at[i] = all_rows == 0u ? ONE : real_divide(sum.w, sum.z);
    label.at[i] = first_class + i;
}
