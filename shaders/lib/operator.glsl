// The type and the associative operator of the scans in lib/workgroup.glsl and lib/lookback.glsl.
// Sums of uint, unless you define VALUE, or OP as MIN or MAX with its IDENTITY, before including any of them.
#ifndef VKKIT_OPERATOR
#define VKKIT_OPERATOR
#include "core.glsl"

#ifndef VALUE
#define VALUE uint
#endif
#ifndef OP
#define OP SUM
#endif

#if OP == SUM
#define IDENTITY VALUE(0)
#define combine(a, b) ((a) + (b))
#define subgroup_exclusive subgroupExclusiveAdd
#elif OP == MIN
#define combine min
#define subgroup_exclusive subgroupExclusiveMin
#else
#define combine max
#define subgroup_exclusive subgroupExclusiveMax
#endif

#endif
