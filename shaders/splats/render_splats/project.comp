// In: the splats and a camera. Out, for each splat: its box, and its depth as a key that sorts front to back; if it
// can be seen, also its Projected form. A splat that is out of view, too faint, or not finite has an empty box,
// and a key that the sort drops. With ANTIALIASED, a splat fades by as much as the blur enlarges it.
#version 460
layout(local_size_x_id = 0) in;

#include "harmonics.glsl"
#include "lib/grid.glsl"
#include "projected.glsl"
#include "view.glsl"

READS(Floats, float, 4);
READS(Triples, vec3, 4);
READS(Quads, vec4, 16);
WRITES(QuadsOut, vec4, 16);
WRITES(BoxesOut, u16vec4, 8);
WRITES(Words, uint, 4);

layout(push_constant, scalar) uniform Arguments {
    Triples means, scales;
    Quads quats;
    Floats opacities;
    Harmonics sh;
    Camera camera;
    QuadsOut projected;
    BoxesOut boxes;
    Words depths;
    Count count;
    uint capacity, width, height;
};

const float MAX_VARIANCE = 1e18; // past this the determinant would overflow

bool project(uint i, out Projected splat, out uvec4 box) {
    vec3 mean = means.at[i], scale = scales.at[i];
    vec4 quat = quats.at[i], right = camera.rows[0], down = camera.rows[1], forward = camera.rows[2];
    float opacity = opacities.at[i], length2 = dot(quat, quat);

    // Unfused and in this order, every device rounds z alike, and so draws in the same order.
    precise float z = forward.x * mean.x + forward.y * mean.y + forward.z * mean.z + forward.w;
    if (!is_finite(z + opacity + length2) || z < camera.near || z > camera.far) return false;
    if (opacity < 1.0 / 255.0 || length2 < 1e-30) return false;

    // The screen's x and y as linear functions of the splat's own axes. Far off screen, that would stretch
    // it without bound, so the slope is taken no farther out than a margin.
    vec2 size = vec2(width, height), focal = camera.focal;
    vec2 slope = (vec2(dot(right.xyz, mean), dot(down.xyz, mean)) + vec2(right.w, down.w)) / z;
    vec2 held = clamp(slope, (-0.15 * size - camera.centre) / focal, (1.15 * size - camera.centre) / focal);
    quat *= inversesqrt(length2);
    vec3 across = unrotate(quat, right.xyz - held.x * forward.xyz) * scale * (focal.x / z);
    vec3 along = unrotate(quat, down.xyz - held.y * forward.xyz) * scale * (focal.y / z);
    vec2 variance = vec2(dot(across, across), dot(along, along)) + BLUR;
    splat.centre = slope * focal + camera.centre - 0.5;
    if (!is_finite(variance.x + variance.y + splat.centre.x + splat.centre.y)) return false;
    if (variance.x + variance.y > MAX_VARIANCE) return false;

#if ANTIALIASED
    // Opacity times sqrt(det / blurred det) keeps the light that the splat stops. The determinants are as in axes_of.
    vec3 normal = cross(across, along);
    float sharp = dot(normal, normal);
    opacity *= sqrt(sharp / (sharp + BLUR * (variance.x + variance.y - BLUR)));
    if (opacity < 1.0 / 255.0) return false;
#endif
    splat.log_opacity = log2(opacity);
    vec2 reach = sqrt(2.0 * log(2.0) * max(splat.log_opacity - LOG_FAINTEST, 0.0) * variance);
    box = uvec4(clamp(vec4(ceil(splat.centre - reach), floor(splat.centre + reach) + 1.0), vec4(0.0), size.xyxy));
    if (box.x >= box.z || box.y >= box.w) return false;

    splat.axes = axes_of(across, along);
    splat.depth = z;
    vec3 color = color_towards(sh, i, normalize(mean - camera.eye));
    splat.color = max(color, 0.0);
    return is_finite(color.r + color.g + color.b);
}

void main() {
    uint i = thread_index();
    if (i >= capacity) return;
    Projected splat;
    uvec4 box;
    bool visible = i < live_length(count, capacity) && project(i, splat, box);
    boxes.at[i] = u16vec4(visible ? box : uvec4(0u));
    depths.at[i] = visible ? floatBitsToUint(splat.depth) : ~0u;
    if (visible) {
        vec4 quads[QUADS] = to_quads(splat);
        [[unroll]] for (uint part = 0u; part < QUADS; part++) projected.at[QUADS * i + part] = quads[part];
    }
}
