// In: the tree that build.comp made of a, `levels` deep, and v. Out: as for bisect.comp.
// A search costs its scattered loads, whatever their width. So each one takes four keys, and the top `shared_levels`
// come from shared memory. A thread makes `items` searches side by side, to have as many loads on their way.
#version 460
layout(local_size_x_id = 0) in;
layout(constant_id = 1) const uint items = 4u;
layout(constant_id = 2) const uint shared_levels = 5u;
layout(constant_id = 3) const uint shared_nodes = 781u; // in those levels

#include "keys.glsl"

READS(Tree, Node, 16);
WRITES(Result, uint, 4);

layout(push_constant) uniform Arguments {
    Tree tree;
    Sought v;
    Result result;
    Count count;
    Count v_count;
    uint capacity;
    uint v_capacity;
    uint v_per_row;
    bool right;
    uint nodes;
    uint levels;
};

const uint THREADS = gl_WorkGroupSize.x, TILE = THREADS * items;
shared Node top[shared_nodes];

uint child(uint node, Node keys, Key key) {
    uvec4 below = uvec4(lessThan(keys, Node(key)));
    return 5u * node + 1u + below.x + below.y + below.z + below.w;
}

void main() {
    for (uint i = gl_LocalInvocationID.x; i < min(shared_nodes, nodes); i += THREADS) top[i] = tree.at[i];
    barrier();

    uint n = live_length(count, capacity), sought = live_length(v_count, v_capacity) * v_per_row;
    for (uint start = gl_WorkGroupID.x * TILE; start < sought; start += gl_NumWorkGroups.x * TILE) {
        uint first = start + gl_LocalInvocationID.x, level = 0u, leftmost = 0u;
        Key keys[items];
        uint at[items];
        [[unroll]] for (uint i = 0u; i < items; i++) {
            // The right of a key is the left of the next. After the greatest, that wraps to 0.
            keys[i] = key_in_v(min(first + i * THREADS, sought - 1u)) + Key(right);
            at[i] = 0u;
        }
        for (; level < min(shared_levels, levels); level++, leftmost = 5u * leftmost + 1u) {
            [[unroll]] for (uint i = 0u; i < items; i++) at[i] = child(at[i], top[at[i]], keys[i]);
        }
        for (; level < levels; level++, leftmost = 5u * leftmost + 1u) {
            [[unroll]] for (uint i = 0u; i < items; i++) at[i] = child(at[i], tree.at[at[i]], keys[i]);
        }
        // Below the last level, the children are the gaps between a's elements, in order.
        [[unroll]] for (uint i = 0u; i < items; i++) {
            uint place = right && keys[i] == Key(0) ? n : at[i] - leftmost;
            if (first + i * THREADS < sought) result.at[first + i * THREADS] = place;
        }
    }
}
