// One thread's total of some rows of a column. Include it after push constants with `partials` and `columns`.
// The loads of a batch are all under way before the first is used. One past the end reads the last again.
#include "arrays.glsl"

// A choice of values and not a branch, into which a compiler would move the load.
Value kept_if(bool wanted, Value value) {
    Value nothing = NOTHING;
    return wanted ? value : nothing;
}

// The rows first, first + step, ... before `stop`: of x, or else of `partials`. Row 0 is at the element `origin`.
Value fold_rows(bool of_x, uint origin, uint first, uint stop, uint step) {
    const uint BATCH = VALUE_WORDS <= 2 ? 8u : 4u;
    Value total = NOTHING;
    for (uint row = first; row < stop; row += BATCH * step) {
        Value batch[BATCH];
        if (of_x) {
            [[unroll]] for (uint i = 0u; i < BATCH; i++) {
                uint at = min(row + i * step, stop - 1u);
                batch[i] = load(origin + at * columns, at);
            }
        } else {
            [[unroll]] for (uint i = 0u; i < BATCH; i++) {
                batch[i] = partials.at[origin + min(row + i * step, stop - 1u) * columns];
            }
        }
        [[unroll]] for (uint i = 0u; i < BATCH; i++) total = merge(total, kept_if(row + i * step < stop, batch[i]));
    }
    return total;
}

// Where x has one column: those of its elements from `start` up to `end` that lie in the runs first, first + step, ...
Value fold_runs(uint origin, uint start, uint end, uint first, uint step) {
    const uint BATCH = VALUE_WORDS <= 2 ? 4u : 2u;
    Value total = NOTHING;
    for (uint run = first; start < end && 4u * run < end; run += BATCH * step) {
        Value batch[BATCH][4];
        [[unroll]] for (uint i = 0u; i < BATCH; i++) {
            batch[i] = load_run(min(run + i * step, (end - 1u) / 4u), 4u * (run + i * step) - origin);
        }
        [[unroll]] for (uint i = 0u; i < 4u * BATCH; i++) {
            uint element = 4u * (run + i / 4u * step) + i % 4u;
            total = merge(total, kept_if(element - start < end - start, batch[i / 4u][i % 4u]));
        }
    }
    return total;
}
