"""A small stage with faults that can be switched on, and sweeps with made-up times."""

import itertools

import numpy as np

import vkkit
from vkkit.tuning.sweep import Sweep

DOUBLE = """
layout(local_size_x = 64, local_size_x_id = 0) in;
layout(binding = 0) readonly buffer Src { uint src[]; };
layout(binding = 1) writeonly buffer Dst { uint dst[]; };
layout(push_constant) uniform Arguments { uint n; uint factor; };
#define FAULT 0
void main() {
    uint i = gl_GlobalInvocationID.x;
#if FAULT == 1
    if (i == 77u) return;
#elif FAULT == 2
    this does not compile
#endif
    if (i < n) dst[i] = factor * src[i] + uint(FAULT == 3 && i >= 100u);
}
"""
UNWRITTEN, UNCOMPILED, OFF_BY_ONE = 1, 2, 3
X = np.arange(1000, dtype=np.uint32)


def doubler(source=DOUBLE, **options):
    kernel = vkkit.kernel(source)

    @vkkit.stage(**{"space": {"local_size": [32, 64], "FAULT": [0]}, "reference": lambda x: 2 * x} | options)
    def double(x, *, config):
        y = vkkit.empty(x.shape, x.dtype)
        kernel(src=x, dst=y, n=x.size, factor=2, threads=x.size, config=config)
        return y

    return double


def product(**axes):
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def made_up(configs, outcome, device="Card", software=False, reason="a reason"):
    """`outcome(config)` gives seconds, a list of them, a status, or None for a config that is pending."""
    axes = {key: list(dict.fromkeys(c[key] for c in configs if key in c)) for c in configs for key in c}
    header = {"type": "sweep", "format": 1, "run": device, "identity": "0", "stage": "toy", "checked": True}
    header["device"] = {"name": device, "driver": "1.0", "software": software, "copy_speed": 8e9}
    header["problem"] = {"inputs": "uint32[1000]", "dtypes": ["uint32"], "size_bits": 9}
    sweep = Sweep(header | {"axes": axes, "size": len(configs), "grid": configs})
    for number, config in enumerate(configs):
        if (found := outcome(config)) is not None:
            times = [] if isinstance(found, str) else found if isinstance(found, list) else [found] * 3
            result = {"type": "result", "run": device, "number": number, "config": config, "defaults": {}}
            result |= {"status": "ok" if times else found, "reason": "" if times else reason, "shaders": "0"}
            sweep.add(result | {"items": 1000, "bytes": 8000, "times": times, "controls": [1.0] * len(times)})
    return sweep
