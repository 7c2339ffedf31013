// One row of the table, in float64. The host defines the columns' types as CLASS, SOURCE and TARGET, and the type
// of a limit (the cutoff or the threshold) that lives on the device as LIMIT. Each has a _KIND and _BYTES.
#include "real.glsl"

READS(Limit, LIMIT, 8);
#define LIVE_LIMIT(array, number) (IS_NONE(array) ? number : to_real(array.at[0], LIMIT_KIND, LIMIT_BYTES))

const uint LEFT_OUT = ~0u;
const uint NO_CLASS = 1u, NO_VALUE = 2u; // the bits of a row's `missing` byte
const uint RISE = 0u, FALL = 1u, LEVEL = 2u, CUT_OFF = 3u; // the kinds of row, and a class's four counts
const uint SOURCES = 2u, TARGETS = 3u; // with RISE and FALL, its four sums

struct Row {
    uint index; // of its class in the results, or LEFT_OUT
    Real source, target, difference, change;
};

// A number as two doubles, of which the first counts in units of 2^32. One alone would round a 64-bit integer.
#define UNIT double(1l << 32)
#define HALVES(x) dvec2(x + 0l >> 32, uint(x))
#if SOURCE_KIND == FLOATING
#define split_source(x) dvec2(double(x) * (1.0 / UNIT), 0.0)
#else
#define split_source HALVES
#endif
#if TARGET_KIND == FLOATING
#define split_target(x) dvec2(double(x) * (1.0 / UNIT), 0.0)
#else
#define split_target HALVES
#endif

Row make_row(CLASS label, SOURCE source, TARGET target, uint missing, int64_t first_class, uint num_classes) {
    Row row;
    row.source = to_real(source, SOURCE_KIND, SOURCE_BYTES);
    row.target = to_real(target, TARGET_KIND, TARGET_BYTES);
#if SOFT_FLOAT
    Real difference =
        soft_subtract(exactly(target, TARGET_KIND, TARGET_BYTES), exactly(source, SOURCE_KIND, SOURCE_BYTES));
#elif (SOURCE_KIND != FLOATING && SOURCE_BYTES == 8) || (TARGET_KIND != FLOATING && TARGET_BYTES == 8)
    precise dvec2 halves = split_target(target) - split_source(source);
    precise double difference = fma(halves.x, UNIT, halves.y);
#if SOURCE_KIND == FLOATING || TARGET_KIND == FLOATING
    // The halves of a small negative integer are both large, and would round a float's fraction away.
    if (max(abs(row.source), abs(row.target)) < double(1l << 53)) difference = row.target - row.source;
#endif
#else
    double difference = row.target - row.source;
#endif
    row.difference = (missing & NO_VALUE) != 0u ? NAN : difference;
    row.change = real_divide(row.difference, row.source);

    // The second test stops a uint64 label from passing as a negative one.
    uint64_t index = uint64_t(int64_t(label) - first_class);
    bool inside = index < num_classes && (label < CLASS(0)) == (int64_t(label) < 0l);
    row.index = inside && missing == 0u && !is_nan(row.source) && !is_nan(row.target) ? uint(index) : LEFT_OUT;
    return row;
}

uint kind_of(Real change, Real cutoff) {
    bool kept = is_finite(change) && real_less(real_abs(change), cutoff);
    return !kept ? CUT_OFF : real_greater(change, ZERO) ? RISE : real_less(change, ZERO) ? FALL : LEVEL;
}
