"""What the shapes of `a` and `b` mean for their product, by NumPy's rules, and which tiles suit them."""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.framework import tuned
from vkkit.framework.inputs import MAX_LENGTH
from vkkit.framework.space import Config
from vkkit.runtime.array import Array, array


class Product(NamedTuple):
    """A batch of `m` × `k` by `k` × `n` products. `shape` is the result's."""

    m: int
    n: int
    k: int
    a_batch: tuple[int, ...]
    b_batch: tuple[int, ...]
    batches: int
    shape: tuple[int, ...]

    def arguments(self) -> dict[str, Any]:
        """Its push constants in shaders/matmul/product.glsl."""
        counts = math.prod(self.a_batch), math.prod(self.b_batch)
        pairs = None
        if not set(counts) <= {1, self.batches}:
            a, b = (np.arange(math.prod(one), dtype=np.uint32).reshape(one) for one in (self.a_batch, self.b_batch))
            pairs = array(np.stack(np.broadcast_arrays(a, b), -1))
        steps = {"a_step": int(counts[0] > 1), "b_step": int(counts[1] > 1)}
        return {"m": self.m, "n": self.n, "k": self.k, "batches": self.batches, "pairs": pairs, **steps}


def product_of(a: Array, b: Array) -> Product:
    a_shape, b_shape = a.full_shape, b.full_shape
    problem = f"matmul: cannot multiply the shapes {a_shape} and {b_shape}."
    if not a_shape or not b_shape:
        raise ValueError(f"{problem} Neither may be a scalar.")
    *a_batch, m, k = a_shape if a.ndim > 1 else (1, *a_shape)
    *b_batch, depth, n = b_shape if b.ndim > 1 else (*b_shape, 1)
    if max(m, n, k) >= MAX_LENGTH:
        raise UnsupportedError(f"{problem} A side must be shorter than {MAX_LENGTH:,}.")
    if depth != k:
        raise ValueError(f"{problem} The rows of a are {k:,} long, but the columns of b are {depth:,}.")
    try:
        batch = np.broadcast_shapes(tuple(a_batch), tuple(b_batch))
    except ValueError:
        raise ValueError(f"{problem} Their batch axes do not broadcast.") from None
    if b.device_count is not None or (a.device_count is not None and (a.ndim < 2 or b.ndim > 2)):
        raise ValueError(
            "matmul: only the rows of a may have their number on the device, and then b has at most two axes. "
            "Use .with_count(None) for an array's whole capacity."
        )
    shape = (*batch, *[m] * (a.ndim > 1), *[n] * (b.ndim > 1))
    if math.prod(b_batch) == 1:  # then a's matrices, one below the other, are a single tall one
        return Product(math.prod(a_batch) * m, n, k, (), (), 1, shape)
    return Product(m, n, k, tuple(a_batch), tuple(b_batch), math.prod(batch), shape)


@functools.lru_cache(256)
def tuned_for(product: Product, variant: str, family: str) -> Config:
    """What the [[shape]] rules of defaults/matmul.toml choose. Do not change the result."""
    m, n, k, outputs = product.m, product.n, product.k, math.prod(product.shape)
    facts = {"m": m, "n": n, "k": k, "side": min(m, n), "outputs": outputs, "work": outputs * k}
    facts["ragged"] = k % 8 + n % 8 > 0
    config: Config = {"variant": variant}
    for rule in tuned.rules("matmul", "shape"):
        if (
            rule["variant"] == variant
            and (family in rule["families"] if "families" in rule else family != "software")
            and all(facts[name] >= least for name, least in rule.get("at_least", {}).items())
            and all(facts[name] <= most for name, most in rule.get("at_most", {}).items())
        ):
            config |= rule["config"]
    return config
