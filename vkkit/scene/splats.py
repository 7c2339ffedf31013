"""A scene of 3-D Gaussians."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from vkkit.scene import splat_saving
from vkkit.scene.frozen import changeable_in_place
from vkkit.scene.splat_math import SH_C0, SH_SIZES, Parts, moved, nearest_turn, normalised

_SLACK = 2e-3  # in a matrix's three stretches, so that one typed to three decimals passes
_ROW_SHAPES: dict[str, list[tuple[int, ...]]] = {
    "means": [(3,)],
    "scales": [(3,)],
    "quats": [(4,)],
    "opacities": [()],
    "sh": [(size, 3) for size in SH_SIZES],
}


@changeable_in_place
@dataclass(frozen=True, init=False, eq=False, repr=False)
class Splats:
    """Activated values, as gsplat takes them. They are float32 NumPy arrays, or Arrays after `to_device()`.

    means [N, 3]; scales [N, 3], linear; quats [N, 4], as wxyz of any length; opacities [N], from 0 to 1;
    sh [N, K, 3], with K = 1, 4, 9 or 16. `splats[mask]` selects, as in NumPy.
    `antialiased` says that the scene was trained in that mode, and `render_splats` follows it.
    """

    means: Any
    scales: Any
    quats: Any
    opacities: Any
    sh: Any
    antialiased: ClassVar[bool] = False  # no field: see AntialiasedSplats

    def __init__(
        self, means: Any, scales: Any, quats: Any, opacities: Any, sh: Any, antialiased: bool | None = None
    ) -> None:
        vars(self).update(means=means, scales=scales, quats=quats, opacities=opacities, sh=sh)
        self.__post_init__()
        if antialiased is not None and checked_flag(antialiased) != self.antialiased:
            object.__setattr__(self, "__class__", AntialiasedSplats if antialiased else Splats)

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
        return self._mapped(lambda values: np.asarray(values)[rows])

    def _mapped(self, function: Callable[[Any], Any]) -> Splats:
        return Splats(**{name: function(values) for name, values in vars(self).items()}, antialiased=self.antialiased)

    __iter__ = None  # or np.asarray(splats) would take a whole scene apart before it failed

    def __repr__(self) -> str:
        mode = ", antialiased" if self.antialiased else ""
        return f"<Splats: {_shape(self.means)[0]:,} with harmonics of degree {self.degree}{mode}>"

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

        return self._mapped(asarray)

    def to_host(self) -> Splats:
        """The same scene as NumPy arrays. Those that are on the host already are not copied."""
        return self._mapped(np.asarray)

    def transform(self, matrix: ArrayLike) -> Splats:
        """A new scene, moved by a 4 × 4 matrix for column vectors: a rotation, a uniform scale and a translation.

        The harmonics turn too, so a camera that is moved with the scene sees the same picture.

        >>> upside_down = splats.transform(np.diag([1, -1, -1, 1]))
        """
        with np.errstate(all="ignore"):  # real captures hold NaNs and huge values
            result = Splats(**moved(vars(self.to_host()), *_similarity(matrix)), antialiased=self.antialiased)
        return result if isinstance(self.means, np.ndarray) else result.to_device()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a .ply, which keeps everything; or a .splat or .spz, which round, and warn of what they drop or clip.

        If it fails, the file that was there stays whole.
        """
        path, parts = Path(path).expanduser(), vars(self.to_host())
        try:
            notes = splat_saving.save(parts, self.antialiased, path)
        except ValueError as error:
            raise ValueError(f"Cannot save splats to {path}: {error}") from None
        if notes:
            warnings.warn(f"{path.name} was saved, with losses. {' '.join(notes)}", stacklevel=2)


@changeable_in_place
@dataclass(frozen=True, init=False, eq=False, repr=False)
class AntialiasedSplats(Splats):
    """What `Splats(..., antialiased=True)` makes.

    The mode is in the type so that a scene's fields are its five arrays and nothing else: programs unpack `vars()`, and
    gradients have the same fields. Pickles, `dataclasses.replace` and argument trees all keep a type.
    """

    antialiased: ClassVar[bool] = True


def checked_flag(antialiased: Any) -> bool:
    if not isinstance(antialiased, int | np.integer | np.bool_):
        raise TypeError(f"antialiased is True or False; got {antialiased!r}.")
    return bool(antialiased)


def activated(means: np.ndarray, scales: np.ndarray, quats: np.ndarray, opacities: np.ndarray, sh: np.ndarray) -> Parts:
    """From what training optimises and files store: log scales and logit opacities."""
    opacities = 1 / (1 + np.exp(-opacities.reshape(-1)))
    return {"means": means, "scales": np.exp(scales), "quats": normalised(quats), "opacities": opacities, "sh": sh}


def _similarity(matrix: ArrayLike) -> tuple[np.ndarray, float, np.ndarray]:
    """A matrix's rotation, scale and translation, if that is all that it does."""
    matrix = np.asarray(matrix, np.float64)
    if matrix.shape != (4, 4):
        raise ValueError(f"transform takes a 4 × 4 matrix; got shape {matrix.shape}. Put a rotation into np.eye(4).")
    if not np.isfinite(matrix).all():
        raise ValueError("transform: the matrix holds a NaN or an infinity.")
    if not np.allclose(matrix[3], [0, 0, 0, 1], rtol=0, atol=1e-6):
        raise ValueError(f"transform: the last row must be 0, 0, 0, 1; got {matrix[3]}. Is the matrix transposed?")
    turn, stretches = nearest_turn(matrix[:3, :3])
    if stretches[-1] <= (1 - _SLACK) * stretches[0]:
        factors = ", ".join(f"{stretch:.4g}" for stretch in stretches)
        raise ValueError(f"transform takes a uniform scale above 0 and no shear, but this matrix scales by {factors}.")
    if np.linalg.det(turn) < 0:
        raise ValueError("transform takes a rotation, but this matrix is a mirror. Negate two axes, not one or three.")
    return turn, float(stretches.mean()), matrix[:3, 3]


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
