// In: the three columns, and each class's label, mean rise and mean fall. Labels count up by one.
// Out: each row's difference, change, excess over its class's mean, and mark.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 4u;

#include "lib/grid.glsl"
#include "rows.glsl"

READS(Classes, CLASS, CLASS_BYTES);
READS(Sources, SOURCE, SOURCE_BYTES);
READS(Targets, TARGET, TARGET_BYTES);
READS(Missing, uint8_t, 1);
READS(Labels, int64_t, 8);
READS(Means, Real, 8);
WRITES(Reals, Real, 8);
WRITES(Marks, int, 4);

layout(push_constant) uniform Arguments {
    Classes classes;
    Sources source;
    Targets target;
    Missing missing;
    Labels label;
    Means mean_rise, mean_fall;
    Reals difference, change, excess;
    Marks mark;
    Count count;
    Limit device_threshold;
    Real threshold;
    uint num_classes, capacity;
};

void main() {
    uint n = live_length(count, capacity), first = group_index() * gl_WorkGroupSize.x * items + gl_LocalInvocationID.x;
    if (first >= n) return;
    Real limit = LIVE_LIMIT(device_threshold, threshold);
    int64_t first_class = label.at[0];

    // All the loads go first, so that they are on their way together.
    CLASS labels[items];
    SOURCE sources[items];
    TARGET targets[items];
    uint gaps[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint at = min(first + i * gl_WorkGroupSize.x, n - 1u);
        labels[i] = classes.at[at], sources[i] = source.at[at], targets[i] = target.at[at], gaps[i] = 0u;
        if (!IS_NONE(missing)) gaps[i] = uint(missing.at[at]);
    }
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint at = first + i * gl_WorkGroupSize.x;
        if (at >= n) break;
        Row row = make_row(labels[i], sources[i], targets[i], gaps[i], first_class, num_classes);
        bool rose = real_greater(row.change, ZERO), judged = row.index != LEFT_OUT && is_finite(row.change);
        Real over = NAN;
        if (row.index != LEFT_OUT) over = real_subtract(row.change, (rose ? mean_rise : mean_fall).at[row.index]);
        difference.at[at] = row.difference;
        change.at[at] = row.change;
        excess.at[at] = over;
        mark.at[at] = !judged ? -1
            : rose ? int(real_greater(over, limit)) : 2 * int(real_less(over, real_negate(limit)));
    }
}
