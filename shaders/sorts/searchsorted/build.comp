// In: the sorted a. Out: its keys as the first `nodes` of a complete search tree (see keys.glsl), one for each thread.
// The root's keys are every `root_step`th of a, a power of 5. Each level has those that lie between its parents'.
#version 460
layout(local_size_x_id = 0) in;

#include "keys.glsl"
#include "lib/grid.glsl"

WRITES(Tree, Node, 16);

layout(push_constant) uniform Arguments {
    Sorted a;
    Tree tree;
    Count count;
    uint capacity;
    uint nodes;
    uint root_step;
};

void main() {
    uint node = thread_index(), n = live_length(count, capacity);
    if (node >= nodes) return;

    uint place = node, step = root_step; // within its level
    for (uint level_nodes = 1u; place >= level_nodes; level_nodes *= 5u) {
        place -= level_nodes;
        step /= 5u;
    }
    Node keys;
    [[unroll]] for (uint i = 0u; i < 4u; i++) {
        uint steps = 5u * place + i + 1u;
        bool exists = steps <= n / step;
        Key key = key_in_a(exists ? steps * step - 1u : 0u);
        keys[i] = exists ? key : NO_KEY;
    }
    tree.at[node] = keys;
}
