// What every pass of every variant shares: its arguments, the digit that it sorts on, and which buffers it uses.
// The including shader defines TABLES as the push constants of its own. PAYLOAD_BITS is 0 when there are no values.
// Keys move as they are, and are put in order only to be looked at, so NaNs and zeros keep their bits.
#include "lib/grid.glsl"
#include "lib/order.glsl"

layout(constant_id = 10) const uint digit_bits = 8u;
layout(constant_id = 11) const bool descending = false;
layout(constant_id = 12) const bool drops = false; // leave out unsigned keys whose top bit is set
layout(constant_id = 13) const bool keeps_keys = true; // for SKIPS: whether the last pass writes them
const uint RADIX = 1u << digit_bits;

#if PAYLOAD_BITS == 0
#define STORED_BITS 32
#else
#define STORED_BITS PAYLOAD_BITS
#endif
#if PAYLOAD_BITS == 64
#define Payload uint64_t
#else
#define Payload uint
#endif

#ifdef REREADS // for a workgroup that reads what it has written
#define SOURCE UPDATES
#define TARGET UPDATES
#else
#define SOURCE READS
#define TARGET WRITES
#endif

SOURCE(Keys, UINT(KEY_BITS), KEY_BITS / 8);
SOURCE(Values, UINT(STORED_BITS), STORED_BITS / 8);
TARGET(SortedKeys, UINT(KEY_BITS), KEY_BITS / 8);
TARGET(SortedValues, UINT(STORED_BITS), STORED_BITS / 8);
READS(Seen, uvec4, 16);

layout(push_constant) uniform Arguments {
    Keys keys;
    Values values; // None: each key's value is its index
    SortedKeys sorted_keys; // None: nobody wants them
    SortedValues sorted_values;
#if SKIPS
    // Only the device knows which passes run, so each gets the sort's input, output and scratch, and chooses.
    SortedKeys spare_keys;
    SortedValues spare_values;
    Seen bits_seen; // see seen.glsl
#endif
#if HYBRID
    Count cut; // the passes leave the bits under this one to finish.comp
#endif
    Count count;
    TABLES
    uint capacity;
    uint pass;
    uint shift;
    uint mask;
};

Keys keys_in;
Values values_in;
SortedKeys keys_out;
SortedValues values_out;
uint digit_shift, digit_mask;
uint turn; // how many passes have run before this one
bool is_last; // set only if SKIPS or PAIRED

#if HYBRID
// For the steps after the passes: from the spare to the output, or back. Only the spare holds pairs.
void from_spare(bool outward) {
    keys_in = Keys(outward ? spare_keys : sorted_keys), values_in = Values(outward ? spare_values : sorted_values);
    keys_out = outward ? sorted_keys : spare_keys, values_out = outward ? sorted_values : spare_values;
    turn = uint(outward), is_last = outward;
}
#endif

// Sets the variables above. False if this digit is under the cut, or if no two keys differ in it.
bool begin_pass() {
    keys_in = keys, values_in = values, keys_out = sorted_keys, values_out = sorted_values;
    digit_shift = shift, digit_mask = mask, turn = pass;
#if SKIPS
    uvec4 seen = bits_seen.at[0];
    uint low = 0u;
#if HYBRID
    low = cut.at[0];
#endif
    Key bits = max(Key(join_halves(seen.xy & seen.zw)) >> low << low, Key(1)); // something has to fill the output
    uint later = uint(low > 0u);
    turn = 0u;
    for (uint other = 0u; other * digit_bits < KEY_BITS; other++) {
        bool runs = (uint(bits >> other * digit_bits) & RADIX - 1u) != 0u;
        if (other == pass && !runs) return false;
        turn += uint(runs && other < pass);
        later += uint(runs && other > pass);
    }
    is_last = later == 0u;
    bool to_spare = later % 2u == 1u;
    if (to_spare) keys_out = spare_keys, values_out = spare_values;
    if (turn > 0u && to_spare) keys_in = Keys(sorted_keys), values_in = Values(sorted_values);
    if (turn > 0u && !to_spare) keys_in = Keys(spare_keys), values_in = Values(spare_values);
#elif PAIRED
    is_last = pass + 1u == passes;
#endif
    return true;
}

bool writes_keys() {
    return !IS_NONE(keys_out) && (keeps_keys || !is_last);
}

uint digit_of(Key key) {
    uint bits = uint(ordered(key) >> digit_shift);
    return (descending ? ~bits : bits) & digit_mask;
}

bool is_dropped(Key key) {
    return drops && key >= KEY_SIGN;
}

Payload value_at(uint index) {
    return IS_NONE(values_in) ? Payload(index) : Payload(values_in.at[index]);
}
