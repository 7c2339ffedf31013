// A workgroup's slice of a long segment, from mark.comp's list. Here pass.glsl's `count` is the length of that list.
// The table of counts has a part for each segment, with a row for each digit and a column for each of its slices.
// Include it after pass.glsl, with `Slices slices` and `uint slice_keys` among the TABLES.

struct Slice {
    uint start, end;
    uint segment_start;
    uint origin; // the position whose index is 0
    uint part;   // where the segment's part of the table starts
    uint column, columns;
};

// False if this workgroup has none.
bool find_slice(out Slice slice) {
    if (group_index() >= live_length(count, capacity)) return false;
    uvec4 segment = slices.at[group_index()]; // its start, end, first slice and origin
    uint column = group_index() - segment.z, start = segment.x + column * slice_keys;
    uint end = min(start + slice_keys, segment.y), columns = ceil_div(segment.y - segment.x, slice_keys);
    slice = Slice(start, end, segment.x, segment.w, segment.z * RADIX, column, columns);
    return true;
}

uint table_entry(Slice slice, uint digit) {
    return slice.part + digit * slice.columns + slice.column;
}
