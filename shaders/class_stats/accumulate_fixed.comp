// accumulate.comp for devices without float64 or 64-bit atomics. It runs twice, each time on `totals` of zeros.
// In: the three columns. Out, if `measuring`: for each class, its four counts and the scales of its four sums, which
// are the largest exponents among their terms. Out otherwise, given those as `measures`: the four sums in fixed point.
// Assumes SOFT_FLOAT, and items a multiple of 4.
//
// Integer sums do not depend on their order, so each word has its own atomic, and whoever overflows a word carries
// into the next. No thread waits for another. Since atomics on one address take turns, a thread first adds up its
// run of rows of one class, and the workgroup gathers the runs in its slots.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 32u;
layout(constant_id = 2) const uint slots = 240u;
layout(constant_id = 3) const bool cached = false;
layout(constant_id = 4) const bool measuring = false;

#include "lib/grid.glsl"
#include "rows.glsl"

READS(Classes, CLASS4, CLASS_BYTES * 4);
READS(Sources, SOURCE4, SOURCE_BYTES * 4);
READS(Targets, TARGET4, TARGET_BYTES * 4);
READS(Missing, u8vec4, 4);
READS(Measures, uvec4, 16);
UPDATES(Totals, uint, 4);

layout(push_constant) uniform Arguments {
    Classes classes;
    Sources source;
    Targets target;
    Missing missing;
    Measures measures;
    Totals totals;
    Count count;
    Limit device_cutoff;
    Real cutoff;
    int64_t first_class;
    uint num_classes, capacity, copies;
};

#include "slots.glsl"

// A class's totals are in parts of four words. No count overflows its word, so the counts can be added as one Fixed.
const uint PARTS = measuring ? 2u : 4u, COUNTS = 0u, SCALES = 1u;

shared uint slot_totals[4u * PARTS][slots];

uvec4 combine(uint part, uvec4 a, uvec4 b) {
    return measuring && part == SCALES ? max(a, b) : fixed_add(a, b);
}

// The same, into a slot or else into device memory.
void combine_atomically(uint index, uint slot, uint part, uvec4 value) {
    uint carry = 0u;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        uint word = 4u * part + i, at = 4u * PARTS * index + word, operand = value[i] + carry, before;
        if (operand == 0u) continue; // either there is no carry, or it passes on
        if (measuring && part == SCALES) {
            if (slot == NO_SLOT) atomicMax(totals.at[at], operand);
            else atomicMax(slot_totals[word][slot], operand);
        } else {
            if (slot == NO_SLOT) before = atomicAdd(totals.at[at], operand);
            else before = atomicAdd(slot_totals[word][slot], operand);
            carry = uint(!measuring && before + operand < operand);
        }
    }
}

// The thread's run: its class, and the totals so far.
uint run_index = LEFT_OUT;
uvec4 run[4];

void end_run() {
    if (run_index == LEFT_OUT) return;
    uint slot = slot_of(run_index);
    [[unroll]] for (uint part = 0u; part < PARTS; part++) combine_atomically(run_index, slot, part, run[part]);
}

void add_row(Row row, uint kind) {
    if (row.index != run_index) {
        end_run();
        run_index = row.index;
        [[unroll]] for (uint part = 0u; part < PARTS; part++) run[part] = uvec4(0u);
    }
    Number change = decode(row.change), from = decode(row.source), to = decode(row.target);
    if (measuring) {
        uvec4 counts = uvec4(equal(uvec4(RISE, FALL, LEVEL, CUT_OFF), uvec4(kind)));
        run[COUNTS] += counts;
        run[SCALES] = max(run[SCALES], uvec4(counts.xy * change.exponent, from.exponent, to.exponent));
    } else {
        ivec4 scales = ivec4(measures.at[2u * row.index + SCALES]);
        if (kind <= FALL) {
            Fixed term = to_fixed(change, kind == RISE ? scales[RISE] : scales[FALL]);
            if (kind == RISE) run[RISE] = fixed_add(run[RISE], term);
            else run[FALL] = fixed_add(run[FALL], term);
        }
        run[SOURCES] = fixed_add(run[SOURCES], to_fixed(from, scales[SOURCES]));
        run[TARGETS] = fixed_add(run[TARGETS], to_fixed(to, scales[TARGETS]));
    }
}

void main() {
    uint n = live_length(count, capacity);
    uint start = group_index() * gl_WorkGroupSize.x * (items / 4u), quads = ceil_div(n, 4u);
    if (start >= quads) return;
    Real limit = LIVE_LIMIT(device_cutoff, cutoff);

    uint used = cached ? slots : num_classes * copies;
    for (uint slot = gl_LocalInvocationID.x; slot < used; slot += gl_WorkGroupSize.x) {
        [[unroll]] for (uint word = 0u; word < 4u * PARTS; word++) slot_totals[word][slot] = 0u;
        if (cached) owners[slot] = LEFT_OUT;
    }
    barrier();

    uint end = min(start + gl_WorkGroupSize.x * (items / 4u), quads);
    [[dont_unroll]] for (uint quad = start + gl_LocalInvocationID.x; quad < end; quad += gl_WorkGroupSize.x) {
        CLASS4 labels = classes.at[quad];
        SOURCE4 sources = source.at[quad];
        TARGET4 targets = target.at[quad];
        uvec4 gaps = IS_NONE(missing) ? uvec4(0u) : uvec4(missing.at[quad]);
        [[dont_unroll]] for (uint i = 0u; i < min(n - 4u * quad, 4u); i++) {
            Row row = make_row(labels[i], sources[i], targets[i], gaps[i], first_class, num_classes);
            if (row.index != LEFT_OUT) add_row(row, kind_of(row.change, limit));
        }
    }
    end_run();
    barrier();

    for (uint i = gl_LocalInvocationID.x; i < PARTS * used / copies; i += gl_WorkGroupSize.x) {
        uint part = i % PARTS, place = i / PARTS;
        uvec4 total = uvec4(0u), words;
        for (uint slot = place * copies; slot < (place + 1u) * copies; slot++) {
            [[unroll]] for (uint word = 0u; word < 4u; word++) words[word] = slot_totals[4u * part + word][slot];
            total = combine(part, total, words);
        }
        combine_atomically(cached ? owners[place] : place, NO_SLOT, part, total); // a free slot's zeros go nowhere
    }
}
