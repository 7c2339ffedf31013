// Where a workgroup gathers a class in its table of `slots`. With few classes there are several `copies` of each.
// With more classes than slots (`cached`), a slot goes to the first class that asks, and the others get NO_SLOT.
// Declare those three first, and set `owners` to LEFT_OUT.
const uint NO_SLOT = ~0u;

shared uint owners[cached ? slots : 1u];

uint slot_of(uint index) {
    if (!cached) return index * copies + (gl_LocalInvocationID.x & copies - 1u);
    uint slot = index % slots, owner = owners[slot];
    if (owner == LEFT_OUT) owner = atomicCompSwap(owners[slot], LEFT_OUT, index);
    return owner == LEFT_OUT || owner == index ? slot : NO_SLOT;
}
