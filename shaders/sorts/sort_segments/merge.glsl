// Sorts each segment of a tile, stably, in shared memory. Each thread sorts its own `items`; then runs of twice the
// length are made again and again, by merge paths (Odeh, Green and others). Only a segment that crosses the middle of
// two runs has anything to merge, so the work follows the segments' lengths, not the tile's.
// The including shader fills `staged` with keys that compare as unsigned integers, and sets the segments' bounds.

// A spare word after every 32 keeps threads that are `items` apart in different banks.
const uint SLOTS = TILE + TILE / 32u;
uint slot(uint place) { return place + place / 32u; }

shared Key staged[SLOTS];
shared uint16_t sources[SLOTS];   // the place at which each key started
shared uint16_t starts[THREADS]; // of the segment in which each thread's first item lies
shared uint16_t ends[THREADS];   // likewise, but only for the first such thread of each segment

Key own_keys[items];
uint own_sources[items];

void stage_own() {
    [[unroll]] for (uint i = 0u; i < items; i++) {
        staged[slot(local_index() * items + i)] = own_keys[i];
        sources[slot(local_index() * items + i)] = uint16_t(own_sources[i]);
    }
}

// Only neighbours swap, which is stable; and never across the start of a segment.
void sort_own(uint own_heads) {
    [[unroll]] for (uint i = 0u; i < items; i++) {
        own_sources[i] = local_index() * items + i;
        own_keys[i] = staged[slot(own_sources[i])];
    }
    [[unroll]] for (uint step = 0u; step < items * (items / 2u); step++) {
        uint i = step % (items / 2u) * 2u + step / (items / 2u) % 2u, j = min(i + 1u, items - 1u);
        Key key = own_keys[i];
        uint source = own_sources[i];
        bool swaps = own_keys[j] < key && (own_heads & 1u << j) == 0u;
        own_keys[i] = swaps ? own_keys[j] : key, own_sources[i] = swaps ? own_sources[j] : source;
        own_keys[j] = swaps ? key : own_keys[j], own_sources[j] = swaps ? source : own_sources[j];
    }
}

// Fetches this thread's part of the merge of the places from `low` to `middle` with those from there to `high`.
void merge_own(uint low, uint middle, uint high) {
    uint first = local_index() * items, before = max(first, low) - low;
    uint a = low + before - min(before, high - middle), most = min(low + before, middle);
    while (a < most) { // how many of the keys before this thread's come from the first run
        uint guess = (a + most) / 2u;
        if (staged[slot(middle + before - (guess - low) - 1u)] < staged[slot(guess)]) most = guess;
        else a = guess + 1u;
    }
    uint b = middle + before - (a - low);
    Key key_a = staged[slot(a)], key_b = staged[slot(min(b, high - 1u))];
    [[unroll]] for (uint i = 0u; i < items; i++) {
        if (first + i - low >= high - low) continue;
        bool from_b = a >= middle || (b < high && key_b < key_a);
        uint taken = from_b ? b : a;
        own_keys[i] = from_b ? key_b : key_a;
        own_sources[i] = uint(sources[slot(taken)]);
        Key next = staged[slot(min(taken + 1u, high - 1u))];
        if (from_b) b++, key_b = next;
        else a++, key_a = next;
    }
}

// The segments end at `size`. Bit i of `own_heads` is set if one starts at this thread's item i.
// Leaves the answer in `sources`. Every thread must call it, after a barrier.
void sort_tile(uint size, uint own_heads) {
    uint first = local_index() * items;
    if (first < size) {
        sort_own(own_heads);
        stage_own();
    }
    barrier();
    for (uint threads = 1u; threads * items < size; threads *= 2u) {
        uint middle_thread = local_index() & ~(2u * threads - 1u) | threads;
        uint middle = middle_thread * items, run = threads * items;
        bool merges = false;
        if (middle < size && uint(starts[middle_thread]) < middle) {
            uint start = uint(starts[middle_thread]), end = uint(ends[(start + items - 1u) / items]);
            uint low = max(start, middle - run), high = min(end, middle + run);
            merges = first < high && first + items > low;
            if (merges) merge_own(low, middle, high);
        }
        barrier();
        if (merges) stage_own();
        barrier();
    }
}
