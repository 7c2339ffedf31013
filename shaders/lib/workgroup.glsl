// Scan and reduce across a one-dimensional workgroup, in the order of local_index(), with lib/operator.glsl.
// Include it after the layout(local_size...) line. Every thread must make each call. Before a second call,
// put a barrier(): the first may still be reading the subgroups' totals.
#ifndef VKKIT_WORKGROUP
#define VKKIT_WORKGROUP
#include "operator.glsl"
#include "subgroup.glsl"

shared VALUE subgroup_totals[SUBGROUPS];

#define OF_LAST_LANE(value) SHUFFLE(value, subgroupBallotFindMSB(subgroupBallot(true)))

// The total of the subgroup's lanes. Where they are all there, shuffles are quicker than a scan.
VALUE subgroup_reduce(VALUE value) {
    if (gl_WorkGroupSize.x % SUBGROUP_SIZE != 0u) {
        value = combine(subgroup_exclusive(value), value);
        return OF_LAST_LANE(value);
    }
    [[unroll]] for (uint step = 1u; step < SUBGROUP_SIZE; step *= 2u) {
#if COMMUTES
        value = combine(value, subgroup_shuffle_xor(value, step));
#else
        VALUE other = SHUFFLE(value, gl_SubgroupInvocationID ^ step);
        value = (gl_SubgroupInvocationID & step) == 0u ? combine(value, other) : combine(other, value);
#endif
    }
    return value;
}

// From each subgroup's own total: that of the subgroups before it, and that of all.
VALUE scan_subgroups(VALUE own, out VALUE total) {
    if (subgroupElect()) subgroup_totals[gl_SubgroupID] = own;
    barrier();
    VALUE before = IDENTITY;
    total = IDENTITY;
    // A few totals are quicker to add one by one; and a subgroup that is not full cannot share the work.
    // A lane that took several totals would take them out of order.
    bool serial = SUBGROUPS <= 8u || gl_WorkGroupSize.x % SUBGROUP_SIZE != 0u;
    serial = serial || (COMMUTES == 0 && SUBGROUPS > SUBGROUP_SIZE);
    for (uint i = serial ? 0u : gl_SubgroupInvocationID; i < SUBGROUPS; i += serial ? 1u : SUBGROUP_SIZE) {
        VALUE other = subgroup_totals[i];
        total = combine(total, other);
        if (i < gl_SubgroupID) before = combine(before, other);
    }
    if (serial) return before;
    total = subgroup_reduce(total);
    return subgroup_reduce(before);
}

VALUE workgroup_exclusive(VALUE value, out VALUE total) {
    VALUE within = subgroup_exclusive(value), including = combine(within, value);
    VALUE before = scan_subgroups(OF_LAST_LANE(including), total);
    return combine(before, within);
}

VALUE workgroup_reduce(VALUE value) {
    VALUE total;
    scan_subgroups(subgroup_reduce(value), total);
    return total;
}

#endif
