// In: up to 12 arrays, and a formula. Out: the formula's results, for every element of a shape of AXES axes.
// A thread takes `items` runs of `width` elements. It reads a run before it writes it, so a target may be a source.
//
// SOURCES and TARGETS list the arrays, each as OPERAND(name, type, bits, Register, layout, word). An array's words are
// the index of its first element, then its strides if it has any; negative ones wrap. Before those of the arrays come
// the formula's constants, and from SIZES_AT the sizes. They are push constants if they fit, and otherwise in `table`.
#version 460
#include "formula.glsl"

layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 1u;
#include "lib/grid.glsl"

// How an array's elements lie.
#define IN_RUNS 0  // side by side, and aligned for a vector of four
#define DENSE 1    // side by side
#define SINGLE 2   // one serves for all
#define STRIDED 3

#define BUFFERS(bits) \
    READS(Source##bits, UINT(bits), bits / 8); READS(SourceRuns##bits, UVEC4(bits), bits / 2); \
    WRITES(Target##bits, UINT(bits), bits / 8); WRITES(TargetRuns##bits, UVEC4(bits), bits / 2);
BUFFERS(8) BUFFERS(16) BUFFERS(32) BUFFERS(64)
#define Word8 uint
#define Word16 uint
#define Word32 uint
#define Word64 uint64_t

layout(push_constant) uniform Arguments {
#define OPERAND(name, type, bits, Register, lies, word) Source##bits name;
    SOURCES
#undef OPERAND
#define OPERAND(name, type, bits, Register, lies, word) Target##bits name;
    TARGETS
#undef OPERAND
    Count count;
    Target32 fault;
    uint capacity;
    uint row; // elements in each
#if PUSHED_WORDS > 0
    uint words[PUSHED_WORDS];
#else
    Source32 table;
#endif
};

uint constant_word(uint i) {
#if PUSHED_WORDS > 0
    return words[i];
#else
    return table.at[i];
#endif
}

uint index_of(uint element, int lies, uint word) {
    uint index = constant_word(word);
    if (lies != STRIDED) return lies == SINGLE ? index : index + element;
    [[unroll]] for (uint axis = AXES - 1u; axis > 0u; axis--) {
        uint size = constant_word(SIZES_AT + axis), outer = element / size;
        index += (element - outer * size) * constant_word(word + 1u + axis);
        element = outer;
    }
    return index + element * constant_word(word + 1u);
}

#define EACH_OF_THE_RUN [[unroll]] for (uint i = 0u; i < WIDTH; i++)

void run_from(uint first, uint n) {
#define OPERAND(name, type, bits, Register, lies, word) \
    Register name##_values[WIDTH]; \
    if (lies == IN_RUNS) { \
        UVEC4(bits) run = SourceRuns##bits(name).at[index_of(first, lies, word) / 4u]; \
        EACH_OF_THE_RUN name##_values[i] = load_##type(Word##bits(run[i])); \
    } else { \
        EACH_OF_THE_RUN { \
            uint index = index_of(min(first + i, n - 1u), lies, word); \
            name##_values[i] = load_##type(Word##bits(name.at[index])); \
        } \
    }
    SOURCES
#undef OPERAND
#define OPERAND(name, type, bits, Register, lies, word) Register name##_values[WIDTH];
    TARGETS
#undef OPERAND

    EACH_OF_THE_RUN {
        uint position = first + i;
        formula(CALL);
        if (failed && position < n) fault.at[0] = 1u;
    }

#define OPERAND(name, type, bits, Register, lies, word) \
    if (lies == IN_RUNS && first + WIDTH <= n) { \
        UVEC4(bits) run; \
        EACH_OF_THE_RUN run[i] = UINT(bits)(bits_##type(name##_values[i])); \
        TargetRuns##bits(name).at[index_of(first, lies, word) / 4u] = run; \
    } else { \
        EACH_OF_THE_RUN { \
            uint index = index_of(first + i, lies, word); \
            if (first + i < n) name.at[index] = UINT(bits)(bits_##type(name##_values[i])); \
        } \
    }
    TARGETS
}

void main() {
    uint n = live_length(count, capacity) * row;
    for (uint item = 0u; item < items; item++) {
        uint first = ((group_index() * items + item) * gl_WorkGroupSize.x + gl_LocalInvocationID.x) * WIDTH;
        if (first < n) run_from(first, n);
    }
}
