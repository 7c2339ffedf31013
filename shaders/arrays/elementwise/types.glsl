// NumPy's types in registers. A bool or a narrow integer is held in a uint or an int, and a float16 in a float.
// load_TYPE() takes the bits of an element, and ignores any above its width. bits_TYPE() gives them back.
#include "lib/number.glsl"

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
// Those are as far apart as the floats from 0.5 to 1, which gives a way to convert them.
float load_float16(uint bits) {
    precise float tiny = uintBitsToFloat(floatBitsToUint(0.5) | bits & 0x3FFu) - 0.5;
    float subnormal = uintBitsToFloat(floatBitsToUint(tiny) | (bits & 0x8000u) << 16);
    return (bits & 0x7C00u) == 0u ? subnormal : unpackHalf2x16(bits).x;
}

// Assumes that x is a float16's value.
uint bits_float16(float x) {
    precise float tiny = abs(x) + 0.5;
    uint bits = floatBitsToUint(x), subnormal = floatBitsToUint(tiny) & 0x3FFu | bits >> 16 & 0x8000u;
    return (bits & 0x7F800000u) < 113u << 23 ? subnormal : packHalf2x16(vec2(x, 0.0));
}

// The nearest float16's value, ties to even. Adding a number 2^13 times as large rounds the spare bits away.
float to_float16(float x) {
    const uint INFINITE = 0x7F800000u, TOO_LARGE = 143u << 23; // 65,536
    float large = uintBitsToFloat(clamp(floatBitsToUint(x) & INFINITE, 113u << 23, TOO_LARGE) + (13u << 23));
    precise float rounded = abs(x) + large - large;
    uint bits = floatBitsToUint(rounded);
    return uintBitsToFloat((bits - TOO_LARGE < INFINITE - TOO_LARGE ? INFINITE : bits) | floatBitsToUint(x) & 1u << 31);
}

// Casts to and from types of 64 bits go through a Number, which every device can do.
Number number_of(uint64_t x) { return decode(x, UNSIGNED, 8); }
Number number_of(int64_t x) { return decode(uint64_t(x), SIGNED, 8); }
Number number_of(float x) { return decode(uint64_t(floatBitsToUint(x)), FLOATING, 4); }
Number number_of(Double x) { return decode(bits_float64(x)); }

float to_float16(Number x) { return load_float16(uint(encode(x, 2))); }
float to_float32(Number x) { return load_float32(uint(encode(x, 4))); }
Double to_float64(Number x) { return load_float64(encode(x)); }

// Rounded toward zero. If its magnitude needs more than `width` bits, or it is NaN, it gives `otherwise`.
uint64_t truncated(Number x, int width, uint64_t otherwise) {
    int top_bit = x.exponent - BIAS;
    if (top_bit >= width) return otherwise;
    uint64_t magnitude = top_bit < 0 ? 0ul : x.digits >> 63 - top_bit;
    return x.negative ? -magnitude : magnitude;
}

// What does not fit gives what it does in NumPy on x86: mostly the least integer. Narrower types wrap these.
int to_int32(float x) { return (floatBitsToUint(x) & 0x7FFFFFFFu) < 158u << 23 ? int(x) : int(1u << 31); }
int to_int32(Double x) { return int(truncated(number_of(x), 31, 1ul << 31)); }
#define to_int64(x) int64_t(truncated(number_of(x), 63, 1ul << 63))
#define to_uint64(x) truncated(number_of(x), 64, 1ul << 63)
