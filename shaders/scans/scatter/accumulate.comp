// In: indices, and for each a row of `width` values; or, if `one_value`, the same for all. Out: each value combined
// into its cell of `result`, which starts as zeros (cell.glsl). An index out of range is left out, and sets `fault`.
//
// Atomics on one address take turns, so values for one cell are gathered on the way, three times over:
//   A thread takes `items` indices running, in one column. A cell that comes twice running stays in its registers.
//   Lanes that hold the same cell merge what they have.
//   The workgroup has a table of `slots`. If `direct`, it has every cell. Otherwise a slot goes to the first cell that
//   asks, and other cells go around it.
// Assumes whole subgroups, items a multiple of 4, and unless `direct`, slots a power of 2 and one copy.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 16u;
layout(constant_id = 2) const uint slots = 2048u;
layout(constant_id = 3) const bool direct = false;

#if FLOAT_ATOMICS
#extension GL_EXT_shader_atomic_float : require
#endif
#extension GL_EXT_shader_atomic_int64 : require
#include "cell.glsl"
#include "indices.glsl"
#include "lib/grid.glsl"
#include "lib/subgroup.glsl"

READS(Indices, UINT(INDEX_BITS), INDEX_BITS / 8);
READS(IndexQuads, UVEC4(INDEX_BITS), INDEX_BITS / 2);
READS(Values, UINT(VALUE_BITS), VALUE_BITS / 8);
READS(ValueQuads, UVEC4(VALUE_BITS), VALUE_BITS / 2);
UPDATES(Cells, Cell, KEY_BITS / 8);
WRITES(Fault, uint, 4);

layout(push_constant) uniform Arguments {
    IndexQuads indices;
    Values values;
    Cells result;
    Fault fault;
    Count count;
    Count row_count;
    uint capacity;
    uint indices_per_row;
    uint row_capacity;
    uint width;
    uint columns; // threads side by side: at least `width`
    uint rounds;
    uint copies; // of each cell in the table, so that lanes seldom meet in a small result
    bool one_value;
};

const uint THREADS = gl_WorkGroupSize.x;
const uint GOLDEN = 0x9E3779B1u; // 2^32 over the golden ratio: its multiples spread cells evenly at any stride
shared uint owners[direct ? 1u : slots];
shared Cell table[slots];

// A swap fails only if another thread's has succeeded, and they all have a limited number to make.
#define ADD_BY_SWAPPING(target, value) \
    for (Cell seen = target, assumed = ~seen; seen != assumed;) \
        assumed = seen, seen = atomicCompSwap(target, assumed, combine(assumed, value))

#if OP != SUM
#define GATHER atomicMax
#elif KEY_KIND == FLOATING
#define GATHER ADD_BY_SWAPPING
#else
#define GATHER atomicAdd
#endif

#if FLOAT_ATOMICS
UPDATES(Floats, Float, KEY_BITS / 8);
void to_result(uint cell, Cell value) { atomicAdd(Floats(result).at[cell], as_float(value)); }
#else
void to_result(uint cell, Cell value) { GATHER(result.at[cell], value); }
#endif

void put(uint cell, Cell value) {
    if (cell == NOWHERE || value == Cell(0)) return;
    uint slot = direct ? cell * copies + (gl_LocalInvocationID.x & copies - 1u) : cell * GOLDEN >> 32 - findMSB(slots);
    uint owner = direct ? cell : owners[slot];
    if (!direct && owner == NOWHERE) owner = atomicCompSwap(owners[slot], NOWHERE, cell);
    if (owner == NOWHERE || owner == cell) GATHER(table[slot], value);
    else to_result(cell, value);
}

// A thread's stretch of the input. The cell after the last is NOWHERE.
uint cells[items + 1u];
Cell loaded[items];

