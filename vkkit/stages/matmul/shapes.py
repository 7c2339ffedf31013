"""What the shapes of `a` and `b` mean for their product, by NumPy's rules."""

import math
from typing import Any, NamedTuple

import numpy as np

from vkkit.errors import UnsupportedError
from vkkit.kit import MAX_LENGTH, Array, array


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
    rows, columns = (m,) if a.ndim > 1 else (), (n,) if b.ndim > 1 else ()  # a vector adds no axis
    shape = (*batch, *rows, *columns)
    if math.prod(b_batch) == 1:  # then a's matrices, one below the other, are a single tall one
        return Product(math.prod(a_batch) * m, n, k, (), (), 1, shape)
    return Product(m, n, k, tuple(a_batch), tuple(b_batch), math.prod(batch), shape)
