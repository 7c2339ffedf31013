"""Quaternions and spherical harmonics in NumPy, and what they become when a scene is moved."""

import functools
import math
from typing import Any

import numpy as np
from numpy.polynomial import Legendre

Parts = dict[str, Any]  # the five arrays of a Splats, by name

SH_C0 = 0.28209479177387814  # the constant harmonic: colour is 0.5 + SH_C0 * sh[:, 0]
SH_SIZES = (1, 4, 9, 16)  # coefficients a channel, by degree


def harmonics(directions: np.ndarray, degree: int) -> np.ndarray:
    """The real spherical harmonics of [N, 3] unit vectors, with the Condon-Shortley sign, as [N, (degree + 1)²]."""
    x, y, z = directions.T
    columns = []
    for band in range(degree + 1):
        for signed in range(-band, band + 1):
            m = abs(signed)
            norm = math.sqrt((2 * band + 1) / (4 * math.pi) * (2 if m else 1) / math.perm(band + m, 2 * m))
            around = (-x - 1j * y) ** m
            columns.append(norm * Legendre.basis(band).deriv(m)(z) * (around.imag if signed < 0 else around.real))
    return np.stack(columns, axis=1)


def kept_harmonics(stored: int, notes: list[str]) -> int:
    """How many of a file's coefficients a Splats can hold."""
    if stored > SH_SIZES[-1]:
        notes.append("This scene has harmonics above degree 3, which are left out.")
    return min(stored, SH_SIZES[-1])


def normalised(quats: np.ndarray) -> np.ndarray:
    """A zero quaternion stays zero."""
    lengths = np.linalg.norm(quats, axis=1, keepdims=True)
    return quats / np.where(lengths > 0, lengths, 1)


def rotations(quats: np.ndarray) -> np.ndarray:
    """[N, 3, 3] from wxyz quaternions of any length."""
    w, x, y, z = (quats / np.linalg.norm(quats, axis=1, keepdims=True)).T
    skew = np.array([[0 * w, -z, y], [z, 0 * w, -x], [-y, x, 0 * w]]).transpose(2, 0, 1)
    return np.eye(3) + 2 * w[:, None, None] * skew + 2 * skew @ skew


def quaternions(turns: np.ndarray) -> np.ndarray:
    """Unit wxyz from [N, 3, 3] orthogonal matrices. A mirror gives the rotation that does the same to an ellipsoid."""
    turns = turns * np.sign(np.linalg.det(turns))[:, None, None]
    trace = np.trace(turns, axis1=1, axis2=2)
    outer = np.empty((len(turns), 4, 4))  # 4 q qᵀ, whose longest row gives q most precisely
    outer[:, 0, 0] = 1 + trace
    outer[:, 0, 1:] = outer[:, 1:, 0] = (turns - turns.mT)[:, [2, 0, 1], [1, 2, 0]]
    outer[:, 1:, 1:] = turns + turns.mT + (1 - trace)[:, None, None] * np.eye(3)
    return normalised(outer[np.arange(len(turns)), outer.diagonal(axis1=1, axis2=2).argmax(axis=1)])


def nearest_turn(linear: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rotation or mirror that is nearest to a 3 × 3 matrix, and the three factors by which that stretches."""
    left, stretches, right = np.linalg.svd(linear)
    return left @ right, stretches


@functools.lru_cache(64)
def _turned_harmonics(turn: tuple[float, ...], degree: int) -> np.ndarray:
    """Takes a channel's row of coefficients to the row that shows, along `turn @ d`, what it showed along d.

    A turn mixes each band only with itself, so a fit in enough directions is exact: it is Wigner's D-matrix.
    """
    directions = normalised(np.random.default_rng(0).normal(size=(64, 3)))
    before, after = harmonics(directions, degree), harmonics(directions @ np.reshape(turn, (3, 3)).T, degree)
    return np.linalg.lstsq(after, before)[0].T.round(12)  # so that a change of axes only swaps and negates


def moved(parts: Parts, turn: np.ndarray, scale: float = 1.0, shift: Any = 0.0) -> Parts:
    """New arrays, for a scene whose every point p goes to `scale * turn @ p + shift`. `turn` may be a mirror."""
    sh, (w, x, y, z) = parts["sh"], quaternions(turn[None])[0]
    product = np.array([[w, x, y, z], [-x, w, z, -y], [-y, -z, w, x], [-z, y, -x, w]], np.float32)
    mixing = np.kron(_turned_harmonics(tuple(turn.flat), SH_SIZES.index(sh.shape[1])), np.eye(3)).astype(np.float32)
    return {
        "means": (parts["means"] @ (scale * turn.T) + shift).astype(np.float32),
        "scales": parts["scales"] * float(scale),
        "quats": parts["quats"] @ product,
        "opacities": parts["opacities"].copy(),
        "sh": (sh.reshape(len(sh), len(mixing)) @ mixing).reshape(sh.shape),
    }


def in_axes(parts: Parts, axes: np.ndarray) -> Parts:
    """`moved`, for a matrix that only swaps and negates. Each splat's own axes do too, so an unturned one stays so."""
    quats = np.c_[parts["quats"][:, :1], parts["quats"][:, 1:] @ (np.sign(np.linalg.det(axes)) * axes.T).astype("f4")]
    return moved(parts, axes) | {"quats": quats, "scales": parts["scales"].take(np.abs(axes).argmax(axis=1), axis=1)}
