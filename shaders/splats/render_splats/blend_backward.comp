// In: what the blend had, the frame that it drew, and that frame's cotangents, of which any may be None.
// The colour and the depth are read only if they have one. Out, added to zeros: each splat's `sums` (sums.glsl).
//
// A subgroup goes through its block from front to back, as the blend did. What a pixel gains from the splats behind
// this one is its whole gain, known from the frame, less that of the splats so far. So the blend saved nothing.
//
// Many splats cover only a part of a block. So the subgroup splits into `teams`, each with a patch of the block, and
// each takes only the splats that reach its patch. A team adds up its lanes' sums, and makes one atomic of each.
// Assumes whole subgroups, and 1, 2, 4 or 8 teams, each with a lane or more and a pixel or more for each lane.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 3) const uint rows = 3u; // of keys that are read at once
layout(constant_id = 4) const uint teams = 4u;
layout(constant_id = 5) const uint unroll = 2u; // splats whose sums a team adds up together, 1 to 3

#include "lib/atomic_float.glsl"
#include "lib/grid.glsl"
#include "lib/subgroup.glsl"
#include "projected.glsl"
#include "sums.glsl"

READS(Words, uint, 4);
READS(Ranges, uvec2, 8);
READS(Quads, vec4, 16);
READS(Triples, vec3, 4);
READS(Floats, float, 4);

layout(push_constant) uniform Arguments {
    Words keys, splats, schedule;
    Ranges ranges;
    Quads projected;
    Triples background, color, d_color;
    Floats alpha, d_alpha, depth, d_depth;
    FloatSums sums;
    uint width, height, tiles_across, tiles;
};

#include "queue.glsl"

const uint PIXELS = 8u * block_height / SUBGROUP_SIZE; // for each lane
const uint TEAM = SUBGROUP_SIZE / teams;
const uint PATCH_WIDTH = teams == 1u ? 8u : 4u, PATCH_HEIGHT = PIXELS * TEAM / PATCH_WIDTH;
const uint BATCH = unroll * ROW;
const uint WORDS = (SUBGROUP_SIZE + 31u) / 32u; // in a set of lanes

// The splats in hand, in their lanes' order, with u and v as linear functions of a pixel's place in the block.
shared vec4 staged_u[SUBGROUPS][SUBGROUP_SIZE]; // du/dx, du/dy, u at the corner; and the log of the opacity
shared uvec3 staged_v[SUBGROUPS][SUBGROUP_SIZE]; // the bits of dv/dx and of v at the corner; and the splat's index
shared vec4 staged_color[SUBGROUPS][SUBGROUP_SIZE]; // and depth

// For each unit of its weight, a splat gains a pixel dot(d_shown, its colour and depth) + d_weight.
vec4 d_shown[PIXELS];
float d_weight[PIXELS], gain_behind[PIXELS], transmittance[PIXELS];

uvec2 patch_corner(uint team) {
    return uvec2(team % 2u * PATCH_WIDTH, team / 2u * PATCH_HEIGHT);
}

uvec2 place_of(uint pixel) {
    uint first = pixel * TEAM, member = gl_SubgroupInvocationID % TEAM;
    uvec2 within = uvec2(first % PATCH_WIDTH + member % PATCH_WIDTH, first / PATCH_WIDTH + member / PATCH_WIDTH);
    return patch_corner(gl_SubgroupInvocationID / TEAM) + within;
}

void read_pixel(uvec2 corner, uint pixel) {
    uvec2 at = corner + place_of(pixel);
    uint i = min(at.y, height - 1u) * width + min(at.x, width - 1u);
    float covered = at.x < width && at.y < height ? alpha.at[i] : 0.0;
    vec4 d = vec4(0.0);
    float d_covered = 0.0, mean_depth = 0.0, gain = 0.0;
    if (covered > 0.0) {
        if (!IS_NONE(d_color)) d.rgb = d_color.at[i], gain = dot(d.rgb, color.at[i] - background.at[0]);
        if (!IS_NONE(d_alpha)) d_covered = d_alpha.at[i];
        if (!IS_NONE(d_depth)) d.w = d_depth.at[i] / covered, mean_depth = depth.at[i];
    }
    d_shown[pixel] = d;
    d_weight[pixel] = d_covered - dot(d, vec4(background.at[0], mean_depth));
    gain_behind[pixel] = gain + d_covered * covered;
    transmittance[pixel] = float(d != vec4(0.0) || d_covered != 0.0); // a pixel that counts for nothing has stopped
}

