// One row of the table, in float64. The host defines the columns' types as CLASS, SOURCE and TARGET, and the type
// of a limit (the cutoff or the threshold) that lives on the device as LIMIT.
#include "lib/core.glsl"

READS(Limit, LIMIT, 8);

const uint LEFT_OUT = ~0u;
const uint NO_CLASS = 1u, NO_VALUE = 2u; // the bits of a row's `missing` byte
#define NAN uint64BitsToDouble(0x7FF8000000000000ul)

struct Row {
    uint index; // of its class in the results, or LEFT_OUT
    double source, target, difference, change;
};

// By their bits, since a compiler may assume that no float is NaN or infinite.
bool is_finite(double x) {
    return (unpackDouble2x32(x).y & 0x7FF00000u) != 0x7FF00000u;
}

bool is_nan(double x) {
    return doubleBitsToUint64(x) << 1 > 0xFFE0000000000000ul;
}

// A number as two doubles whose sum it is exactly. One alone would round a 64-bit integer.
#define HALVES(x) dvec2(x >> 32 << 32, uint(x))
#if SOURCE_IS_LONG
#define split_source HALVES
#else
#define split_source(x) dvec2(x, 0.0)
#endif
#if TARGET_IS_LONG
#define split_target HALVES
#else
#define split_target(x) dvec2(x, 0.0)
#endif

Row make_row(CLASS label, SOURCE source, TARGET target, uint missing, int64_t first_class, uint num_classes) {
    Row row;
    row.source = double(source);
    row.target = double(target);
#if SOURCE_IS_LONG || TARGET_IS_LONG
    precise dvec2 halves = split_target(target) - split_source(source);
    precise double difference = halves.x + halves.y;
#else
    double difference = row.target - row.source;
#endif
    row.difference = (missing & NO_VALUE) != 0u ? NAN : difference;
    row.change = row.difference / row.source;

    // The second test stops a uint64 label from passing as a negative one.
    uint64_t index = uint64_t(int64_t(label) - first_class);
    bool inside = index < num_classes && (label < CLASS(0)) == (int64_t(label) < 0l);
    row.index = inside && missing == 0u && !is_nan(row.source) && !is_nan(row.target) ? uint(index) : LEFT_OUT;
    return row;
}
