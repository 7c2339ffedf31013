// In: `parts` Vectors for each vertex, and each pixel's triangle and weights. Out: the blend of the triangle's three
// vertices, or zero on the background. Neighbouring threads write neighbouring Vectors, whatever the channel count.
// A triangle or vertex out of range gives zero and sets `fault`.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 2u;
layout(constant_id = 2) const uint parts = 1u;

#include "lib/core.glsl"
#include "lib/grid.glsl"

READS(Attributes, VECTOR, VECTOR_BYTES);
READS(Triangles, uvec3, 4);
READS(Ids, int, 4);
READS(Weights, vec2, 8);
WRITES(Result, VECTOR, VECTOR_BYTES);
WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    Attributes attributes;
    Triangles triangles;
    Ids triangle;
    Weights weights;
    Result result;
    Fault fault;
    Count vertex_count;
    Count triangle_count;
    uint vertex_capacity;
    uint triangle_capacity;
    uint pixels_per_batch; // how many pixels share one set of attributes
    uint n;
};

VECTOR blend(uint slot, uint id) {
    uint pixel = slot / parts;
    vec2 weight = weights.at[pixel];
    bool listed = id < live_length(triangle_count, triangle_capacity);
    uvec3 corners = triangles.at[listed ? id : 0u];
    if (!listed || any(greaterThanEqual(corners, uvec3(live_length(vertex_count, vertex_capacity))))) {
        fault.at[0] = 1u;
        return VECTOR(0.0);
    }
    uvec3 at = (pixel / pixels_per_batch * vertex_capacity + corners) * parts + slot % parts;
    VECTOR a = attributes.at[at.x], b = attributes.at[at.y], c = attributes.at[at.z];
    precise VECTOR to_a = a - c, to_b = b - c; // so that a value shared by all three corners comes out exactly
    return c + weight.x * to_a + weight.y * to_b;
}

void main() {
    uint first = group_index() * gl_WorkGroupSize.x * items + gl_LocalInvocationID.x;
    int ids[items];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        ids[i] = triangle.at[min(first + i * gl_WorkGroupSize.x, n - 1u) / parts];
    }
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint slot = first + i * gl_WorkGroupSize.x;
        if (slot >= n) return;
        VECTOR value = VECTOR(0.0);
        if (ids[i] >= 0) value = blend(slot, uint(ids[i]));
        result.at[slot] = value;
    }
}
