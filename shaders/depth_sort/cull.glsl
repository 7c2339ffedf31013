// What cull_count.comp and cull_collect.comp must agree on: a workgroup's slice of the points, and which are kept.
// A point is `columns` floats of POINT_BITS bits. `view_proj` is row-major. The shader defines OUTPUTS.
#include "lib/slice.glsl"
#include "lib/workgroup.glsl"

layout(constant_id = 1) const uint columns = 3u;
layout(constant_id = 2) const bool frustum = false;

READS(Coordinates, UINT(POINT_BITS), POINT_BITS / 8);
READS(Matrix, vec4, 16);

layout(push_constant) uniform Arguments {
    Coordinates points;
    Matrix view_proj;
    Count count;
    OUTPUTS
    uint capacity;
};

const uint THREADS = gl_WorkGroupSize.x;
const uint ITEMS = 4u; // points that a thread has in flight
const uint TILE = THREADS * ITEMS;

float coordinate(uint index) {
#if POINT_BITS == 16
    return unpackHalf2x16(uint(points.at[index])).x;
#else
    return uintBitsToFloat(points.at[index]);
#endif
}

vec3 point_at(uint index) {
    return vec3(coordinate(index * columns), coordinate(index * columns + 1u), coordinate(index * columns + 2u));
}

// `precise`, so that both shaders round alike and keep the same points.
float project(vec4 row, vec3 point) {
    precise float sum = row.x * point.x + row.y * point.y + row.z * point.z + row.w;
    return sum;
}

bool is_finite(float value) {
    return (floatBitsToUint(value) & 0x7F800000u) != 0x7F800000u;
}

bool is_kept(mat4 rows, vec3 point, out float depth) {
    float z = project(rows[2], point), w = project(rows[3], point);
    depth = z >= w ? 1.0 : min(abs(z / w), 1.0); // division may round past 1, and -0.0 has a key of its own
    bool kept = is_finite(z) && is_finite(w) && w > 0.0 && z >= 0.0 && z <= w;
    if (frustum) kept = kept && abs(project(rows[0], point)) <= w && abs(project(rows[1], point)) <= w;
    return kept;
}

mat4 load_rows() {
    return mat4(view_proj.at[0], view_proj.at[1], view_proj.at[2], view_proj.at[3]);
}
