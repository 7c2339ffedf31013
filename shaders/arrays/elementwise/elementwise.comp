// In: up to 12 arrays, and a formula. Out: the formula's results, for every element of a shape of AXES axes.
// A thread takes `width` elements, `items` times. It reads them before it writes them, so a target may be a source.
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

// A thread's elements come in runs of RUN: 1 or 4. Those are a workgroup's apart, so neighbours read neighbours.
#define EACH_RUN [[unroll]] for (uint r = 0u, at = first; r < WIDTH; r += RUN, at += RUN * gl_WorkGroupSize.x)
#define EACH_OF_THE_RUN [[unroll]] for (uint i = 0u; i < RUN; i++)

void work_from(uint first, uint n) {
#define OPERAND(name, type, bits, Register, lies, word) \
    Register name##_values[WIDTH]; \
    EACH_RUN if (lies == IN_RUNS) { \
        UVEC4(bits) run = SourceRuns##bits(name).at[index_of(r == 0u ? at : min(at, n - 1u), lies, word) / 4u]; \
        EACH_OF_THE_RUN name##_values[r + i] = load_##type(Word##bits(run[i])); \
    } else { \
        EACH_OF_THE_RUN { \
            uint index = index_of(min(at + i, n - 1u), lies, word); \
            name##_values[r + i] = load_##type(Word##bits(name.at[index])); \
        } \
    }
    SOURCES
#undef OPERAND
#define OPERAND(name, type, bits, Register, lies, word) Register name##_values[WIDTH];
    TARGETS
#undef OPERAND

    [[unroll]] for (uint i = 0u; i < WIDTH; i++) {
        uint position = first + i / RUN * RUN * gl_WorkGroupSize.x + i % RUN;
        formula(CALL);
        if (failed && position < n) fault.at[0] = 1u;
    }

#define OPERAND(name, type, bits, Register, lies, word) \
    EACH_RUN if (lies == IN_RUNS && at + RUN <= n) { \
        UVEC4(bits) run; \
        EACH_OF_THE_RUN run[i] = UINT(bits)(bits_##type(name##_values[r + i])); \
        TargetRuns##bits(name).at[index_of(at, lies, word) / 4u] = run; \
    } else { \
        EACH_OF_THE_RUN { \
            uint index = index_of(at + i, lies, word); \
            if (at + i < n) name.at[index] = UINT(bits)(bits_##type(name##_values[r + i])); \
        } \
    }
    TARGETS
}

void main() {
    uint n = live_length(count, capacity) * row;
    for (uint item = 0u; item < items; item++) {
        uint first = (group_index() * items + item) * gl_WorkGroupSize.x * WIDTH + gl_LocalInvocationID.x * RUN;
        if (first < n) work_from(first, n);
    }
}
