// A one-dimensional grid of any size. Include it after the layout(local_size...) line.
// The host folds the groups of a shader that calls group_index() into two axes when one is not enough.
// That may add a few groups at the end, so compare the index with the size of the work.
#ifndef VKKIT_GRID
#define VKKIT_GRID

uint group_index() {
    return gl_WorkGroupID.y * gl_NumWorkGroups.x + gl_WorkGroupID.x;
}

uint thread_index() {
    return group_index() * gl_WorkGroupSize.x + gl_LocalInvocationID.x;
}

#endif
