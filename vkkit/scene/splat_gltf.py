"""The splats of a glTF scene, by the extension KHR_gaussian_splatting."""

import itertools
from pathlib import Path

import numpy as np

from vkkit.scene.gltf import Gltf, Json, open_gltf
from vkkit.scene.splat_math import (
    Parts,
    in_axes,
    kept_harmonics,
    moved,
    nearest_turn,
    normalised,
    quaternions,
    rotations,
)

_NAME = "KHR_gaussian_splatting"
_TO_PLY = np.diag([-1, -1, 1])  # glTF's x points left, and its y up
_POINTS = 0
_MAX_COPIES, _MAX_SPLATS = 10_000, 1 << 26  # a small file can place one primitive very many times


def read(path: Path, notes: list[str]) -> Parts:
    """The arguments of a Splats: every primitive of splats, where its node puts it, in PLY's axes."""
    with open_gltf(path) as gltf:
        everything = list(gltf.primitives())
        placed = [one for one in everything if _NAME in one.primitive.get("extensions", {})]
        if not placed and not any("splat" in name for name in gltf.tree.get("extensionsUsed", ())):
            if any(one.primitive.get("mode") != _POINTS for one in everything):
                raise ValueError("it is a mesh. Read it with vkkit.load_mesh.")
        else:  # materials, and their textures, do not apply to splats
            gltf.require([_NAME, *(name for name in gltf.tree.get("extensionsRequired", ()) if _is_material(name))])
        if not placed:
            raise ValueError(f"its scene has no primitive with {_NAME}.")
        if len(placed) < len(everything):
            notes.append("This scene also has meshes or points, which are left out. vkkit.load_mesh reads meshes.")
        if sum(len(one.matrices) for one in placed) > _MAX_COPIES:
            raise ValueError(f"it places its splats more than {_MAX_COPIES:,} times.")
        if any(any(one.node.get("weights") or one.mesh.get("weights") or ()) or "skin" in one.node for one in placed):
            notes.append("This scene's splats have a skin or morph targets, which are not applied.")
        stored, total = [], 0
        for one in placed:
            stored.append(_primitive(gltf, one.primitive, notes))
            if (total := total + len(stored[-1]["means"]) * len(one.matrices)) > _MAX_SPLATS:
                raise ValueError(f"its nodes place more than {_MAX_SPLATS:,} splats.")
    size = max(parts["sh"].shape[1] for parts in stored)
    pieces = []
    for parts, one in zip(stored, placed, strict=True):
        parts["sh"] = np.pad(parts["sh"], [(0, 0), (0, size - parts["sh"].shape[1]), (0, 0)])
        pieces += [_in_place(parts, matrix) for matrix in one.matrices]
    if not pieces:
        raise ValueError("its splats have no instances.")
    return in_axes({name: np.concatenate([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}, _TO_PLY)


def _is_material(extension: str) -> bool:
    return "_materials_" in extension or "_texture_" in extension


def _primitive(gltf: Gltf, primitive: Json, notes: list[str]) -> Parts:
    settings, attributes = primitive["extensions"][_NAME], primitive["attributes"]
    if (kernel := settings.get("kernel", "ellipse")) != "ellipse":
        raise ValueError(f"its splats have the kernel {kernel!r}, and vkkit draws only 'ellipse'.")
    if primitive.get("mode") != _POINTS:
        raise ValueError(f"a primitive with {_NAME} is not made of points (mode 0).")
    for key, usual in ("colorSpace", "srgb_rec709_display"), ("projection", "perspective"):
        if settings.get(key, usual) != usual:
            notes.append(f"This scene's {key} is {settings[key]!r}. It is not converted, and is shown as {usual!r}.")

    def attribute(name: str, width: int) -> np.ndarray:
        if name not in attributes:
            raise ValueError(f"its splats lack the attribute {name}. If a draft of {_NAME} wrote it, export it again.")
        packers = [*settings.get("extensions", ()), *(one for one in primitive["extensions"] if one != _NAME)]
        if packers and not {"bufferView", "sparse"} & gltf.entry("accessors", attributes[name]).keys():
            raise ValueError(f"its splats are packed by {packers[0]}. Export it again without compression.")
        return gltf.accessor(attributes[name], width).astype(np.float32)

    means = attribute("POSITION", 3)
    scales, quats, opacities = (
        attribute(f"{_NAME}:{n}", w) for n, w in (("SCALE", 3), ("ROTATION", 4), ("OPACITY", 1))
    )
    given = sum(name.startswith(f"{_NAME}:SH_DEGREE_") for name in attributes)
    bands = next(bands for bands in itertools.count(1) if bands**2 >= given)
    names = [f"{_NAME}:SH_DEGREE_{band}_COEF_{i}" for band in range(bands) for i in range(2 * band + 1)]
    sh = [attribute(name, 3) for name in names[: kept_harmonics(len(names), notes)]]
    if any(len(values) != len(means) for values in (scales, quats, opacities, *sh)):
        raise ValueError("the attributes of its splats differ in length.")
    if 2 * np.count_nonzero(scales < 0) > scales.size:
        notes.append(f"Most scales are negative, which {_NAME} forbids. They are taken to be logarithms.")
        scales = np.exp(scales)
    parts = {"means": means, "scales": scales, "quats": normalised(np.roll(quats, 1, axis=1))}
    parts |= {"opacities": opacities[:, 0], "sh": np.stack(sh, axis=1)}
    if "indices" not in primitive:
        return parts
    rows = gltf.accessor(primitive["indices"], 1)[:, 0]
    if rows.dtype.kind != "u" or (rows >= len(means)).any():
        raise ValueError(f"its indices are not all those of its {len(means):,} splats.")
    return {name: values[rows] for name, values in parts.items()}


def _in_place(parts: Parts, matrix: np.ndarray) -> Parts:
    if not np.isfinite(matrix).all():
        raise ValueError("a node's transform is not finite.")
    turn, stretches = nearest_turn(matrix[:3, :3])
    result = moved(parts, turn, stretches[0], matrix[:3, 3])
    if stretches[-1] < (1 - 1e-6) * stretches[0]:  # a stretched ellipsoid has new axes, which each splat must find
        axes = matrix[:3, :3] @ (rotations(parts["quats"]) * parts["scales"][:, None])
        finite = np.isfinite(axes).all(axis=(1, 2))
        directions, lengths, _ = np.linalg.svd(np.where(finite[:, None, None], axes, 0))
        result["means"] = parts["means"] @ matrix[:3, :3].T + matrix[:3, 3]
        result["scales"], result["quats"] = np.where(finite[:, None], lengths, np.nan), quaternions(directions)
    return result
