// In: the splats, the camera, and the splats' `sums` (sums.glsl). Out: the five parts' gradients, and each subgroup's
// share of that of the camera's three rows. Any of those may be None. A splat whose sums are zero gets zeros, and is not
// read: that covers all that were left out or hidden. Assumes whole subgroups.
//
// It works out again what it needs of the Projected forms, so that the gradients can take their memory.
#version 460
layout(local_size_x_id = 0) in;

#include "harmonics.glsl"
#include "lib/grid.glsl"
#include "lib/subgroup.glsl"
#include "sums.glsl"
#include "view.glsl"

READS(Floats, float, 4);
READS(Triples, vec3, 4);
READS(Quads, vec4, 16);
WRITES(FloatsOut, float, 4);
WRITES(TriplesOut, vec3, 4);
WRITES(QuadsOut, vec4, 16);

layout(push_constant, scalar) uniform Arguments {
    Triples means, scales;
    Quads quats;
    Floats opacities;
    Harmonics sh;
    Camera camera;
    Floats sums;
    TriplesOut d_means, d_scales;
    QuadsOut d_quats;
    FloatsOut d_opacities, d_sh;
    QuadsOut d_rows;
    uint capacity, width, height;
};

float sum[ALL_SUMS];
vec3 d_mean = vec3(0.0), d_scale = vec3(0.0);
vec4 d_quat = vec4(0.0);
mat3x4 d_pose = mat3x4(0.0); // a column for each of the camera's rows

// Through the centre, the depth and the covariance. The names are those of project.comp.
void shape_backward(uint i, vec3 mean) {
    mat3x4 pose = mat3x4(camera.rows[0], camera.rows[1], camera.rows[2]);
    vec3 scale = scales.at[i], seen = vec4(mean, 1.0) * pose;
    float shrink = inversesqrt(dot(quats.at[i], quats.at[i]));
    vec4 quat = quats.at[i] * shrink;
    vec2 size = vec2(width, height), focal = camera.focal, slope = seen.xy / seen.z, zoom = focal / seen.z;
    vec2 held = clamp(slope, (-0.15 * size - camera.centre) / focal, (1.15 * size - camera.centre) / focal);
    vec3 right = unrotate(quat, pose[0].xyz - held.x * pose[2].xyz) * zoom.x, across = right * scale;
    vec3 down = unrotate(quat, pose[1].xyz - held.y * pose[2].xyz) * zoom.y, along = down * scale;

    // log(alpha) falls by ln 2 (u² + v²). Working in u and v, where the splat is round, keeps a needle's precision.
    const float K = 2.0 * log(2.0);
    vec3 axes = axes_of(across, along);
    mat2 to_uv = mat2(axes.x, axes.z, axes.y, 0.0);
    mat2 spread = K * K * mat2(sum[SPREAD], sum[SPREAD + 1u], sum[SPREAD + 1u], sum[SPREAD + 2u]);
    vec2 d_centre = K * vec2(sum[SHIFT], sum[SHIFT + 1u]) * to_uv;
    // The splat's axes in u and v. For u, `along` less its shear would cancel, and this form does not.
    vec3 normal = cross(across, along);
    vec3 unsheared = (cross(normal, across) + BLUR * along) / (dot(across, across) + BLUR);
    mat2x3 in_uv = mat2x3(axes.y * unsheared, axes.z * across), d_axes = mat2x3(0.0);
#if ANTIALIASED
    // log(alpha) also has half the log of the sharp determinant, less half that of the blurred one.
    normal *= sum[TOTAL] / dot(normal, normal);
    d_axes = mat2x3(cross(along, normal), cross(normal, across));
    spread -= mat2(K * sum[TOTAL]);
#endif
    d_axes += in_uv * spread * to_uv;
    d_scale = d_axes[0] * right + d_axes[1] * down;

    // The gradient of a small turn about the splat's own axes gives that of the quaternion.
    vec3 d_right = d_axes[0] * scale, d_down = d_axes[1] * scale, torque = cross(d_right, right) + cross(d_down, down);
    d_quat = 2.0 * shrink * vec4(-dot(quat.yzw, torque), quat.x * torque + cross(quat.yzw, torque));

    vec4 back = vec4(quat.x, -quat.yzw);
    mat2x3 d_world = mat2x3(unrotate(back, d_right) * zoom.x, unrotate(back, d_down) * zoom.y);
    vec2 d_slope = d_centre * focal - mix(vec2(0.0), pose[2].xyz * d_world, equal(held, slope));
    float d_z = sum[DEPTH] - (dot(d_slope, slope) + dot(d_scale, scale)) / seen.z;
    vec3 d_seen = vec3(d_slope / seen.z, d_z);
    d_mean += mat3(pose) * d_seen;
    d_pose += outerProduct(vec4(mean, 1.0), d_seen) + mat3x4(mat3(d_world[0], d_world[1], -(d_world * held)));
}

