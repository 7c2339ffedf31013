// Moves the Values of monoid.glsl out of x0, x1, ... and into result0, result1, ...
// Include it after the push constants. A `position` is what argmin would report for the element.

#undef ARRAY
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    LIFT(value, first_word, input_bytes, x##k.at[i], position);
Value load(uint i, uint position) {
    Value value = NOTHING;
    ARRAYS
    return value;
}

#undef ARRAY
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    InputRun loaded##k = InputRuns##k(x##k).at[run]; \
    [[unroll]] for (uint i = 0u; i < 4u; i++) LIFT(values[i], first_word, input_bytes, loaded##k[i], position + i);
Value[4] load_run(uint run, uint position) {
    Value values[4] = Value[4](NOTHING, NOTHING, NOTHING, NOTHING);
    ARRAYS
    return values;
}

#undef ARRAY
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    result##k.at[i] = Output(LOWER(value, first_word, output_bytes));
void store(uint i, Value value) {
    ARRAYS
}

#undef ARRAY
#define ARRAY(k, first_word, Input, InputRun, input_bytes, Output, OutputRun, output_bytes) \
    OutputRuns##k(result##k).at[run] = OutputRun( \
        LOWER(values[0], first_word, output_bytes), LOWER(values[1], first_word, output_bytes), \
        LOWER(values[2], first_word, output_bytes), LOWER(values[3], first_word, output_bytes));
void store_run(uint run, Value values[4]) {
    ARRAYS
}
