// NumPy's types in registers. A bool or a narrow integer is held in a uint or an int, and a float16 in a float.
// load_TYPE() takes the bits of an element, and ignores any above its width. bits_TYPE() gives them back.

#ifdef DOUBLES
#define Double double
double load_float64(uint64_t bits) { return uint64BitsToDouble(bits); }
uint64_t bits_float64(double x) { return doubleBitsToUint64(x); }
#else
struct Double { uint64_t bits; };
Double load_float64(uint64_t bits) { return Double(bits); }
uint64_t bits_float64(Double x) { return x.bits; }
#endif

uint load_bool(uint bits) { return uint((bits & 0xFFu) != 0u); }
uint load_uint8(uint bits) { return bits & 0xFFu; }
uint load_uint16(uint bits) { return bits & 0xFFFFu; }
int load_int8(uint bits) { return int(bits << 24) >> 24; }
int load_int16(uint bits) { return int(bits << 16) >> 16; }
#define load_uint32 uint
#define load_int32 int
#define load_uint64 uint64_t
#define load_int64 int64_t
#define load_float32 uintBitsToFloat

#define bits_bool uint
#define bits_uint8 uint
#define bits_uint16 uint
#define bits_uint32 uint
#define bits_int8(x) (uint(x) & 0xFFu)
#define bits_int16(x) (uint(x) & 0xFFFFu)
#define bits_int32 uint
#define bits_uint64 uint64_t
#define bits_int64 uint64_t
#define bits_float32 floatBitsToUint

// GLSL's own conversions of float16 may round either way, and may drop its subnormal numbers.
float load_float16(uint bits) {
    uint magnitude = bits & 0x7FFFu, wide = (magnitude << 13) + ((magnitude < 0x7C00u ? 112u : 224u) << 23);
    if (magnitude < 0x400u) wide = floatBitsToUint(float(magnitude) * exp2(-24.0));
    return uintBitsToFloat(wide | (bits & 0x8000u) << 16);
}

// Of the nearest float16, ties to even.
uint bits_float16(float x) {
    uint bits = floatBitsToUint(x), magnitude = bits & 0x7FFFFFFFu;
    uint narrow = min(magnitude - (112u << 23) + 0xFFFu + (magnitude >> 13 & 1u) >> 13, 0x7C00u);
    if (magnitude < 113u << 23) narrow = uint(roundEven(uintBitsToFloat(magnitude) * exp2(24.0)));
    if (magnitude > 0x7F800000u) narrow = 0x7E00u;
    return narrow | bits >> 16 & 0x8000u;
}

// A number of any type, for the casts to and from float64. They go by the bits, which every device can do.
struct Number {
    bool negative, nan;
    uint64_t significand;
    int exponent; // the magnitude is significand * 2^exponent; infinity's is just very large
};

Number number_of(uint64_t x) { return Number(false, false, x, 0); }
Number number_of(int64_t x) { return Number(x < 0l, false, uint64_t(x < 0l ? -x : x), 0); }

// A float's format is its bits of fraction, and the bias of its exponent.
Number number_of(bool negative, uint64_t magnitude, int fraction, int bias) {
    int field = int(magnitude >> fraction), biased = max(field, 1);
    uint64_t significand = magnitude - (uint64_t(biased - 1) << fraction);
    bool finite = field <= 2 * bias, nan = !finite && significand != 1ul << fraction;
    return Number(negative, nan, significand, finite ? biased - bias - fraction : 4096);
}

Number number_of(float x) {
    return number_of(floatBitsToInt(x) < 0, uint64_t(floatBitsToUint(x) & 0x7FFFFFFFu), 23, 127);
}

Number number_of(Double x) {
    uint64_t bits = bits_float64(x);
    return number_of(int64_t(bits) < 0l, min(bits, bits + (1ul << 63)), 52, 1023);
}

int top_bit(uint64_t x) {
    uvec2 halves = halves_of(x);
    return halves.y != 0u ? 32 + findMSB(halves.y) : findMSB(halves.x);
}

// The bits of the nearest float of that width and format, ties to even.
uint64_t nearest(Number x, int width, int fraction, int bias) {
    uint64_t sign = uint64_t(x.negative) << width - 1;
    int biased = max(top_bit(x.significand) + x.exponent + bias, 1);
    if (x.significand == 0ul) return sign;
    if (biased > 2 * bias) return sign + (uint64_t(4 * bias + 2 + int(x.nan)) << fraction - 1);
    int dropped = min(biased - bias - fraction - x.exponent, 63);
    uint64_t kept = dropped > 0 ? x.significand >> dropped : x.significand << -dropped;
    if (dropped > 0) kept += uint64_t(x.significand - (kept << dropped) + uint64_t(uint(kept) & 1u) > 1ul << dropped - 1);
    return sign + (uint64_t(biased - 1) << fraction) + kept;
}

float to_float16(Number x) { return load_float16(uint(nearest(x, 16, 10, 15))); }
float to_float32(Number x) { return uintBitsToFloat(uint(nearest(x, 32, 23, 127))); }
Double to_float64(Number x) { return load_float64(nearest(x, 64, 52, 1023)); }

// Rounded toward zero. If its magnitude needs more than `width` bits, or it is NaN, it gives `otherwise`.
uint64_t truncated(Number x, int width, uint64_t otherwise) {
    if (top_bit(x.significand) + x.exponent >= width) return otherwise;
    uint64_t magnitude = x.exponent < 0 ? x.significand >> min(-x.exponent, 63) : x.significand << x.exponent;
    return x.negative ? -magnitude : magnitude;
}

// What does not fit gives what it does in NumPy on x86: mostly the least integer. Narrower types wrap these.
int to_int32(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 158u << 23 ? int(x) : int(1u << 31); }
int to_int32(Double x) { return int(truncated(number_of(x), 31, 1ul << 31)); }
#define to_int64(x) int64_t(truncated(number_of(x), 63, 1ul << 63))
#define to_uint64(x) truncated(number_of(x), 64, 1ul << 63)