// The gradient of dot(d_color, color_towards(...)) in the direction, as if that could have any length.
vec3 direction_gradient(uint splat, vec3 direction, vec3 d_color) {
    float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
    vec3 slopes[16] = {
        vec3(0.0),
        vec3(0.0, -0.48860251, 0.0), vec3(0.0, 0.0, 0.48860251), vec3(-0.48860251, 0.0, 0.0),
        1.09254843 * vec3(y, x, 0.0), -1.09254843 * vec3(0.0, z, y), 0.31539157 * vec3(0.0, 0.0, 6.0 * z),
        -1.09254843 * vec3(z, 0.0, x), 1.09254843 * vec3(x, -y, 0.0),
        -1.77013077 * vec3(2.0 * x * y, xx - yy, 0.0), 2.89061144 * vec3(y * z, x * z, x * y),
        -0.45704580 * vec3(0.0, 5.0 * zz - 1.0, 10.0 * y * z), 0.37317633 * vec3(0.0, 0.0, 15.0 * zz - 3.0),
        -0.45704580 * vec3(5.0 * zz - 1.0, 0.0, 10.0 * x * z), 1.44530572 * vec3(2.0 * x * z, -2.0 * y * z, xx - yy),
        -1.77013077 * vec3(xx - yy, -2.0 * x * y, 0.0)
    };
    const uint LOADS = 3u * COEFFICIENTS / WIDTH;
#if COEFFICIENTS % 4 == 0
    vec4 values[LOADS];
#else
    vec3 values[LOADS];
#endif
    [[unroll]] for (uint load = 0u; load < LOADS; load++) values[load] = sh.at[splat * LOADS + load];
    vec3 gradient = vec3(0.0);
    float d_basis = 0.0;
    [[unroll]] for (uint place = 3u; place < 3u * COEFFICIENTS; place++) {
        d_basis += d_color[place % 3u] * values[place / WIDTH][place % WIDTH];
        if (place % 3u == 2u) gradient += d_basis * slopes[place / 3u], d_basis = 0.0;
    }
    return gradient;
}

// Through the direction from which the harmonics are seen.
void direction_backward(uint i, vec3 mean, vec3 d_color) {
    vec3 direction = normalize(mean - camera.eye), d_direction = direction_gradient(i, direction, d_color);
    vec3 d_offset = (d_direction - direction * dot(direction, d_direction)) / distance(mean, camera.eye);
    d_mean += d_offset;
    // The eye is the point that the pose takes to zero.
    mat3 turn = mat3(camera.rows[0].xyz, camera.rows[1].xyz, camera.rows[2].xyz);
    if (!IS_NONE(d_rows)) d_pose += outerProduct(vec4(camera.eye, 1.0), inverse(turn) * d_offset);
}

// The gradient of a splat's harmonics is its basis times the gradient of its colour. The lanes put those factors here,
// and then write the products in the order of memory.
shared float factors[SUBGROUPS][SUBGROUP_SIZE][COEFFICIENTS + 3];

void write_harmonics(uint first, vec3 direction, vec3 d_color) {
    DECLARE_BASIS(direction);
    uint lane = gl_SubgroupInvocationID;
    [[unroll]] for (uint c = 0u; c < 3u; c++) factors[gl_SubgroupID][lane][c] = d_color[c];
    [[unroll]] for (uint k = 0u; k < COEFFICIENTS; k++) factors[gl_SubgroupID][lane][3u + k] = basis[k];
    subgroupBarrier();
    // Three writes take the subgroup through as many coefficients as it has lanes, so a lane's channels repeat.
    uint coefficients = COEFFICIENTS * min(capacity - first, SUBGROUP_SIZE);
    [[unroll]] for (uint part = 0u; part < 3u * COEFFICIENTS; part++) {
        uint place = part % 3u * SUBGROUP_SIZE + lane, nth = part / 3u * SUBGROUP_SIZE + place / 3u;
        uint owner = nth / COEFFICIENTS, k = nth % COEFFICIENTS;
        float product = factors[gl_SubgroupID][owner][place % 3u] * factors[gl_SubgroupID][owner][3u + k];
        if (nth < coefficients) d_sh.at[3u * COEFFICIENTS * first + part * SUBGROUP_SIZE + lane] = product;
    }
}

void main() {
    uint run = group_index() * SUBGROUPS + gl_SubgroupID, first = run * SUBGROUP_SIZE;
    if (first >= capacity) return;
    uint i = min(first + gl_SubgroupInvocationID, capacity - 1u);
    bool own = first + gl_SubgroupInvocationID < capacity, shown = false;
    [[unroll]] for (uint k = 0u; k < ALL_SUMS; k++) {
        sum[k] = own && k - FIRST < ROW ? sums.at[i * ROW + min(k - FIRST, ROW - 1u)] : 0.0;
        shown = shown || floatBitsToUint(sum[k]) != 0u;
    }

    vec3 direction = vec3(0.0), d_color = vec3(0.0);
    float d_opacity = 0.0;
    if (shown) {
        vec3 mean = means.at[i];
        direction = normalize(mean - camera.eye);
        if (FIRST == COLOR) {
            vec3 color = color_towards(sh, i, direction);
            [[unroll]] for (uint c = 0u; c < 3u; c++) d_color[c] = color[c] > 0.0 ? sum[COLOR + c] : 0.0;
        }
        d_opacity = sum[TOTAL] / opacities.at[i];
        if (COEFFICIENTS > 1 && !(IS_NONE(d_means) && IS_NONE(d_rows))) direction_backward(i, mean, d_color);
        if (FIRST + ROW > SPREAD) shape_backward(i, mean);
    }

    if (own && !IS_NONE(d_means)) d_means.at[i] = d_mean;
    if (own && !IS_NONE(d_scales)) d_scales.at[i] = d_scale;
    if (own && !IS_NONE(d_quats)) d_quats.at[i] = d_quat;
    if (own && !IS_NONE(d_opacities)) d_opacities.at[i] = d_opacity;
    if (!IS_NONE(d_sh)) write_harmonics(first, direction, d_color);
    if (IS_NONE(d_rows)) return;
    [[unroll]] for (uint row = 0u; row < 3u; row++) {
        vec4 total = subgroup_add(d_pose[row]);
        if (subgroupElect()) d_rows.at[3u * run + row] = total;
    }
}