// Returns whether an index was out of range. Loads past the `n` indices repeat the last, so none needs a branch.
bool load(uint first, uint column, uint n, uint rows) {
    bool bad = false;
    [[unroll]] for (uint i = 0u; i < items; i += 4u) {
        UVEC4(INDEX_BITS) quad = indices.at[min(first + i, n - 1u) / 4u];
        [[unroll]] for (uint j = 0u; j < 4u; j++) {
            uint row = row_of(Index(quad[j]), rows);
            bool live = first + i + j < n && column < width;
            bad = bad || (live && row == NOWHERE);
            cells[i + j] = live && row != NOWHERE ? row * width + column : NOWHERE;
        }
    }
    cells[items] = NOWHERE;
    if (width == 1u && !one_value) {
        [[unroll]] for (uint i = 0u; i < items; i += 4u) {
            UVEC4(VALUE_BITS) quad = ValueQuads(values).at[min(first + i, n - 1u) / 4u];
            [[unroll]] for (uint j = 0u; j < 4u; j++) loaded[i + j] = Cell(quad[j]);
        }
    } else {
        [[unroll]] for (uint i = 0u; i < items; i++) {
            loaded[i] = Cell(values.at[one_value ? 0u : min(first + i, n - 1u) * width + min(column, width - 1u)]);
        }
    }
    return bad;
}

// Where indices rise in small steps, there is little to gather, and atomics are quickest if neighbouring lanes have
// neighbouring cells. So the subgroup deals its stretch out again, an element to a lane.
void interleave_if_dense(uint first, uint n, uint rows) {
    if (!subgroupAll(first + items <= n && cells[items - 1u] - cells[0] - (items - 1u) < 4u * items)) return;
    first -= gl_SubgroupInvocationID * (items - 1u);
    [[unroll]] for (uint i = 0u; i < items; i++, first += SUBGROUP_SIZE) {
        cells[i] = row_of(Index(Indices(indices).at[first]), rows);
        loaded[i] = Cell(values.at[one_value ? 0u : first]);
    }
}

uint held_cell = NOWHERE;
Cell held = Cell(0);

void take(uint cell, Cell value, uint next_cell) {
    if (cell == held_cell) {
        held = combine(held, value);
        return;
    }
    bool replaces = cell == next_cell && cell != NOWHERE;
    put(replaces ? held_cell : cell, replaces ? held : value);
    if (replaces) held_cell = cell, held = value;
}

// Of two lanes that hold one cell, the lower takes all. The other goes on holding the cell, with nothing in it.
void merge_lanes() {
    [[unroll]] for (uint step = 1u; step < SUBGROUP_SIZE; step *= 2u) {
        bool same = subgroup_shuffle_xor(held_cell, step) == held_cell;
        Cell other = subgroup_shuffle_xor(held, step);
        if (same) held = (gl_SubgroupInvocationID & step) == 0u ? combine(held, other) : Cell(0);
    }
}

void main() {
    uint n = live_length(count, capacity) * indices_per_row, rows = live_length(row_count, row_capacity);
    uint start = group_index() * THREADS * rounds, end = min(start + THREADS * rounds, ceil_div(n, items) * columns);
    if (start >= end) return;
    for (uint i = gl_LocalInvocationID.x; i < slots; i += THREADS) {
        table[i] = Cell(0);
        if (!direct) owners[i] = NOWHERE;
    }
    barrier();

    bool bad = false;
    [[dont_unroll]] for (; start < end; start += THREADS) {
        uint task = start + local_index();
        if (load(task / columns * items, task % columns, n, rows)) bad = true;
        if (!direct && width == 1u) interleave_if_dense(task * items, n, rows);
        [[unroll]] for (uint i = 0u; i < items; i++) take(cells[i], to_cell(loaded[i], VALUE_BITS), cells[i + 1u]);
        merge_lanes();
    }
    put(held_cell, held);
    if (subgroupAny(bad) && subgroupElect()) fault.at[0] = 1u;
    barrier();

    for (uint group = gl_LocalInvocationID.x; group < slots / copies; group += THREADS) {
        Cell total = Cell(0);
        for (uint copy = 0u; copy < copies; copy++) {
            total = combine(total, table[group * copies + (group + copy & copies - 1u)]); // each lane in its own bank
        }
        if (total != Cell(0)) to_result(direct ? group : owners[group], total);
    }
}
