// In: the `span` of memory under a strided view, whose first element is at `first`. Out: the view, contiguous.
// Strides are in elements; negative ones wrap around.
#version 460
#include "lib/core.glsl"

layout(local_size_x = 256) in;
#include "lib/grid.glsl"

READS(Span, UINT(BITS), BITS / 8);
WRITES(Result, UINT(BITS), BITS / 8);

layout(push_constant) uniform Arguments {
    Span span;
    Result result;
    uint sizes[8];
    uint strides[8];
    uint first;
    uint last;
};

void main() {
    uint index = thread_index(), rest = index, from = first;
    if (index > last) return;
    [[unroll]] for (int axis = 7; axis >= 0; axis--) {
        from += rest % sizes[axis] * strides[axis];
        rest /= sizes[axis];
    }
    result.at[index] = span.at[from];
}
