// What the culling shaders share: which points of a tile are kept, and their keys.
// A point is `columns` floats of POINT_BITS bits. `view_proj` is row-major. The shader defines OUTPUTS.
#include "lib/slice.glsl"
#include "lib/workgroup.glsl"

layout(constant_id = 1) const uint columns = 3u;
layout(constant_id = 2) const bool frustum = false;
layout(constant_id = 3) const uint items = 4u; // points that a thread has in flight

READS(Coordinates, UINT(POINT_BITS), POINT_BITS / 8);
READS(Matrix, vec4, 16);
WRITES(Words, uint, 4);

layout(push_constant) uniform Arguments {
    Coordinates points;
    Matrix view_proj;
    Count count;
    OUTPUTS
    uint capacity;
    uint key_bits;
};

const uint THREADS = gl_WorkGroupSize.x;
const uint TILE = THREADS * items;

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

// `precise`, so that all shaders round alike and keep the same points.
float project(vec4 row, vec3 point) {
    precise float sum = row.x * point.x + row.y * point.y + row.z * point.z + row.w;
    return sum;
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

// A subgroup owns a run of the tile, in rows of one point a lane. The last subgroup may not be full.
uint index_in_tile(uint item) {
    bool full = THREADS % SUBGROUP_SIZE == 0u || gl_SubgroupID < SUBGROUPS - 1u;
    uint lanes = full ? SUBGROUP_SIZE : THREADS % SUBGROUP_SIZE;
    return gl_SubgroupID * SUBGROUP_SIZE * items + gl_SubgroupInvocationID + item * lanes;
}

float depths[items]; // negative where the point is culled

// Works out this thread's depths, and returns how many points its subgroup keeps.
uint cull_tile(mat4 rows, uint start, uint end) {
    uint kept = 0u;
    [[unroll]] for (uint i = 0u; i < items; i++) {
        uint index = start + index_in_tile(i);
        bool keep = is_kept(rows, point_at(index < end ? index : 0u), depths[i]) && index < end;
        if (!keep) depths[i] = -1.0;
        kept += uint(keep);
    }
    return subgroup_reduce(kept);
}

// A key is the depth's own bits, which order as it does; or, with fewer than 32, trunc((2^key_bits - 1) * depth).
uint key_of(float depth) {
    if (key_bits == 32u) return floatBitsToUint(depth);
    uint top = (1u << key_bits) - 1u;
    return min(uint(float(top) * depth), top); // past 24 bits, float(top) is rounded up
}

// Writes the subgroup's kept points from `next` on.
void write_kept(uint start, uint next, Words keys, Words indices) {
    [[unroll]] for (uint i = 0u; i < items; i++) {
        Lanes votes = LANES_OF(subgroupBallot(depths[i] >= 0.0));
        uint place = next + count_lanes(votes & LANES_OF(gl_SubgroupLtMask));
        if (depths[i] >= 0.0)
            keys.at[place] = key_of(depths[i]), indices.at[place] = start + index_in_tile(i);
        next += count_lanes(votes);
    }
}
