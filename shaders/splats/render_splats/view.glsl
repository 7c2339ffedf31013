// A splat as a camera sees it: what the projection and its backward share.
#include "lib/core.glsl"

// As DeviceCamera.values.
layout(buffer_reference, scalar, buffer_reference_align = 16) readonly buffer Camera {
    mat4 view_proj;
    vec4 rows[3]; // of world_to_camera
    vec2 focal, centre;
    float near, far;
    vec3 eye;
};

const float BLUR = 0.3; // added to the variance, so that no splat slips between pixels

// `v` in the axes of a splat whose rotation is the unit quaternion `q`, as wxyz.
vec3 unrotate(vec4 q, vec3 v) {
    return v + 2.0 * cross(cross(v, q.yzw) + q.x * v, q.yzw);
}

// The `axes` of its Projected form, from the screen's x and y as linear functions of the splat's own axes.
vec3 axes_of(vec3 across, vec3 along) {
    vec2 variance = vec2(dot(across, across), dot(along, along)) + BLUR;
    // Lagrange's identity gives the determinant without the cancellation in xx * yy - xy * xy.
    vec3 area = cross(across, along);
    float determinant = dot(area, area) + BLUR * (variance.x + variance.y - BLUR);
    float du_dy = sqrt(variance.x) * inversesqrt(determinant), shear = dot(across, along) / variance.x;
    return sqrt(0.5 / log(2.0)) * vec3(-shear * du_dy, du_dy, inversesqrt(variance.x));
}
