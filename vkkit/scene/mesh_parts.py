"""What the reader of each mesh format gives, and the steps that several of them take."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from vkkit.scene.files import neighbour
from vkkit.scene.meshes import Material


class ImageFile(NamedTuple):
    name: str
    data: bytes | None  # None if it was not found
    specular: bytes | None = None  # for a diffuse image, the one that has the colours of its metals

    @classmethod
    def beside(cls, path: Path, name: str) -> "ImageFile":
        found = neighbour(path.parent, name)
        return cls(name, found.read_bytes() if found else None)


class Part(NamedTuple):
    """Triangles of one material, in their place. The arrays are as in `Mesh`, but of any precision."""

    vertices: np.ndarray
    triangles: np.ndarray
    normals: np.ndarray | None = None
    uvs: np.ndarray | None = None
    colors: np.ndarray | None = None
    material: Material | None = None
    image: ImageFile | None = None


def checked_indices(indices: np.ndarray, count: int, what: str = "vertices") -> np.ndarray:
    if not ((indices >= 0) & (indices < count)).all() or (indices.dtype.kind == "f" and (indices % 1).any()):
        raise ValueError(f"a face has an index out of range for its {count:,} {what}.")
    return indices.astype(np.int64)


def unit_colors(values: np.ndarray) -> np.ndarray:
    """Floats, which some programs write in 0..1 and others in 0..255."""
    return values / 255 if (values > 2).any() else values


def with_metals(diffuse: np.ndarray, specular: np.ndarray) -> np.ndarray:
    """The base colour of sRGB [..., 3] in 0..1. A metal has next to no diffuse colour, and shows its specular one."""
    is_metal = (diffuse.max(axis=-1) < 0.25) & (specular.max(axis=-1) > 0.5)
    return np.where(is_metal[..., None], specular, diffuse)


def distinct(*columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One vertex for all the corners that agree in every column, ordered by the first column.

    Returns a corner for each vertex, and the vertex of each corner.
    """
    order = np.lexsort(columns[::-1])
    is_new = np.arange(len(order)) == 0
    for column in columns:
        is_new[1:] |= np.diff(column[order]) != 0
    vertex = np.empty_like(order)
    vertex[order] = is_new.cumsum() - 1
    return order[is_new], vertex


def triangulate(vertices: np.ndarray, corners: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Cuts polygons, whose `corners` are listed one polygon after another. They keep their order and their winding.

    Returns [T, 3] places in `corners`, and each triangle's polygon.
    """
    starts = sizes.cumsum() - sizes
    triangles, polygons = [np.empty((0, 3), np.int64)], [np.empty(0, np.int64)]
    for size in np.unique(sizes[sizes >= 3]):
        chosen = np.flatnonzero(sizes == size)
        places = starts[chosen, None] + np.arange(size)
        if size > 3:
            # A fan from the second corner cuts every quad that one from the first cannot.
            folded = np.flatnonzero(_fan_folds(vertices[corners[places]]))
            places[folded] = np.roll(places[folded], -1, axis=1)
            folded = folded[_fan_folds(vertices[corners[places[folded]]]) & (size > 4)]
            for row in folded:
                triangles.append(places[row][_ears(vertices[corners[places[row]]])])
                polygons.append(chosen[row].repeat(len(triangles[-1])))
            chosen, places = np.delete(chosen, folded), np.delete(places, folded, axis=0)
        triangles.append(places[:, _fan(size)].reshape(-1, 3))
        polygons.append(chosen.repeat(size - 2))
    order = np.argsort(owners := np.concatenate(polygons), kind="stable")
    return np.concatenate(triangles)[order], owners[order]


def _fan(size: int) -> np.ndarray:
    return np.stack([np.zeros(size - 2, int), np.arange(1, size - 1), np.arange(2, size)], axis=1)


def _fan_normals(polygons: np.ndarray) -> np.ndarray:
    """Of [..., N, 3] corners. Their sum is the polygon's normal, whatever its shape."""
    spokes = polygons[..., 1:, :] - polygons[..., :1, :]
    return np.cross(spokes[..., :-1, :], spokes[..., 1:, :])


def _fan_folds(polygons: np.ndarray) -> np.ndarray:
    """Whether a triangle of each polygon's fan faces backwards, and so covers ground outside it."""
    normals = _fan_normals(polygons)
    whole = normals.sum(axis=1)
    return np.einsum("pti,pi->pt", normals, whole).min(axis=1) < -1e-9 * np.square(whole).sum(axis=1)


def _ears(polygon: np.ndarray) -> np.ndarray:
    import mapbox_earcut

    normal = _fan_normals(polygon).sum(axis=0)
    flat = np.ascontiguousarray(np.delete(polygon - polygon[0], np.abs(normal).argmax(), axis=1))
    triangles = mapbox_earcut.triangulate_float64(flat, np.uint32([len(flat)])).reshape(-1, 3)  # type: ignore[arg-type]
    covered = _fan_normals(polygon[triangles]).sum(axis=(0, 1))
    # A bent polygon can cross itself as seen flat, and earcut then leaves a piece out. A fan at least leaves no hole.
    if np.linalg.norm(np.cross(covered, normal)) > 0.01 * normal @ normal:
        return _fan(len(polygon))
    return triangles if covered @ normal > 0 else triangles[:, ::-1]