// Returns the set of those splats that reach this team's patch.
uvec4 stage(Projected splat, uint index, vec2 corner) {
    vec2 d = corner - splat.centre;
    subgroupBarrier(); // the last splats have been read, and so has the last fetch's part of the queue
    staged_u[gl_SubgroupID][gl_SubgroupInvocationID] = vec4(splat.axes.xy, dot(splat.axes.xy, d), splat.log_opacity);
    staged_v[gl_SubgroupID][gl_SubgroupInvocationID] = uvec3(floatBitsToUint(splat.axes.z * vec2(1.0, d.x)), index);
    staged_color[gl_SubgroupID][gl_SubgroupInvocationID] = vec4(splat.color, splat.depth);
    uvec4 own = uvec4(0u);
    [[unroll]] for (uint team = 0u; team < teams; team++) {
        vec2 low = d + vec2(patch_corner(team));
        uvec4 votes = subgroupBallot(reaches(splat, low, low + vec2(PATCH_WIDTH - 1u, PATCH_HEIGHT - 1u)));
        if (team == gl_SubgroupInvocationID / TEAM) own = votes;
    }
    return own;
}

float batch[BATCH];

// Takes this lane's pixels past the first splat that is waiting, if any is, and returns its index.
// Their share of its sums goes into one row of the batch.
uint blend(inout uint waiting, uint word, uint turn) {
    uint slot = 32u * word + uint(max(findLSB(waiting), 0));
    vec4 us = staged_u[gl_SubgroupID][slot], shown = staged_color[gl_SubgroupID][slot];
    uvec3 vs = staged_v[gl_SubgroupID][slot];
    if (waiting == 0u) us.w = NOTHING.log_opacity;
    waiting &= waiting - 1u;

    vec4 d_splat = vec4(0.0);
    vec3 column = vec3(0.0), by_u = vec3(0.0), by_v = vec3(0.0);
    [[unroll]] for (uint pixel = 0u; pixel < PIXELS; pixel++) {
        vec2 at = vec2(place_of(pixel));
        float u = fma(us.y, at.y, fma(us.x, at.x, us.z)), v = fma(uintBitsToFloat(vs.x), at.x, uintBitsToFloat(vs.y));
        float power = fma(-u, u, fma(-v, v, us.w)), opacity = exp2(power);
        float weight = power >= LOG_FAINTEST ? transmittance[pixel] * min(opacity, MAX_ALPHA) : 0.0;
        transmittance[pixel] -= weight;
        bool running = transmittance[pixel] > OPAQUE;
        if (!running) weight = 0.0;

        vec4 d = d_shown[pixel];
        float gain = fma(d.r, shown.r, fma(d.g, shown.g, fma(d.b, shown.b, d_weight[pixel])));
        if (WITH_DEPTH != 0) gain = fma(d.w, shown.w, gain);
        gain_behind[pixel] -= weight * gain;
        // More alpha adds to this splat's weight, and takes the same light from those behind.
        float q = running && opacity < MAX_ALPHA ? weight * (gain - gain_behind[pixel] / transmittance[pixel]) : 0.0;
        d_splat += weight * d;
        column += vec3(q, q * u, q * u * u);
        if (TEAM < PATCH_WIDTH || pixel == PIXELS - 1u) { // else the next pixel is in this column, and has this v
            by_u += column;
            by_v += vec3(v * column.x, v * column.y, v * column.x * v);
            column = vec3(0.0);
        }
    }
    float share[] = {d_splat.r, d_splat.g, d_splat.b, by_u.x, by_u.y, by_v.x, by_u.z, by_v.y, by_v.z, d_splat.w};
    [[unroll]] for (uint i = 0u; i < ROW; i++) batch[min(turn, unroll - 1u) * ROW + i] = share[FIRST + i];
    return vs.z;
}

