"""A scene of 3-D Gaussians."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from vkkit.scene.frozen import changeable_in_place

SH_C0 = 0.28209479177387814  # the constant harmonic: colour is 0.5 + SH_C0 * sh[:, 0]
SH_SIZES = (1, 4, 9, 16)  # coefficients a channel, by degree
_ROW_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "means": [(3,)],
    "scales": [(3,)],
    "quats": [(4,)],
    "opacities": [()],
    "sh": [(size, 3) for size in SH_SIZES],
}


@changeable_in_place
@dataclass(frozen=True, eq=False, repr=False)
class Splats:
    """Activated values, as gsplat takes them. They are float32 NumPy arrays, or Arrays after `to_device()`.

    means [N, 3]; scales [N, 3], linear; quats [N, 4], as wxyz of any length; opacities [N], from 0 to 1;
    sh [N, K, 3], with K = 1, 4, 9 or 16. `splats[mask]` selects, as in NumPy.
    """

    means: Any
    scales: Any
    quats: Any
    opacities: Any
    sh: Any

    def __post_init__(self) -> None:
        vars(self).update({name: _float32(value, name) for name, value in vars(self).items()})
        shapes = {name: _shape(value) for name, value in vars(self).items()}
        # Lengths that live on the device are compared there, when the splats are drawn.
        known = [name for name, one in vars(self).items() if getattr(one, "device_count", None) is None]
        rows = shapes[known[0]][:1] if known else ()
        for name, shape in shapes.items():
            fits = shape[:1] == rows if name in known else shape[:1] >= rows
            if not shape or not fits or shape[1:] not in _ROW_SHAPES[name]:
                raise ValueError(
                    f"Splats: {name} has shape {shape}, with means of {shapes['means']}. Needed are means [N, 3], "
                    "scales [N, 3], quats [N, 4], opacities [N] and sh [N, K, 3] with K = 1, 4, 9 or 16."
                )

    def __len__(self) -> int:
        return len(self.means)

    def __getitem__(self, rows: Any) -> Splats:
        rows = [rows] if isinstance(rows, int | np.integer) else rows
        return Splats(*(np.asarray(values)[rows] for values in vars(self).values()))

    __iter__ = None  # or np.asarray(splats) would take a whole scene apart before it failed

    def __repr__(self) -> str:
        return f"<Splats: {_shape(self.means)[0]:,} with harmonics of degree {self.degree}>"

    @property
    def degree(self) -> int:
        return SH_SIZES.index(_shape(self.sh)[1])

    @property
    def colors(self) -> np.ndarray:
        """[N, 3] from 0 to 1, for plots: the part of each colour that is the same from every side."""
        return np.nan_to_num(0.5 + SH_C0 * np.asarray(self.sh)[:, 0]).clip(0, 1)

    def to_device(self) -> Splats:
        """The same scene as Arrays, so that drawing it again uploads nothing."""
        from vkkit.runtime.operators import asarray  # only now is Vulkan needed

        return Splats(*map(asarray, vars(self).values()))


def activated(
    means: np.ndarray, scales: np.ndarray, quats: np.ndarray, opacities: np.ndarray, sh: np.ndarray
) -> Splats:
    """From what training optimises and files store: log scales and logit opacities."""
    return Splats(means, np.exp(scales), normalised(quats), 1 / (1 + np.exp(-opacities.reshape(-1))), sh)


def normalised(quats: np.ndarray) -> np.ndarray:
    """A zero quaternion stays zero."""
    lengths = np.linalg.norm(quats, axis=1, keepdims=True)
    return quats / np.where(lengths > 0, lengths, 1)


def _shape(values: Any) -> tuple[int, ...]:
    return tuple(getattr(values, "full_shape", None) or values.shape)


def _float32(values: Any, name: str) -> Any:
    if hasattr(values, "full_shape"):  # an Array, whose class cannot be imported without Vulkan
        if values.dtype != np.float32:
            raise TypeError(f"Splats: {name} is {values.dtype} on the device, but must be float32. Upload it as that.")
        return values
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"Splats: {name} must be real numbers, not {values.dtype}.")
    with np.errstate(over="ignore"):
        return values.astype(np.float32, copy=False)