// One round of adding across a team. A lane gives half of its values to a partner, and takes the partner's of the other
// half. So 27 sums over 32 lanes take 28 shuffles, not 135. A team's nth lane ends with the sums n, n + TEAM and so on.
void trade(uint step) {
    if (step >= TEAM) return;
    bool upper = (gl_SubgroupInvocationID & step) != 0u;
    [[unroll]] for (uint i = 0u; i < BATCH; i += 2u) {
        float even = batch[i], odd = (i + 1u) * step < BATCH ? batch[min(i + 1u, BATCH - 1u)] : even;
        if (i * step < BATCH) batch[i / 2u] = (upper ? odd : even) + subgroup_shuffle_xor(upper ? even : odd, step);
    }
}

// Not loops over the turns and the rounds: NVIDIA's compiler may leave those rolled, and move `batch` out of registers.
void blend_all(uint waiting, uint word) {
    while (subgroupAny(waiting != 0u)) {
        uint first = blend(waiting, word, 0u);
        uint second = unroll > 1u ? blend(waiting, word, 1u) : 0u, third = unroll > 2u ? blend(waiting, word, 2u) : 0u;
        trade(1u), trade(2u), trade(4u), trade(8u), trade(16u), trade(32u), trade(64u);
        [[unroll]] for (uint i = 0u; i < (BATCH + TEAM - 1u) / TEAM; i++) {
            uint nth = i * TEAM + gl_SubgroupInvocationID % TEAM;
            uint index = nth < ROW ? first : nth < 2u * ROW ? second : third;
            if (nth < BATCH && batch[i] != 0.0) atomic_add(sums, index * ROW + nth % ROW, batch[i]);
        }
    }
}

bool team_is_running() {
    float most = 0.0;
    [[unroll]] for (uint pixel = 0u; pixel < PIXELS; pixel++) most = max(most, transmittance[pixel]);
    [[unroll]] for (uint step = 1u; step < TEAM; step *= 2u) most = max(most, subgroup_shuffle_xor(most, step));
    return most > OPAQUE;
}

void main() {
    uvec2 blocks = uvec2(tile_size / BLOCK.x, tile_size / BLOCK.y);
    uint number = group_index() * SUBGROUPS + gl_SubgroupID, turn = number / (blocks.x * blocks.y);
    if (turn >= tiles) return;
    uint tile = schedule.at[min(turn, tiles - 1u)];
    uvec2 block = uvec2(number % blocks.x, number / blocks.x % blocks.y);
    uvec2 corner = uvec2(tile % tiles_across, tile / tiles_across) * tile_size + block * BLOCK;
    uvec2 range = ranges.at[tile];
    uint wanted = 1u << COLUMNS_SHIFT + block.x | 1u << ROWS_SHIFT + block.y;
    if (range.x == range.y) return;

    read_overlaps(range);
    [[unroll]] for (uint pixel = 0u; pixel < PIXELS; pixel++) read_pixel(corner, pixel);

    // Each round starts to fetch the next splats before it blends those in hand.
    for (uvec4 waiting = uvec4(0u);;) {
        enqueue(range, wanted);
        bool more = head < tail;
        uint place = head + gl_SubgroupInvocationID, index = place < tail ? queue[gl_SubgroupID][place % QUEUE] : 0u;
        Projected coming = dequeue();
        for (uint word = 0u; word < WORDS; word++) blend_all(waiting[word], word);
        bool running = team_is_running();
        if (!more || !subgroupAny(running)) break;
        waiting = stage(coming, index, vec2(corner));
        if (!running) waiting = uvec4(0u);
    }
}
